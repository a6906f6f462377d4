#include "daemon/daemon.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

#include "container/select.h"
#include "daemon/api_helper.h"
#include "daemon/configmaps.h"
#include "daemon/containers.h"
#include "daemon/feeds.h"
#include "daemon/gate_link.h"
#include "daemon/harden.h"
#include "daemon/interfaces.h"
#include "daemon/notify.h"
#include "daemon/own_files.h"
#include "daemon/reload.h"
#include "daemon/remove.h"
#include "daemon/requested_open.h"
#include "daemon/requests.h"
#include "daemon/spool.h"
#include "host/filesystems.h"
#include "journal/reader.h"
#include "monitor/traces.h"
#include "monitor/waiters.h"
#include "monitor/watch.h"
#include "sandbox/sandbox.h"
#include "sensor/host.h"

static void close_daemon(struct pk_daemon *daemon)
{
	bool is_idle;

	daemon->stopping = true;
	pk_api_helper_stop(TAKE_PTR(daemon->api));
	pk_control_free(TAKE_PTR(daemon->control));
	for (size_t i = 0; i < ARRAY_SIZE(daemon->signals); i++)
		event_freep(&daemon->signals[i]);
	pk_export_leave_loop(daemon->export);
	pk_gate_link_close(daemon->start_gate);
	pk_configmaps_leave(daemon);
	event_freep(&daemon->watchdog);
	event_freep(&daemon->journal_check);
	is_idle = pk_monitor_stop(daemon->monitor);
	pk_journal_closep(&daemon->journal);
	pk_export_stop(daemon->export);
	/* A worker that is stuck may wake at any moment, and must find all as it was. */
	if (!is_idle)
		_exit(daemon->was_asked_to_stop ? EXIT_SUCCESS : EXIT_FAILURE);
	pk_requested_close(daemon->requested);
	pk_containers_free(daemon->containers);
	pk_feeds_free(daemon->feeds);
	pk_policy_set_release(&daemon->policies);
	pk_monitor_free(daemon->monitor);
	pk_buf_release(&daemon->reload_tickets);
	pk_closep(&daemon->journal_dir);
	pk_closep(&daemon->requested_dir);
	pk_state_dir_close(&daemon->state);
}

static void on_signal(evutil_socket_t signal, short what __maybe_unused, void *context)
{
	struct pk_daemon *daemon = context;

	if (signal == SIGHUP) {
		pk_reload(daemon, 0);
		return;
	}
	daemon->was_asked_to_stop = true;
	event_base_loopbreak(daemon->env->loop);
}

static int catch_signals(struct pk_daemon *daemon, struct pk_error *error)
{
	static const int caught[ARRAY_SIZE(daemon->signals)] = {SIGTERM, SIGINT, SIGHUP};
	struct event_base *loop = daemon->env->loop;

	signal(SIGPIPE, SIG_IGN);
	for (size_t i = 0; i < ARRAY_SIZE(caught); i++) {
		daemon->signals[i] = evsignal_new(loop, caught[i], on_signal, daemon);
		if (!daemon->signals[i] || event_add(daemon->signals[i], NULL) < 0)
			return pk_fail(error, -ENOMEM, "cannot catch signals");
	}
	return 0;
}

/* A standby holds the starts of containers from the first, so that the change leaves no gap. */
static int take_state_dir(struct pk_daemon *daemon, struct pk_error *error)
{
	const struct pk_daemon_config *config = daemon->config;
	int r = pk_state_dir_open(config->state_dir, &daemon->state, error);
	bool waits = r == -EBUSY && config->standby;

	if (r < 0 && !waits)
		return r;
	r = pk_gate_link_open(config, &daemon->start_gate, error);
	if (r < 0 || !waits)
		return r;
	pk_log("standing by until the daemon on %s stops", config->state_dir);
	return pk_state_dir_await(&daemon->state, error);
}

