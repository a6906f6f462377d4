#include "sandbox/sandbox.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "host/cgroup.h"
#include "sandbox/call_kill.h"
#include "sandbox/dns_refusal.h"
#include "sandbox/enforce.h"
#include "sandbox/incarnation.h"
#include "sandbox/inspect.h"
#include "sandbox/landlock.h"
#include "sandbox/rebind.h"
#include "sandbox/records.h"
#include "sandbox/restore.h"
#include "sandbox/sample.h"
#include "sandbox/save.h"
#include "sandbox/trace.h"
#include "sensor/signal.h"

/* A tripwire's own event, which says more than its cause, is through the ring well within this. */
#define EVENT_GRACE (50 * PK_MSEC)
/* For a sandbox that has nothing to measure. */
#define REVIEW_INTERVAL PK_SEC

PK_DEFINE_CLEANUP(struct pk_sandbox *, pk_sandbox_free)

static int set_text(char **target, const char *text)
{
	char *copy = text ? strdup(text) : NULL;

	if (text && !copy)
		return -ENOMEM;
	free(PK_TAKE(*target, copy));
	return 0;
}

int pk_sandbox_new(struct pk_sandbox_env *env, const struct pk_sandbox_spec *spec,
		   struct pk_sandbox **result)
{
	__cleanup(pk_sandbox_freep) struct pk_sandbox *sandbox = malloc(sizeof(*sandbox));
	int r;

	if (!sandbox)
		return -ENOMEM;
	*sandbox =
		(struct pk_sandbox){.env = env,
				    .references = 1,
				    .cgroup_id = spec->cgroup_id,
				    .cgroup = -EBADF,
				    .cpu_stat = -1,
				    .slot = spec->slot ?: calloc(1, sizeof(*spec->slot)),
				    .has_room = spec->slot,
				    .is_opaque = spec->slot && spec->slot->kind == PK_SLOT_OPAQUE,
				    .on_resolved = pk_rebind_resolved};
	pk_binding_set(&sandbox->binding, spec->binding);
	if (!sandbox->slot || set_text(&sandbox->name, spec->name) < 0 ||
	    set_text(&sandbox->directory, spec->directory) < 0 ||
	    set_text(&sandbox->identity, spec->identity) < 0 ||
	    set_text(&sandbox->origin, spec->origin) < 0)
		return -ENOMEM;
	sandbox->path = pk_text_after(sandbox->directory, env->cgroup_mount);
	if (!sandbox->path || *sandbox->path != '/')
		sandbox->path = sandbox->directory;

	if (sandbox->has_room) {
		sandbox->cgroup = pk_sandbox_reopen(sandbox);
		if (sandbox->cgroup < 0 && sandbox->cgroup != -ENOENT)
			return sandbox->cgroup;
		env->due[sandbox->slot->index] = 0;
	}
	r = pk_restore(sandbox);
	if (r < 0)
		return r;
	if (env->started)
		pk_rebind_finish(sandbox);
	if (sandbox->origin)
		pk_save_within(sandbox, PK_SAVE_SOON);
	*result = TAKE_PTR(sandbox);
	return 0;
}

int pk_sandbox_gate(struct pk_sandbox *sandbox, struct pk_error *error)
{
	int r = sandbox->cgroup < 0 ? 0
				    : pk_sensor_gate(sandbox->env->sensor, sandbox->cgroup, error);

	sandbox->gated = r == 0 && sandbox->cgroup >= 0;
	return r;
}

static bool is_removed(const struct pk_sandbox *sandbox)
{
	return sandbox->unclaimed || sandbox->cgroup == -ENOENT || PK_LOAD(sandbox->slot->removed);
}

