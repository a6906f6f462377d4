#include "monitor/verdict.h"

#include <stdio.h>
#include <utlist.h>

#include "base/text.h"
#include "host/cgroup.h"
#include "journal/reader.h"
#include "monitor/round.h"
#include "sandbox/kill.h"
#include "sandbox/records.h"
#include "sensor/strays.h"

/* A tripwire's own event, which says more than its cause, is through the ring well within this. */
#define EVENT_GRACE (50 * PK_MSEC)
#define STRAY_PATIENCE (10 * PK_SEC)
/* A cause is forgotten within a tick of its record, so that record is among the last few. */
#define RECOVERY_RECORDS 8192

static void keep_cause_until_written(struct pk_sandbox *sandbox)
{
	struct pk_journal_stats stats = {};

	if (sandbox->monitor->config.journal)
		pk_journal_stats(sandbox->monitor->config.journal, &stats);
	sandbox->cause_ticket = MAX(stats.appended, 1);
	pk_round_visit_by(sandbox, 0);
}

static void on_killed(void *context, bool empty)
{
	struct pk_sandbox *sandbox = context;
	struct pk_monitor *monitor = sandbox->monitor;
	struct pk_life *life = &sandbox->life;

	/* The next review starts the kill again, and so comes back here. */
	if (empty && pk_strays_kill(monitor->sensor, sandbox->slot) &&
	    pk_clock_now() - life->offence_at < STRAY_PATIENCE) {
		pk_kill_free(TAKE_PTR(life->kill));
		return;
	}
	if (!life->kill_recorded)
		pk_records_kill(sandbox, empty);
	life->kill_recorded = true;
	pk_buf_release(&life->kill_members);
	pk_sandbox_end(sandbox, "killed");
	if (!empty)
		return;

	pk_kill_free(TAKE_PTR(life->kill));
	life->state = PK_STATE_KILLED;
	keep_cause_until_written(sandbox);
	/* A sandbox that is its monitor's only purpose has no next life. */
	if (monitor->config.sandboxes > 1) {
		pk_cgroup_freeze(sandbox->cgroup, false);
		sandbox->slot->cpu_before += life->usage.of[PK_RES_CPU];
		pk_slots_renew(monitor->sensor, sandbox->slot);
	}
}

static void start_kill(struct pk_sandbox *sandbox, const struct pk_verdict *verdict)
{
	struct pk_monitor *monitor = sandbox->monitor;
	const struct pk_event *event = verdict->event;
	struct pk_life *life = &sandbox->life;
	struct pk_cause cause = {.time = event ? event->time : pk_clock_now(),
				 .life = life->number};

	cause.pid = event ? event->pid : 0;
	pk_text_copy(cause.rule, sizeof(cause.rule), verdict->rule);
	pk_text_copy(cause.program, sizeof(cause.program),
		     event && event->program ? event->program : "");
	sandbox->cause_ticket = 0;
	pk_slots_contain(monitor->sensor, sandbox->slot, &cause);

	life->state = PK_STATE_KILLING;
	life->offence_at = cause.time;
	monitor->totals.kills++;
	/* An operator's verdict has no event. */
	if (event)
		pk_cap_count_kill(monitor);
	pk_strays_kill(monitor->sensor, sandbox->slot);
	/* If this fails, the next review tries again. */
	pk_kill_start(monitor->loop, sandbox->cgroup, on_killed, sandbox, &life->kill);
}

void pk_verdict_act(void *context, const struct pk_verdict *verdict)
{
	struct pk_sandbox *sandbox = context;
	const struct pk_observer *observer = &sandbox->monitor->config.observer;

	if (verdict->action == PK_ACTION_KILL) {
		start_kill(sandbox, verdict);
	} else if (verdict->action == PK_ACTION_FREEZE && sandbox->life.state == PK_STATE_WATCHED) {
		pk_cgroup_freeze(sandbox->cgroup, true);
		sandbox->life.state = PK_STATE_FROZEN;
	}
	pk_records_verdict(sandbox, verdict);
	if (observer->on_verdict)
		observer->on_verdict(observer->context, sandbox, verdict);
}

