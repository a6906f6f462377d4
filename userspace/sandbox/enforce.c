#include "sandbox/enforce.h"

#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/text.h"
#include "host/cgroup.h"
#include "sandbox/call_kill.h"
#include "sandbox/records.h"
#include "sandbox/save.h"
#include "sandbox/usage.h"
#include "sensor/signal.h"

/* A sandbox with no room holds no descriptor until it needs one. */
static int cgroup_of(struct pk_sandbox *sandbox)
{
	if (sandbox->cgroup < 0 && sandbox->cgroup != -ENOENT)
		sandbox->cgroup = pk_sandbox_reopen(sandbox);
	return sandbox->cgroup;
}

static int unless_gone(int r)
{
	return pk_cgroup_is_gone(r) ? 0 : r;
}

void pk_enforce_signal(struct pk_sandbox *sandbox)
{
	int r = cgroup_of(sandbox);

	pk_records_trouble(sandbox, PK_TROUBLE_KILL, unless_gone(r < 0 ? r : pk_cgroup_kill(r)));
}

int pk_enforce_freeze(struct pk_sandbox *sandbox, bool frozen)
{
	int r = cgroup_of(sandbox);

	r = unless_gone(r < 0 ? r : pk_cgroup_freeze(r, frozen));
	sandbox->slot->paused = false;
	pk_records_trouble(sandbox, PK_TROUBLE_FREEZE, r);
	return r;
}

bool pk_enforce_is_frozen(const struct pk_sandbox *sandbox)
{
	return !sandbox->slot->paused && pk_cgroup_is_frozen(sandbox->cgroup);
}

/* The descriptor that the sandbox holds is the workers'. */
static bool read_cpu(const struct pk_sandbox *sandbox, uint64_t *usec)
{
	__autoclose int cpu_stat = -1;

	return pk_cgroup_read_cpu(sandbox->cgroup, &cpu_stat, usec) == 0;
}

/* The final figures can no longer break a rule. */
static void take_last_sample(struct pk_sandbox *sandbox)
{
	uint64_t usec;

	pk_usage_refresh(sandbox);
	if (read_cpu(sandbox, &usec))
		pk_usage_set_cpu(sandbox, usec);
	pk_records_losses(sandbox);
	sandbox->now.usage.of[PK_RES_MEMORY] = 0;
}

static void keep_cause_until_written(struct pk_sandbox *sandbox)
{
	struct pk_journal_stats stats = {};

	if (sandbox->env->journal)
		pk_journal_stats(sandbox->env->journal, &stats);
	sandbox->cause_ticket = MAX(stats.appended, 1);
	pk_sandbox_visit_by(sandbox, 0);
}

static void renew(struct pk_sandbox *sandbox)
{
	struct pk_slot *slot = sandbox->slot;
	uint64_t usec;

	pk_enforce_freeze(sandbox, false);
	/* Its last sample can be old: the kill was overdue, or an earlier daemon wrote its end. */
	slot->cpu_before = read_cpu(sandbox, &usec)
				   ? usec * PK_USEC
				   : slot->cpu_before + sandbox->now.usage.of[PK_RES_CPU];
	if (sandbox->has_room)
		pk_slots_renew(sandbox->env->sensor, slot);
	else
		*slot = (struct pk_slot){.life = PK_ADD(sandbox->env->shared->lives, 1)};
}