void pk_sandbox_start(struct pk_sandbox *sandbox, bool is_new, uint32_t runtime)
{
	if (is_removed(sandbox) || !sandbox->has_room)
		return;
	pk_rebind_finish(sandbox);
	/* One that was killed has its next incarnation waiting, which begins with a process. */
	if (sandbox->now.stage == PK_STAGE_KILLED && !pk_cgroup_is_populated(sandbox->cgroup))
		return;
	if (!pk_incarnation_begin(sandbox))
		return;
	pk_trace_resume(sandbox);
	/* Only a container's own processes have its files. */
	pk_inspect_members(
		sandbox,
		is_new || (sandbox->now.state_lost && sandbox->slot->kind != PK_SLOT_PLAIN),
		runtime);
}

int pk_sandbox_start_as_ours(struct pk_sandbox *sandbox, bool as_root, const uint64_t sockets[3])
{
	if (!pk_incarnation_begin(sandbox))
		return -ENOMEM;
	memcpy(sandbox->given_sockets, sockets, sizeof(sandbox->given_sockets));
	pk_inspect_ourselves(sandbox, as_root);
	return 0;
}

static bool is_awaited(const struct pk_job *job)
{
	return job && !job->is_late;
}

bool pk_sandbox_is_settled(const struct pk_sandbox *sandbox)
{
	return !is_awaited(sandbox->rebinding) && !is_awaited(sandbox->inspection) &&
	       (!sandbox->origin_unsaved || (sandbox->save && sandbox->save->is_late));
}

void pk_sandbox_follow_up(struct pk_sandbox *sandbox, const struct pk_wire_record *record,
			  size_t size)
{
	pk_sample_wake(sandbox, record->time);
	pk_refusal_answer(sandbox, record, size);
	if (record->fact.kind == PK_NOTE_ENTERED || record->fact.kind == PK_EVENT_EXEC)
		pk_inspect_record(sandbox, record, size);
}

uint64_t pk_sandbox_visit(struct pk_sandbox *sandbox)
{
	sandbox->env->due[sandbox->slot->index] = UINT64_MAX;
	if (!is_removed(sandbox) && PK_STAGE_IS_WATCHED(sandbox->now.stage))
		pk_sample_take(sandbox);
	else
		pk_sandbox_visit_by(sandbox, pk_clock_now() + REVIEW_INTERVAL);
	pk_call_kills_review(sandbox, false);
	return sandbox->sample_cost;
}

/* Returns whether a kill is under way. */
static bool review_kill(struct pk_sandbox *sandbox)
{
	struct pk_incarnation *now = &sandbox->now;

	if (PK_STAGE_IS_DYING(now->stage)) {
		pk_enforce_keep_killing(sandbox);
		return true;
	}
	if (!PK_LOAD(sandbox->slot->contained) || !pk_incarnation_begin(sandbox))
		return false;
	now->contained_at = now->contained_at ?: pk_clock_now();
	pk_enforce_signal(sandbox);
	if (pk_clock_now() - now->contained_at > EVENT_GRACE) {
		pk_trace_flush(sandbox);
		pk_enforce_cause(sandbox);
	}
	return true;
}

static void ungate(struct pk_sandbox *sandbox)
{
	if (PK_TAKE(sandbox->gated, false))
		pk_sensor_ungate(sandbox->env->sensor, sandbox->cgroup_id, is_removed(sandbox));
}

/*
 * The slot of a removed sandbox has its kill's cause for the next daemon, until the journal does.
 * That can take for ever, so meanwhile the hooks may have the room if they need it.
 */
bool pk_sandbox_review(struct pk_sandbox *sandbox, bool caught_up)
{
	struct pk_sensor *sensor = sandbox->env->sensor;
	struct pk_slot *slot = sandbox->slot;
	bool settled;

	if (sandbox->unclaimed) {
		if (!pk_slots_claim(sensor, slot, sandbox->cgroup_id))
			return true;
		sandbox->unclaimed = false;
	}
	/* Its removal must not overtake its last events. */
	if (is_removed(sandbox) && (!caught_up || pk_trace_lingers(sandbox))) {
		pk_sandbox_visit_by(sandbox, 0);
		return false;
	}
	if (review_kill(sandbox))
		return false;
	settled = pk_enforce_settle(sandbox);
	if (!is_removed(sandbox))
		return false;

	/* We may have heard nothing else of an incarnation whose events were all lost. */
	if (PK_LOAD(slot->lost))
		pk_incarnation_begin(sandbox);
	pk_enforce_end(sandbox, "exited");
	ungate(sandbox);
	if (settled || !sandbox->has_room)
		return true;
	pk_slots_unclaim(sensor, slot);
	sandbox->unclaimed = true;
	return false;
}

