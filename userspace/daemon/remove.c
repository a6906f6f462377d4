/*
 * The order lets a daemon die at any step. Until the file is gone, the next one takes the sandbox
 * up with its report; and by then the journal has that.
 */
#include "daemon/remove.h"

#include "base/text.h"
#include "daemon/commands.h"
#include "daemon/requested_file.h"
#include "daemon/spool.h"
#include "host/cgroup.h"
#include "monitor/watch.h"
#include "sandbox/calls.h"
#include "sandbox/sandbox.h"
#include "sandbox/status.h"
#include "sensor/interfaces.h"

/* For the launchers of the calls that have just been killed to ask for their reports. */
#define CALL_PATIENCE (2 * PK_SEC)

struct pk_removal {
	struct pk_job job;
	struct pk_requested *requested;
	const char *outcome;
	struct event *timer;
	uint64_t began;
	bool spares; /* it was never made, and what it was to adopt runs on */
	bool has_ended;
	uint64_t journalled; /* once the journal has settled so many, it has the end */
	struct pk_buf report;
	uint64_t ticket; /* of the request that gets the report */
};

static void free_removal(struct pk_removal *removal)
{
	if (!removal)
		return;
	event_freep(&removal->timer);
	pk_buf_release(&removal->report);
	free(removal);
}

void pk_remove_from_memory(struct pk_requested *requested)
{
	pk_spool_stop(requested);
	free_removal(requested->removal);
	pk_requested_free(requested);
}

static void remove_files(struct pk_job *job)
{
	const struct pk_requested *requested = ((struct pk_removal *)job)->requested;

	pk_terms_remove(requested->daemon, requested->terms);
	if (pk_get(requested->terms, "interface"))
		pk_interfaces_ungate(requested->daemon->env->sensor, requested->cgroup_id);
}

static void on_removed(struct pk_job *job)
{
	struct pk_removal *removal = (struct pk_removal *)job;
	struct pk_requested *requested = removal->requested;
	struct pk_daemon *daemon = requested->daemon;

	if (requested->sandbox)
		pk_monitor_release(daemon->monitor, requested->cgroup_id);
	pk_control_reply(daemon->control, removal->ticket, pk_buf_str(&removal->report), NULL);
	pk_remove_from_memory(requested);
}

static void end(struct pk_removal *removal, struct pk_sandbox *sandbox)
{
	struct pk_journal_stats journal;

	if (PK_TAKE(removal->has_ended, true))
		return;
	pk_sandbox_end(sandbox, removal->outcome);
	pk_status_write_report(sandbox, -1, &removal->report);
	pk_journal_stats(removal->requested->daemon->journal, &journal);
	removal->journalled = journal.appended;
}

/* What it leaves behind may offend until the moment it dies, so it ends only after that. */
static bool is_quiet(struct pk_removal *removal, struct pk_sandbox *sandbox)
{
	uint64_t waited = pk_clock_now() - removal->began;
	struct pk_sandbox_info info = pk_sandbox_info(sandbox);

	if (!removal->spares && info.cgroup >= 0 && pk_cgroup_is_populated(info.cgroup)) {
		pk_cgroup_kill(info.cgroup);
		/* It may not go unwatched with a task in it, so that task's kill goes on. */
		if (waited > PK_KILL_PATIENCE)
			pk_sandbox_add_verdict(sandbox, PK_ACTION_KILL, PK_OPERATOR_RULE,
					       "it is being removed, and some task will not die");
		return false;
	}
	pk_monitor_catch_up(removal->requested->daemon->monitor);
	info = pk_sandbox_info(sandbox);
	return !info.dying && (info.ended || !info.contained) &&
	       (waited > CALL_PATIENCE || !pk_sandbox_awaits_a_return(sandbox));
}

static void on_turn(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	static const struct pk_job_type type = {.work = remove_files, .done = on_removed};
	struct pk_removal *removal = context;
	struct pk_requested *requested = removal->requested;
	struct pk_daemon *daemon = requested->daemon;
	struct pk_journal_stats journal;

	if (daemon->stopping)
		return;
	if (requested->sandbox && !removal->has_ended && is_quiet(removal, requested->sandbox))
		end(removal, requested->sandbox);
	pk_journal_stats(daemon->journal, &journal);
	if (requested->is_busy || (requested->sandbox && !removal->has_ended) ||
	    (journal.settled < removal->journalled && !journal.error)) {
		pk_loop_after(removal->timer, pk_cgroup_kill_pause(removal->began));
		return;
	}
	pk_spool_stop(requested);
	pk_workers_submit(daemon->env->workers, &removal->job, &type);
}

int pk_remove(struct pk_requested *requested, const char *outcome)
{
	struct pk_removal *removal = requested->removal ? NULL : calloc(1, sizeof(*removal));

	if (!removal)
		return requested->removal ? 0 : -ENOMEM;
	*removal = (struct pk_removal){
		.requested = requested,
		.outcome = outcome,
		.spares = pk_streq(outcome, "released"),
		.timer = evtimer_new(requested->daemon->env->loop, on_turn, removal),
		.began = pk_clock_now()};
	if (!removal->timer || pk_loop_after(removal->timer, 0) < 0) {
		free_removal(removal);
		return -ENOMEM;
	}
	requested->removal = removal;
	return 0;
}

int pk_request_remove(struct pk_daemon *daemon, const cJSON *request,
		      struct pk_buf *result __maybe_unused, struct pk_error *error)
{
	struct pk_requested *requested;
	int r = pk_commands_find_requested(daemon, request, &requested, error);

	if (r < 0)
		return r;
	if (pk_remove(requested, "exited") < 0)
		return pk_fail(error, -ENOMEM, "out of memory");
	if (requested->removal->ticket)
		return pk_fail(error, -EAGAIN, "%s is being removed", requested->name);
	return pk_control_defer(daemon->control, &requested->removal->ticket);
}

void pk_remove_on_release(struct pk_daemon *daemon, struct pk_sandbox *sandbox)
{
	struct pk_requested *requested = pk_requested_of(daemon, sandbox);

	if (!requested)
		return;
	if (pk_remove(requested, "exited") == 0)
		end(requested->removal, sandbox);
	requested->sandbox = NULL;
}