static int open_state(struct pk_daemon *daemon, struct pk_error *error)
{
	const struct pk_daemon_config *config = daemon->config;
	int r = take_state_dir(daemon, error);

	if (r < 0)
		return r;
	pk_gate_link_commit(daemon->start_gate, config);
	r = pk_state_dir_place_pins(&daemon->state, config->pin_dir, error);
	if (r == 0)
		r = pk_journal_open(daemon->state.journal.data, config->journal_size,
				    &daemon->journal, error);
	if (r < 0)
		return r;
	daemon->journal_dir = pk_reader_open_dir(config->state_dir, error);
	return 0;
}

/* A kill needs a descriptor too, so the sandboxes must never use them all up. */
static uint32_t most_sandboxes(uint64_t wanted)
{
	enum {
		SPARE = 256
	};
	struct rlimit files;
	uint64_t most;

	getrlimit(RLIMIT_NOFILE, &files);
	most = MAX(files.rlim_cur, SPARE + 2) - SPARE;
	most -= MIN(most / 2, PK_CPU_STATS_HELD);
	if (most < wanted)
		pk_log("with a limit of %u open files, the daemon takes %u sandboxes and not %u",
		       (unsigned int)files.rlim_cur, (unsigned int)most, (unsigned int)wanted);
	return (uint32_t)MIN(most, wanted);
}

static void on_verdict(void *daemon, struct pk_sandbox *sandbox, const struct pk_verdict *verdict)
{
	pk_containers_on_verdict(daemon, sandbox, verdict);
	pk_spool_on_verdict(daemon, sandbox, verdict);
}

static void on_release(void *daemon, struct pk_sandbox *sandbox)
{
	pk_remove_on_release(daemon, sandbox);
	pk_feeds_on_release(daemon, sandbox);
	pk_containers_on_release(daemon, sandbox);
	pk_daemon_ungate(daemon, sandbox);
}

static bool selects_late(void *daemon)
{
	return pk_select_looks_at_members(&((struct pk_daemon *)daemon)->config->containers);
}

static int start_monitor(struct pk_daemon *daemon, struct pk_error *error)
{
	const struct pk_daemon_config *config = daemon->config;
	struct pk_monitor_config monitor = {
		.sandboxes = most_sandboxes(config->sandboxes),
		.processes = (uint32_t)config->processes,
		.fleet = true,
		.state_dir = daemon->state.dir,
		.hooks = config->hooks,
		.pins = daemon->state.pins.data,
		.journal = daemon->journal,
		.journal_dir = daemon->journal_dir,
		.observer = {.on_event = pk_spool_on_event,
			     .on_verdict = on_verdict,
			     .on_call = pk_spool_on_call,
			     .on_denial = pk_feeds_on_denial,
			     .on_caught_up = pk_feeds_on_caught_up,
			     .on_release = on_release,
			     .context = daemon},
	};
	int r;

	/* On a host that is there to run sandboxes, the hooks may stay for as long as we run. */
	if (monitor.hooks.syscalls == PK_SYSCALL_HOOKS_AUTO &&
	    (config->watches.count || config->containers.enabled))
		monitor.hooks.syscalls = PK_SYSCALL_HOOKS_NARROW;
	r = pk_monitor_new(&monitor, &daemon->monitor, error);
	if (r < 0)
		return r;
	daemon->env = pk_monitor_env(daemon->monitor);
	pk_monitor_configure(daemon->monitor, (uint32_t)config->kills_per_minute,
			     config->fail_open);
	r = catch_signals(daemon, error) ?: pk_feeds_open(daemon, error);
	r = r ?: pk_policy_set_bind(&daemon->policies, daemon->env, error);
	for (size_t i = 0; r == 0 && i < config->watches.count; i++)
		r = pk_monitor_watch(daemon->monitor, config->watches.items[i],
				     daemon->policies.items, error);
	r = r ?: pk_requested_open(daemon, error);
	if (r == 0 && config->containers.enabled)
		r = pk_containers_open(daemon, error)
			    ?: pk_traces_open(daemon->monitor, selects_late, daemon, error);
	r = r ?: pk_monitor_start(daemon->monitor, daemon->policies.items, error);
	return r ?: pk_daemon_resume_gates(daemon, error);
}