static void describe_cause(const struct pk_cause *cause, char *reason, size_t size)
{
	snprintf(
		reason, size,
		"%s broke the rule %s, and the kernel contained the sandbox; the event's details were lost",
		cause->program[0] ? cause->program : "a process", cause->rule);
}

static void impose_cause(struct pk_sandbox *sandbox)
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
	describe_cause(&cause, reason, sizeof(reason));
	pk_engine_impose(sandbox->life.engine, PK_ACTION_KILL, cause.rule, reason, &event);
}

static bool cause_is_written(const struct pk_sandbox *sandbox)
{
	struct pk_journal_stats stats = {.settled = UINT64_MAX};

	if (sandbox->monitor->config.journal)
		pk_journal_stats(sandbox->monitor->config.journal, &stats);
	return stats.settled >= sandbox->cause_ticket;
}

bool pk_verdict_is_pending(struct pk_sandbox *sandbox)
{
	struct pk_life *life = &sandbox->life;
	struct pk_slot *slot = sandbox->slot;

	if (life->state == PK_STATE_KILLING) {
		if (!life->kill)
			pk_kill_start(sandbox->monitor->loop, sandbox->cgroup, on_killed, sandbox,
				      &life->kill);
		return true;
	}
	if (PK_LOAD(slot->contained) && !(life->ended && life->number == slot->life)) {
		if (!life->contained_at)
			life->contained_at = pk_clock_now();
		pk_cgroup_kill(sandbox->cgroup);
		if (pk_clock_now() - life->contained_at > EVENT_GRACE &&
		    pk_sandbox_begin(sandbox) == 0)
			impose_cause(sandbox);
		return true;
	}
	if (sandbox->cause_ticket && !cause_is_written(sandbox)) {
		pk_round_visit_by(sandbox, 0);
		return true;
	}
	if (sandbox->cause_ticket && slot->cause.life != slot->life)
		slot->cause.time = 0;
	sandbox->cause_ticket = 0;
	return false;
}

/* Appends the ids of the last few kill records. */
static void read_last_kills(int journal_dir, struct pk_buf *kills)
{
	__cleanup(pk_reader_freep) struct pk_reader *reader = NULL;
	const struct pk_record *record;
	struct pk_cursor from = {};

	pk_reader_find_end(journal_dir, &from);
	from = (struct pk_cursor){.seq = from.seq - MIN(from.seq, RECOVERY_RECORDS)};
	if (pk_reader_new(journal_dir, &from, &reader) < 0)
		return;
	while (pk_reader_next(reader, &record) > 0)
		if (record->type == PK_RECORD_KILL)
			pk_buf_printf(kills, "%s ", pk_get_text(record->json, "id"));
}

void pk_verdict_recover(struct pk_monitor *monitor)
{
	__autobuf struct pk_buf kills = {};
	struct pk_sandbox *sandbox;
	bool read = false;

	DL_FOREACH(monitor->sandboxes, sandbox) {
		const struct pk_cause *cause = &sandbox->slot->cause;
		char id[PK_ID_TEXT], reason[256];
		bool recorded;

		if (!cause->time || !monitor->config.journal)
			continue;
		if (!read)
			read_last_kills(monitor->config.journal_dir, &kills);
		read = true;
		pk_make_id(monitor, cause->life, PK_SERIAL_OF_KILL, id);
		recorded = strstr(pk_buf_str(&kills), id) != NULL;

		if (cause->life == sandbox->slot->life) {
			if (pk_sandbox_begin(sandbox) == 0)
				sandbox->life.kill_recorded = recorded;
			continue;
		}
		describe_cause(cause, reason, sizeof(reason));
		if (!recorded)
			pk_records_past_kill(sandbox, cause, reason);
		keep_cause_until_written(sandbox);
	}
}
