#include "daemon/reload.h"

#include <stdio.h>

#include "daemon/containers.h"
#include "daemon/gate_link.h"
#include "daemon/own_files.h"
#include "daemon/requested.h"
#include "monitor/waiters.h"
#include "monitor/watch.h"
#include "sandbox/sandbox.h"

#define DEADLINE (20 * PK_SEC)

struct reload {
	struct pk_job job;
	struct pk_daemon *daemon;
	struct pk_buf tickets;
	struct pk_daemon_config config; /* the new ones, and once those are in force, the old */
	struct pk_policy_set set;
	int moved;
	int result;
	struct pk_error error;
};

static void start(struct pk_daemon *daemon);

static void answer(struct reload *reload, const char *failure)
{
	struct pk_daemon *daemon = reload->daemon;
	struct pk_error error;
	char moved[16];

	snprintf(moved, sizeof(moved), "%d", reload->moved);
	if (failure)
		pk_fail(&error, 0, "nothing was reloaded: %s", failure);
	else
		pk_fail(&error, 0, "reloaded; sandboxes whose policy changed: %s", moved);
	pk_log("%s", error.text);
	for (size_t at = 0; at < reload->tickets.len; at += sizeof(uint64_t))
		pk_control_reply(daemon->control, *(uint64_t *)(reload->tickets.data + at),
				 failure ? NULL : moved, error.text);
	daemon->reloading = false;
	start(daemon);
}

static void free_reload(struct reload *reload)
{
	pk_policy_set_release(&reload->set);
	pk_config_release(&reload->config);
	pk_buf_release(&reload->tickets);
	free(reload);
}

static void on_settled(void *reload, uint64_t ticket __maybe_unused)
{
	answer(reload, NULL);
	free_reload(reload);
}

static void guard_files(struct pk_job *job)
{
	struct reload *reload = (struct reload *)job;

	pk_policy_set_release(&reload->set);
	reload->result = pk_daemon_own_files(reload->daemon, &reload->error);
}

static void on_guarded(struct pk_job *job)
{
	struct reload *reload = (struct reload *)job;
	struct pk_daemon *daemon = reload->daemon;

	if (reload->result < 0)
		pk_log("warning: %s", reload->error.text);
	if (daemon->stopping ||
	    pk_monitor_when_settled(daemon->monitor, 0, on_settled, reload, 0) < 0)
		on_settled(reload, 0);
}

static void move_sandbox(void *context, struct pk_sandbox *sandbox)
{
	struct reload *reload = context;
	const struct pk_binding *binding = pk_containers_binding(reload->daemon, sandbox);

	if (pk_requested_of(reload->daemon, sandbox))
		return;
	if (binding)
		reload->moved += pk_sandbox_set_policy(sandbox, binding);
	else
		pk_log("the policy that %s names is not there, so it keeps the one it has",
		       pk_sandbox_info(sandbox).name);
}

static void put_in_force(struct reload *reload)
{
	static const struct pk_job_type type = {.work = guard_files, .done = on_guarded};
	struct pk_daemon *daemon = reload->daemon;
	struct pk_daemon_config *config = daemon->config;

	pk_policy_set_log_warnings(&reload->set);
	reload->config = PK_TAKE(*config, reload->config);
	reload->set = PK_TAKE(daemon->policies, reload->set);
	pk_monitor_configure(daemon->monitor, (uint32_t)config->kills_per_minute,
			     config->fail_open);

	/* After these two, each that was born under the old policy is in the monitor's list. */
	pk_monitor_rebind_watches(daemon->monitor, pk_policy_set_find(&daemon->policies, NULL));
	pk_monitor_catch_up(daemon->monitor);
	pk_monitor_for_each(daemon->monitor, move_sandbox, reload);
	if (daemon->start_gate)
		pk_gate_link_commit(daemon->start_gate, config);
	pk_workers_submit(daemon->env->workers, &reload->job, &type);
}

static void read_files(struct pk_job *job)
{
	struct reload *reload = (struct reload *)job;
	const struct pk_config_source *source = reload->daemon->source;

	reload->result =
		source->read(source->context, &reload->config, &reload->error)
			?: pk_policy_set_load(&reload->config, &reload->set, &reload->error);
}

/* All that can go wrong does so here, before anything is in force. */
static void prepare(struct pk_job *job)
{
	struct reload *reload = (struct reload *)job;
	int r = pk_workers_call_apart(read_files, job, -1);

	if (r < 0)
		reload->result = pk_fail_errno(&reload->error, r, "cannot start a process");
	if (reload->result == 0)
		reload->result =
			pk_policy_set_bind(&reload->set, reload->daemon->env, &reload->error);
}

static void on_late(struct pk_job *job)
{
	answer((struct reload *)job, "the config or a policy could not be read in 20 s");
}

static void on_prepared(struct pk_job *job)
{
	struct reload *reload = (struct reload *)job;
	struct pk_daemon *daemon = reload->daemon;
	const char *fixed = reload->result < 0
				    ? NULL
				    : pk_config_needs_restart(daemon->config, &reload->config);

	if (fixed)
		reload->result = pk_fail(&reload->error, -EINVAL,
					 "a change of \"%s\" takes a restart", fixed);
	if (job->is_late || daemon->stopping) {
		free_reload(reload);
	} else if (reload->result < 0) {
		answer(reload, reload->error.text);
		free_reload(reload);
	} else {
		put_in_force(reload);
	}
}

/* One at a time. All who asked meanwhile share the next, which reads what they have saved. */
static void start(struct pk_daemon *daemon)
{
	static const struct pk_job_type type = {prepare, on_prepared, on_late, DEADLINE, false};
	struct reload *reload;

	if (daemon->reloading || daemon->stopping || !daemon->reload_tickets.len)
		return;
	reload = calloc(1, sizeof(*reload));
	if (!reload) {
		pk_log("nothing was reloaded: out of memory");
		return;
	}
	reload->daemon = daemon;
	reload->tickets = PK_TAKE(daemon->reload_tickets, (struct pk_buf){});
	daemon->reloading = true;
	pk_workers_submit(daemon->env->workers, &reload->job, &type);
}

void pk_reload(struct pk_daemon *daemon, uint64_t ticket)
{
	pk_buf_append(&daemon->reload_tickets, &ticket, sizeof(ticket));
	start(daemon);
}
