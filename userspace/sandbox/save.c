#include "sandbox/save.h"

#include "sandbox/records.h"
#include "sandbox/saved.h"

/* Between two saves of one sandbox: at least this, and so many times what the last one took. */
#define REST_MIN (50 * PK_MSEC)
#define DUTY 20
/* Smaller tables of processes are encoded afresh for each save, and not kept. */
#define KEPT_MIN (16 << 10)

struct save {
	struct pk_sandbox_job base;
	struct pk_buf fields; /* if empty, the file is removed */
	struct pk_buf tallies;
	struct pk_buf processes;
	bool has_origin;
	int result;
};

static void write_file(struct pk_job *job)
{
	struct save *save = (struct save *)job;
	const struct pk_sandbox *sandbox = save->base.sandbox;
	int dir = sandbox->env->saved_dir;

	if (save->fields.len)
		save->result = pk_saved_write(dir, sandbox->cgroup_id, &save->fields,
					      &save->tallies, &save->processes);
	else
		save->result = pk_saved_remove(dir, sandbox->cgroup_id);
}

static void arm(struct pk_sandbox *sandbox)
{
	uint64_t at = MAX(sandbox->save_at, sandbox->save_rested);

	if (sandbox->save_at && !sandbox->save && !sandbox->released)
		pk_loop_after(sandbox->save_timer, at - MIN(at, pk_clock_now()));
}

static void on_late(struct pk_job *job)
{
	pk_records_trouble(((struct save *)job)->base.sandbox, PK_TROUBLE_SAVE, -ETIMEDOUT);
}

static void on_written(struct pk_job *job)
{
	struct save *save = (struct save *)job;
	struct pk_sandbox *sandbox = save->base.sandbox;

	sandbox->save = NULL;
	sandbox->save_rested =
		pk_clock_now() + MIN(MAX(job->cost * DUTY, REST_MIN), PK_SAVE_ROUTINE);
	sandbox->origin_unsaved &= !save->has_origin;
	if (save->processes.len >= KEPT_MIN && pk_sandbox_job_matters(&save->base))
		save->processes = PK_TAKE(sandbox->saved_processes, save->processes);
	pk_records_trouble(sandbox, PK_TROUBLE_SAVE, save->result);
	if (save->result < 0)
		pk_save_within(sandbox, PK_SAVE_ROUTINE);
	if (sandbox->removes_file)
		pk_save_remove(sandbox);
	else if (sandbox->saves_now)
		pk_save_now(sandbox);
	arm(sandbox);

	pk_buf_release(&save->fields);
	pk_buf_release(&save->tallies);
	pk_buf_release(&save->processes);
	pk_sandbox_job_free(&save->base);
}

static const struct pk_job_type saving = {write_file, on_written, on_late, 5 * PK_SEC, false};

static void submit(struct pk_sandbox *sandbox)
{
	struct pk_saved saved = {.boot = sandbox->env->boot[0],
				 .name = sandbox->name,
				 .directory = sandbox->directory,
				 .identity = sandbox->identity,
				 .origin = sandbox->origin,
				 .links = sandbox->binding.policy->links.json ?: "{}",
				 .policy = pk_tables_digest(sandbox->binding.tables),
				 .now = sandbox->now};
	struct save *save = calloc(1, sizeof(*save));

	if (!save) {
		pk_buf_release(&sandbox->saved_tallies);
		pk_records_trouble(sandbox, PK_TROUBLE_SAVE, -ENOMEM);
		pk_loop_after(sandbox->save_timer, PK_SAVE_ROUTINE);
		return;
	}
	pk_saved_encode(&saved, &save->fields);
	save->tallies = PK_TAKE(sandbox->saved_tallies, save->tallies);
	save->processes = PK_TAKE(sandbox->saved_processes, save->processes);
	save->has_origin = sandbox->origin_unsaved;
	sandbox->save_at = 0;
	sandbox->has_file = true;
	sandbox->save = pk_sandbox_submit(sandbox, &save->base, &saving);
	/* No further event may come to ask for what changed between the steps. */
	if (pk_engine_changed(sandbox->now.engine))
		pk_save_within(sandbox, pk_engine_counted(sandbox->now.engine) ? PK_SAVE_SOON
									       : PK_SAVE_ROUTINE);
}

/* Returns whether `saved_processes` is whole. */
static bool encode_processes(struct pk_sandbox *sandbox)
{
	struct pk_engine *engine = sandbox->now.engine;

	if (!sandbox->now.saving_processes) {
		if (sandbox->saved_processes.len &&
		    !(pk_engine_changed(engine) & PK_ENGINE_PROCESSES))
			return true;
		pk_buf_reset(&sandbox->saved_processes);
	}
	sandbox->now.saving_processes =
		!pk_engine_save_step(engine, PK_ENGINE_PROCESSES, &sandbox->saved_processes);
	return !sandbox->now.saving_processes;
}

/* One step. Returns whether both parts are whole. The tallies must agree with the stage. */
static bool encode(struct pk_sandbox *sandbox)
{
	struct pk_buf *tallies = &sandbox->saved_tallies;

	if (!tallies->len && !encode_processes(sandbox))
		return false;
	if (PK_TAKE(sandbox->tallies_stage, sandbox->now.stage) != sandbox->now.stage)
		pk_buf_reset(tallies);
	return pk_engine_save_step(sandbox->now.engine, PK_ENGINE_TALLIES, tallies);
}

static void on_due(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_sandbox *sandbox = context;

	if (encode(sandbox))
		submit(sandbox);
	else
		pk_loop_after(sandbox->save_timer, 0);
}

void pk_save_within(struct pk_sandbox *sandbox, uint64_t delay)
{
	uint64_t at;

	if (!sandbox->env->journal || sandbox->released ||
	    (sandbox->save_at && delay == PK_SAVE_ROUTINE))
		return;
	at = pk_clock_now() + delay;
	if (sandbox->save_at && sandbox->save_at <= at)
		return;
	if (!sandbox->save_timer)
		sandbox->save_timer = evtimer_new(sandbox->env->loop, on_due, sandbox);
	if (!sandbox->save_timer) {
		pk_records_trouble(sandbox, PK_TROUBLE_SAVE, -ENOMEM);
		return;
	}
	sandbox->save_at = at;
	arm(sandbox);
}

void pk_save_now(struct pk_sandbox *sandbox)
{
	sandbox->saves_now = sandbox->save != NULL;
	if (!sandbox->save_at || sandbox->save)
		return;
	event_del(sandbox->save_timer);
	pk_buf_reset(&sandbox->saved_tallies);
	while (!encode(sandbox))
		;
	submit(sandbox);
}

/* If this fails, the next daemon finds the file, and that its cgroup is gone. */
void pk_save_remove(struct pk_sandbox *sandbox)
{
	struct save *save;

	sandbox->removes_file = sandbox->save != NULL;
	save = sandbox->has_file && !sandbox->save ? calloc(1, sizeof(*save)) : NULL;
	if (save)
		sandbox->save = pk_sandbox_submit(sandbox, &save->base, &saving);
}
