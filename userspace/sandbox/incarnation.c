#include "sandbox/incarnation.h"

#include "sandbox/enforce.h"
#include "sandbox/records.h"
#include "sandbox/save.h"

static void on_denial(void *context, const struct pk_event *event, const char *entry)
{
	struct pk_sandbox *sandbox = context;
	const struct pk_observer *observer = &sandbox->env->observer;

	observer->on_denial(observer->context, sandbox, event, entry);
}

int pk_incarnation_open(struct pk_sandbox *sandbox, uint64_t number, struct pk_saved *saved)
{
	struct pk_incarnation *now = &sandbox->now;
	struct pk_engine *engine;
	int r = pk_engine_new(sandbox->binding.policy, pk_enforce_verdict, sandbox, &engine);

	if (r < 0)
		return r;
	if (sandbox->env->journal)
		pk_engine_stream_to(engine, pk_records_stream);
	if (sandbox->env->observer.on_denial)
		pk_engine_tell_denials(engine, on_denial);
	pk_sandbox_discard_engine(sandbox);
	pk_incarnation_release(now);
	pk_buf_release(&sandbox->saved_processes);
	pk_buf_release(&sandbox->saved_tallies);
	pk_buf_release(&sandbox->to_inspect);

	if (saved && saved->now.number == number) {
		*now = PK_TAKE(saved->now, (struct pk_incarnation){});
		now->has_call_kills = true;
		now->knows_processes =
			pk_engine_load(engine, PK_ENGINE_PROCESSES, saved->processes.data,
				       saved->processes.len) == 0;
		r = pk_engine_load(engine, PK_ENGINE_TALLIES, saved->tallies.data,
				   saved->tallies.len);
		r = r == 0 && now->knows_processes ? 0 : -EBADMSG;
	}
	now->number = number;
	now->engine = engine;
	now->busy_at = pk_clock_now();
	pk_make_id(sandbox->env, number, 0, now->id);
	return r;
}

bool pk_incarnation_begin(struct pk_sandbox *sandbox)
{
	uint64_t number = PK_LOAD(sandbox->slot->life);
	struct pk_incarnation *now = &sandbox->now;

	if (now->number != number && pk_incarnation_open(sandbox, number, NULL) < 0)
		return false;
	if (now->stage == PK_STAGE_NEW && pk_lifecycle_step(&now->stage, PK_ON_BEGIN)) {
		pk_records_start(sandbox);
		pk_sandbox_visit_by(sandbox, 0);
		pk_save_within(sandbox, PK_SAVE_ROUTINE);
	}
	return PK_STAGE_IS_WATCHED(now->stage);
}
