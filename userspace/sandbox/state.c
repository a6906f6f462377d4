#include "sandbox/state.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "host/cgroup.h"

struct pk_job *pk_sandbox_submit(struct pk_sandbox *sandbox, struct pk_sandbox_job *job,
				 const struct pk_job_type *type)
{
	sandbox->references++;
	job->sandbox = sandbox;
	job->incarnation = sandbox->now.number;
	pk_workers_submit(sandbox->env->workers, &job->job, type);
	return &job->job;
}

bool pk_sandbox_job_matters(const struct pk_sandbox_job *job)
{
	const struct pk_sandbox *sandbox = job->sandbox;

	return !sandbox->released && sandbox->now.number == job->incarnation &&
	       PK_STAGE_IS_WATCHED(sandbox->now.stage);
}

void pk_sandbox_job_free(struct pk_sandbox_job *job)
{
	pk_sandbox_unref(job->sandbox);
	free(job);
}

struct discard {
	struct pk_job job;
	struct pk_engine *engine;
};

static void free_engine(struct pk_job *job)
{
	pk_engine_free(((struct discard *)job)->engine);
}

static void on_freed(struct pk_job *job)
{
	free(job);
}

void pk_sandbox_discard_engine(struct pk_sandbox *sandbox)
{
	static const struct pk_job_type type = {
		.work = free_engine, .done = on_freed, .routine = true};
	struct discard *discard = sandbox->now.engine ? malloc(sizeof(*discard)) : NULL;

	if (!discard)
		return;
	discard->engine = TAKE_PTR(sandbox->now.engine);
	pk_workers_submit(sandbox->env->workers, &discard->job, &type);
}

void pk_incarnation_release(struct pk_incarnation *incarnation)
{
	pk_engine_freep(&incarnation->engine);
	pk_buf_release(&incarnation->kill_members);
	pk_buf_release(&incarnation->last_verdict);
	pk_buf_release(&incarnation->learnt.files);
	free(incarnation->learnt.resolv);
	*incarnation = (struct pk_incarnation){};
}

void pk_sandbox_unref(struct pk_sandbox *sandbox)
{
	if (--sandbox->references)
		return;
	pk_incarnation_release(&sandbox->now);
	pk_binding_release(&sandbox->binding);
	pk_binding_release(&sandbox->next_binding);
	event_freep(&sandbox->kill_timer);
	event_freep(&sandbox->save_timer);
	pk_buf_release(&sandbox->to_inspect);
	pk_buf_release(&sandbox->to_refuse);
	pk_buf_release(&sandbox->own_addresses);
	pk_buf_release(&sandbox->saved_processes);
	pk_buf_release(&sandbox->saved_tallies);
	sandbox->env->cpu_stats_held -= sandbox->cpu_stat >= 0;
	pk_closep(&sandbox->cpu_stat);
	pk_closep(&sandbox->cgroup);
	if (!sandbox->has_room)
		free(sandbox->slot);
	free(sandbox->landlock);
	free(sandbox->origin);
	free(sandbox->identity);
	free(sandbox->directory);
	free(sandbox->name);
	free(sandbox);
}

void pk_make_id(const struct pk_sandbox_env *env, uint64_t incarnation, uint64_t serial,
		char id[PK_ID_TEXT])
{
	uint64_t words[] = {incarnation, serial};

	snprintf(id, PK_ID_TEXT, "%016" PRIx64, pk_hash_keyed(env->boot, words, sizeof(words)));
}

int pk_sandbox_reopen(const struct pk_sandbox *sandbox)
{
	__autoclose int cgroup = pk_cgroup_open(AT_FDCWD, sandbox->directory);

	/* The name may already be another cgroup's. */
	if (cgroup >= 0 && pk_cgroup_id(cgroup) != sandbox->cgroup_id)
		return -ENOENT;
	return TAKE_FD(cgroup);
}

bool pk_sandbox_is_populated(const struct pk_sandbox *sandbox)
{
	__autoclose int own = sandbox->cgroup < 0 ? pk_sandbox_reopen(sandbox) : -1;

	return own != -ENOENT && pk_cgroup_is_populated(MAX(own, sandbox->cgroup));
}

void pk_sandbox_visit_by(const struct pk_sandbox *sandbox, uint64_t time)
{
	uint64_t *due = &sandbox->env->due[sandbox->slot->index];

	if (sandbox->has_room && !sandbox->unclaimed)
		*due = MIN(*due, time);
}