static void finish(struct pk_sandbox *sandbox, enum pk_transition transition, const char *outcome)
{
	const struct pk_observer *observer = &sandbox->env->observer;
	struct pk_incarnation *now = &sandbox->now;
	const struct pk_slot *slot = sandbox->slot;
	/* Else an earlier daemon saw it die, and the slot has moved on. */
	bool current = now->number == slot->life;
	uint64_t time = pk_clock_now();
	enum pk_stage stage = now->stage;
	unsigned int effects = pk_lifecycle_step(&stage, transition);

	if (effects & PK_DO_RECORD_END)
		pk_call_kills_review(sandbox, true);
	effects &= ~now->recorded;
	if (effects & PK_DO_RECORD_KILL)
		pk_records_kill(sandbox, transition == PK_ON_EMPTY, current ? time : 0);
	if (effects & PK_DO_RECORD_END && current)
		take_last_sample(sandbox);
	now->stage = stage;
	if (effects & PK_DO_RECORD_END) {
		pk_engine_flush_stream(now->engine);
		pk_records_end(sandbox, outcome);
		sandbox->env->reclaim_due |= slot->ledger_entries || slot->grants || slot->marks;
		if (observer->on_end)
			observer->on_end(observer->context, sandbox);
	}
	if (effects & PK_DO_RENEW)
		keep_cause_until_written(sandbox);
	if (effects & PK_DO_RENEW && current && sandbox->env->reuses_cgroups && !slot->stays_dead)
		renew(sandbox);
	if (effects)
		pk_save_within(sandbox, PK_SAVE_SOON);
}

void pk_enforce_end(struct pk_sandbox *sandbox, const char *outcome)
{
	finish(sandbox, PK_ON_END, outcome);
}

static void on_kill_timer(evutil_socket_t fd __maybe_unused, short what __maybe_unused,
			  void *context)
{
	struct pk_sandbox *sandbox = context;

	if (!pk_sandbox_is_populated(sandbox) &&
	    !pk_signal_migrated(sandbox->env->sensor, sandbox->slot)) {
		finish(sandbox, PK_ON_EMPTY, NULL);
		return;
	}
	/* A task may have been forked or moved in since the last signal. */
	pk_enforce_signal(sandbox);
	pk_loop_after(sandbox->kill_timer, pk_cgroup_kill_pause(sandbox->kill_began));
	if (pk_clock_now() - sandbox->kill_began > PK_KILL_PATIENCE)
		finish(sandbox, PK_ON_TIMEOUT, NULL);
}

void pk_enforce_keep_killing(struct pk_sandbox *sandbox)
{
	if (sandbox->kill_timer && evtimer_pending(sandbox->kill_timer, NULL))
		return;
	pk_enforce_signal(sandbox);
	pk_signal_migrated(sandbox->env->sensor, sandbox->slot);
	sandbox->kill_began = pk_clock_now();
	if (!sandbox->kill_timer)
		sandbox->kill_timer = evtimer_new(sandbox->env->loop, on_kill_timer, sandbox);
	/* Without a timer, the next review comes back here. */
	if (sandbox->kill_timer)
		pk_loop_after(sandbox->kill_timer, pk_cgroup_kill_pause(sandbox->kill_began));
}

static void start_kill(struct pk_sandbox *sandbox, const struct pk_verdict *verdict)
{
	struct pk_sandbox_env *env = sandbox->env;
	const struct pk_event *event = verdict->event;
	struct pk_cause cause = {.time = event ? event->time : pk_clock_now(),
				 .life = sandbox->now.number,
				 .pid = event ? event->pid : 0};

	sandbox->now.offence_at = cause.time;
	if (cause.life != sandbox->slot->life)
		return;
	pk_text_copy(cause.rule, sizeof(cause.rule), verdict->rule);
	pk_text_copy(cause.program, sizeof(cause.program),
		     event && event->program ? event->program : "");
	sandbox->cause_ticket = 0;
	if (sandbox->has_room)
		pk_slots_contain(env->sensor, sandbox->slot, &cause);
	pk_enforce_keep_killing(sandbox);

	env->totals.kills++;
	/*
	 * An operator's verdict has no event, and a member's policy must not use up everyone's cap.
	 * The tripwires go by the same time as we do.
	 */
	if (event && !sandbox->binding.policy->reader)
		pk_kill_cap_count(&env->shared->recent_kills, pk_clock_now());
	PK_STORE(env->shared->no_kills_until,
		 pk_kill_cap_until(&env->shared->recent_kills, env->kills_per_minute));
}

/* Returns whether that is news. A rule goes on firing for samples, and for events on their way. */
static bool freeze_for(struct pk_sandbox *sandbox, const char *rule)
{
	uint64_t bit = 1ULL << pk_hash_keyed(sandbox->env->boot, rule, strlen(rule)) % 64;
	uint64_t *rules = &sandbox->now.frozen_for;

	if (pk_enforce_is_frozen(sandbox))
		return !(PK_TAKE(*rules, *rules | bit) & bit);
	*rules = bit;
	return pk_enforce_freeze(sandbox, true) == 0;
}