void pk_sandbox_end(struct pk_sandbox *sandbox, const char *outcome)
{
	pk_enforce_end(sandbox, outcome);
}

void pk_sandbox_release(struct pk_sandbox *sandbox, const char *outcome)
{
	const struct pk_observer *observer = &sandbox->env->observer;

	pk_trace_flush(sandbox);
	pk_enforce_end(sandbox, outcome);
	if (observer->on_release)
		observer->on_release(observer->context, sandbox);
	ungate(sandbox);
	if (sandbox->has_room && !sandbox->unclaimed)
		pk_slots_free(sandbox->env->sensor, sandbox->slot);
	pk_save_remove(sandbox);
	pk_sandbox_discard_engine(sandbox);
	pk_sandbox_free(sandbox);
}

void pk_sandbox_save(struct pk_sandbox *sandbox)
{
	pk_trace_flush(sandbox);
	if (PK_STAGE_IS_WATCHED(sandbox->now.stage))
		pk_engine_flush_stream(sandbox->now.engine);
	pk_save_now(sandbox);
}

void pk_sandbox_free(struct pk_sandbox *sandbox)
{
	sandbox->released = true;
	pk_trace_free(sandbox);
	if (sandbox->kill_timer)
		event_del(sandbox->kill_timer);
	if (sandbox->save_timer)
		event_del(sandbox->save_timer);
	pk_sandbox_unref(sandbox);
}

bool pk_sandbox_set_policy(struct pk_sandbox *sandbox, const struct pk_binding *binding)
{
	return pk_rebind(sandbox, binding);
}

const struct pk_binding *pk_sandbox_binding(const struct pk_sandbox *sandbox)
{
	return &sandbox->binding;
}

bool pk_sandbox_is_under(const struct pk_sandbox *sandbox, const struct pk_binding *binding)
{
	return pk_binding_equal(&sandbox->binding, binding) &&
	       !(sandbox->troubles >> PK_TROUBLE_POLICY & 1);
}

void pk_sandbox_record_phase(struct pk_sandbox *sandbox, const char *previous)
{
	__autobuf struct pk_buf members = {};

	pk_json_string(&members, "phase", sandbox->binding.policy->phase);
	pk_json_string(&members, "previous", previous);
	pk_json_string(&members, "policy", sandbox->binding.policy->name);
	pk_records_write(sandbox->env, sandbox, "phase", pk_buf_str(&members));
	pk_sandbox_mark_outdated(sandbox);
}

void pk_sandbox_keep_dead(struct pk_sandbox *sandbox)
{
	sandbox->slot->stays_dead = true;
}

void pk_sandbox_join_pod(struct pk_sandbox *sandbox, uint64_t pod)
{
	PK_STORE(sandbox->slot->pod, pod);
}

int pk_sandbox_identify(struct pk_sandbox *sandbox, const char *name, const char *identity,
			const char *origin)
{
	sandbox->origin_unsaved = sandbox->env->journal;
	pk_save_within(sandbox, 0);
	return set_text(&sandbox->name, name) ?: set_text(&sandbox->identity, identity) ?: set_text(&sandbox->origin, origin);
}