static void become_ready(void *context, uint64_t ticket __maybe_unused)
{
	struct pk_daemon *daemon = context;
	const struct pk_policy *policy = daemon->policies.items[0].policy;
	const char *reason;
	enum pk_tier tier = pk_sensor_tier(daemon->env->sensor, &reason);

	daemon->ready = true;
	daemon->watchdog = pk_notify_ready(daemon->env->loop);
	pk_log("%s %zu sandboxes under the policy %s, in the %s tier because %s",
	       policy->observe ? "observing" : "watching", pk_monitor_count(daemon->monitor),
	       policy->name, pk_tier_names[tier], reason);
	reason = pk_sensor_why_wide(daemon->env->sensor);
	if (reason)
		pk_log("hooking every syscall, because %s", reason);
	pk_filesystems_warn(NULL);
}

/* Each sandbox that was there must first have its policy, and its processes on file. */
static void on_all_found(void *context)
{
	struct pk_daemon *daemon = context;

	if (pk_monitor_when_settled(daemon->monitor, 0, become_ready, daemon, 0) < 0)
		become_ready(daemon, 0);
}

static void write_gap(void *context, uint64_t lost, const char *reason)
{
	pk_sandbox_gap(((struct pk_daemon *)context)->env, NULL, lost, reason);
}

int pk_daemon_run(struct pk_daemon_config *config, const struct pk_config_source *source,
		  struct pk_error *error)
{
	__cleanup(close_daemon) struct pk_daemon daemon = {.config = config,
							   .source = source,
							   .state = PK_STATE_DIR_CLOSED,
							   .journal_dir = -1,
							   .requested_dir = -1,
							   .started = pk_clock_now()};
	struct pk_control_handler handler = {pk_requests_admit, pk_requests_answer, &daemon};
	struct pk_gate_observer observer = {on_all_found, write_gap, &daemon};
	struct pk_hardening hardening;
	int r = pk_policy_set_load(config, &daemon.policies, error);

	if (r < 0)
		return r;
	r = pk_host_check(error);
	if (r < 0)
		return r;
	pk_harden_daemon(&hardening);
	pk_policy_set_log_warnings(&daemon.policies);
	/* Left to itself, malloc raises this with each large block, and the journal's thread keeps
	 * those. */
	mallopt(M_TRIM_THRESHOLD, 128 << 10);
	r = open_state(&daemon, error);
	if (r == 0)
		r = start_monitor(&daemon, error);
	if (r == 0 && config->export)
		r = pk_export_start(daemon.env->loop, config->state_dir, config->export,
				    pk_requests_feed, &daemon, &daemon.export, error);
	if (r == 0 && !config->leaves_api)
		r = pk_api_helper_start(&daemon, error);
	/* Last, so that whoever gets an answer knows that we are enforcing. */
	if (r == 0)
		r = pk_control_listen(daemon.env->loop, daemon.state.dir, &handler, &daemon.control,
				      error);
	if (r == 0)
		r = pk_daemon_own_files(&daemon, error)
			    ?: pk_daemon_keep_journal_owned(&daemon, error);
	r = r ?: pk_configmaps_follow(&daemon, error);
	if (r < 0)
		return r;

	pk_harden_go_live(&hardening);
	if (!daemon.start_gate)
		on_all_found(&daemon);
	else if (pk_gate_link_join(daemon.start_gate, daemon.env->loop, &observer) < 0)
		return pk_fail(error, -ENOMEM, "out of memory");
	if (event_base_dispatch(daemon.env->loop) < 0)
		return pk_fail_errno(error, -errno, "the event loop failed");
	pk_log("stopping; the gate and the tripwires stay in force until 'picket detach'");
	return 0;
}