void pk_enforce_verdict(void *context, const struct pk_verdict *verdict)
{
	struct pk_sandbox *sandbox = context;
	const struct pk_observer *observer = &sandbox->env->observer;
	bool kills = verdict->action == PK_ACTION_KILL;

	if (kills && verdict->call_only)
		pk_call_kill(sandbox, verdict);
	else if (kills && pk_lifecycle_step(&sandbox->now.stage, PK_ON_KILL))
		start_kill(sandbox, verdict);
	if (verdict->action == PK_ACTION_FREEZE && !sandbox->env->rereading &&
	    !freeze_for(sandbox, verdict->rule))
		return;
	if (!kills || !verdict->call_only)
		pk_records_verdict(sandbox, verdict);
	pk_save_within(sandbox, PK_SAVE_SOON);
	if (observer->on_verdict)
		observer->on_verdict(observer->context, sandbox, verdict);
}

void pk_enforce_cause(struct pk_sandbox *sandbox)
{
	struct pk_cause cause = sandbox->slot->cause;
	struct pk_event event = {.kind = PK_EVENT_LOSS,
				 .time = cause.time ?: pk_clock_now(),
				 .count = 1,
				 .pid = cause.pid,
				 .uid = UINT32_MAX,
				 .program = cause.program[0] ? cause.program : NULL};
	char reason[256];

	if (!cause.rule[0])
		pk_text_copy(cause.rule, sizeof(cause.rule), "unknown");
	snprintf(
		reason, sizeof(reason),
		"%s broke the rule %s, and the kernel contained the sandbox; the event's details were lost",
		event.program ?: "a process", cause.rule);
	if (pk_streq(cause.rule, PK_RULE_NO_GATE))
		pk_text_copy(
			reason, sizeof(reason),
			"it opened a socket while its watched directory, made anew with all its "
			"parents, had no gate");
	pk_engine_add_verdict(sandbox->now.engine, PK_ACTION_KILL, cause.rule, reason, &event);
}

void pk_enforce_resume(struct pk_sandbox *sandbox)
{
	struct pk_incarnation *now = &sandbox->now;
	const struct pk_slot *slot = sandbox->slot;

	/* A daemon can die between the end of a removed sandbox and the freeing of its room. */
	if (slot->cause.life == now->number && !slot->cause.time &&
	    (now->number != slot->life || slot->stays_dead))
		now->recorded = PK_DO_RECORD_KILL | PK_DO_RECORD_END;
	else if (slot->cause.life == now->number || sandbox->cgroup < 0)
		now->recorded = pk_records_find(sandbox);
	if (slot->cause.life != now->number)
		return;
	/* What the saved state says of its records counts for nothing: they may have been queued.
	 */
	if (PK_STAGE_HAS_KILL(now->stage))
		now->stage = PK_STAGE_KILLING;
	if (now->number == slot->life)
		return;
	pk_lifecycle_step(&now->stage, PK_ON_BEGIN);
	pk_enforce_cause(sandbox);
	finish(sandbox, PK_ON_EMPTY, NULL);
}

bool pk_enforce_settle(struct pk_sandbox *sandbox)
{
	struct pk_journal_stats stats = {.settled = UINT64_MAX};

	if (!sandbox->cause_ticket)
		return true;
	if (sandbox->env->journal)
		pk_journal_stats(sandbox->env->journal, &stats);
	if (stats.settled < sandbox->cause_ticket) {
		/* A journal that has failed will not catch up within a tick. */
		pk_sandbox_visit_by(sandbox, stats.error ? pk_clock_now() + PK_SEC : 0);
		return false;
	}
	if (sandbox->slot->cause.life != sandbox->slot->life || sandbox->slot->stays_dead)
		sandbox->slot->cause.time = 0;
	sandbox->cause_ticket = 0;
	return true;
}