int pk_sandbox_add_verdict(struct pk_sandbox *sandbox, enum pk_action action, const char *rule,
			   const char *reason)
{
	if (sandbox->now.stage == PK_STAGE_NEW ||
	    (sandbox->now.stage == PK_STAGE_KILLED && pk_sandbox_is_populated(sandbox)))
		pk_incarnation_begin(sandbox);
	if (sandbox->now.stage != PK_STAGE_LIVE)
		return -ESRCH;
	pk_engine_add_verdict(sandbox->now.engine, action, rule, reason, NULL);
	return action == PK_ACTION_FREEZE && !pk_enforce_is_frozen(sandbox) ? -EIO : 0;
}

int pk_sandbox_thaw(struct pk_sandbox *sandbox, const char *reason)
{
	__autobuf struct pk_buf members = {};
	int r = pk_enforce_is_frozen(sandbox) ? pk_enforce_freeze(sandbox, false) : -EINVAL;

	pk_json_string(&members, "reason", reason);
	if (r == 0)
		pk_records_write(sandbox->env, sandbox, "thaw", pk_buf_str(&members));
	return r;
}

void pk_sandbox_gap(struct pk_sandbox_env *env, const struct pk_sandbox *sandbox, uint64_t lost,
		    const char *reason)
{
	pk_records_gap(env, sandbox, lost, reason);
}

void pk_sandbox_destroy(struct pk_sandbox *sandbox, bool contain)
{
	if (contain)
		pk_slots_contain(sandbox->env->sensor, sandbox->slot, NULL);
	pk_cgroup_kill_and_wait(sandbox->cgroup);
	pk_signal_migrated(sandbox->env->sensor, sandbox->slot);
}

struct pk_sandbox_info pk_sandbox_info(const struct pk_sandbox *sandbox)
{
	enum pk_stage stage = sandbox->now.stage;

	return (struct pk_sandbox_info){
		.id = sandbox->now.id,
		.name = sandbox->name,
		.directory = sandbox->directory,
		.path = sandbox->path,
		.identity = sandbox->identity,
		.origin = sandbox->origin,
		.policy = sandbox->binding.policy,
		.cgroup_id = sandbox->cgroup_id,
		.incarnation = sandbox->now.number,
		.cgroup = sandbox->cgroup,
		.slot = sandbox->has_room ? sandbox->slot->index : PK_NO_SLOT,
		.is_container = sandbox->slot->kind != PK_SLOT_PLAIN,
		.gated = sandbox->gated,
		.removed = is_removed(sandbox),
		.contained = !sandbox->unclaimed && PK_LOAD(sandbox->slot->contained),
		.saved = !sandbox->save_at && !sandbox->save,
		.killed = PK_STAGE_HAS_KILL(stage),
		.dying = PK_STAGE_IS_DYING(stage),
		.ended = stage != PK_STAGE_NEW && !PK_STAGE_IS_WATCHED(stage),
	};
}

void pk_sandbox_saved_origin(const struct pk_sandbox_env *env, uint64_t cgroup_id,
			     struct pk_buf *origin)
{
	__cleanup(pk_saved_release) struct pk_saved saved = {};

	if (pk_restore_read(env, cgroup_id, &saved) == 0 && saved.origin)
		pk_buf_puts(origin, saved.origin);
}

void pk_sandbox_end_saved(struct pk_sandbox_env *env, uint64_t cgroup_id,
			  const struct pk_binding *binding)
{
	__cleanup(pk_saved_release) struct pk_saved saved = {};
	struct pk_sandbox *sandbox;

	if (pk_restore_read(env, cgroup_id, &saved) == 0 && saved.now.stage == PK_STAGE_LIVE &&
	    pk_sandbox_new(env,
			   &(struct pk_sandbox_spec){NULL, cgroup_id, saved.directory, saved.name,
						     binding, saved.identity, NULL},
			   &sandbox) == 0) {
		sandbox->cgroup = pk_sandbox_reopen(sandbox);
		pk_sandbox_release(sandbox, is_removed(sandbox) ? "exited" : "released");
	} else {
		pk_saved_remove(env->saved_dir, cgroup_id);
	}
}
