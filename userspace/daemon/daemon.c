#include "daemon/daemon.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

#include "daemon/containers.h"
#include "daemon/gate_link.h"
#include "daemon/harden.h"
#include "daemon/notify.h"
#include "daemon/reload.h"
#include "daemon/requests.h"
#include "journal/reader.h"
#include "sandbox/records.h"
#include "sensor/host.h"
#include "sensor/own.h"

static void close_daemon(struct pk_daemon *daemon)
{
	pk_control_free(daemon->control);
	for (size_t i = 0; i < ARRAY_SIZE(daemon->signals); i++)
		event_freep(&daemon->signals[i]);
	pk_export_leave_loop(daemon->export);
	pk_gate_link_close(daemon->start_gate);
	event_freep(&daemon->watchdog);
	pk_monitor_free(daemon->monitor);
	pk_containers_free(daemon->containers);
	pk_policy_set_release(&daemon->policies);
	pk_journal_closep(&daemon->journal);
	pk_export_stop(daemon->export);
	pk_closep(&daemon->journal_dir);
	pk_state_dir_close(&daemon->state);
}

static void on_signal(evutil_socket_t signal, short what __maybe_unused, void *context)
{
	struct pk_daemon *daemon = context;
	struct pk_error logged;

	if (signal == SIGHUP)
		pk_reload(daemon, &logged);
	else
		event_base_loopbreak(daemon->monitor->loop);
}

static int catch_signals(struct pk_daemon *daemon, struct pk_error *error)
{
	static const int caught[ARRAY_SIZE(daemon->signals)] = {SIGTERM, SIGINT, SIGHUP};
	struct event_base *loop = daemon->monitor->loop;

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
static uint32_t most_sandboxes(void)
{
	enum {
		EACH = 2,
		SPARE = 256
	};
	struct rlimit files;
	uint32_t most;

	if (getrlimit(RLIMIT_NOFILE, &files) < 0 ||
	    files.rlim_cur >= EACH * PK_SANDBOXES_MAX + SPARE)
		return PK_SANDBOXES_MAX;
	/* A monitor of one sandbox is that of `picket run`. */
	most = (uint32_t)(MAX(files.rlim_cur, SPARE + 2 * EACH) - SPARE) / EACH;
	pk_log("warning: with a limit of %u open files, the daemon takes %u sandboxes and not %d",
	       (unsigned int)files.rlim_cur, most, PK_SANDBOXES_MAX);
	return most;
}

static int start_monitor(struct pk_daemon *daemon, struct pk_error *error)
{
	const struct pk_daemon_config *config = daemon->config;
	struct pk_monitor_config monitor = {
		.sandboxes = most_sandboxes(),
		.processes = (uint32_t)config->processes,
		.hooks = config->hooks,
		.pins = daemon->state.pins.data,
		.journal = daemon->journal,
		.journal_dir = daemon->journal_dir,
		.observer = {.on_verdict = pk_containers_on_verdict,
			     .on_release = pk_containers_on_release,
			     .context = daemon},
	};
	int r;

	/* A watched directory keeps the hooks attached for as long as we run. */
	if (monitor.hooks.syscalls == PK_SYSCALL_HOOKS_AUTO && config->watches.count)
		monitor.hooks.syscalls = PK_SYSCALL_HOOKS_NARROW;
	r = pk_monitor_new(&monitor, &daemon->monitor, error);
	if (r == 0)
		r = catch_signals(daemon, error);
	if (r == 0)
		r = pk_policy_set_bind(&daemon->policies, daemon->monitor, error);
	if (r == 0)
		pk_cap_set(daemon->monitor, (uint32_t)config->kills_per_minute);
	for (size_t i = 0; r == 0 && i < config->watches.count; i++)
		r = pk_monitor_watch(daemon->monitor, config->watches.items[i],
				     daemon->policies.bindings[0], error);
	if (r == 0 && config->containers.enabled)
		r = pk_containers_open(daemon, error);
	return r < 0 ? r : pk_monitor_start(daemon->monitor, error);
}

/* Not the state directory as a whole, which may hold what is none of ours. */
int pk_daemon_own_files(struct pk_daemon *daemon, struct pk_error *error)
{
	static const char *const state[] = {"journal", "cursors", "lock", "start-gate",
					    PK_CONTROL_SOCKET};
	struct pk_sensor *sensor = daemon->monitor->sensor;
	const char *const others[] = {daemon->state.pins.data, daemon->config->policy_dir,
				      daemon->config->file};
	int r = 0;

	pk_own_anew(sensor);
	for (size_t i = 0; r == 0 && i < PK_POLICIES_MAX; i++)
		if (daemon->monitor->bindings[i].policy)
			r = pk_own_policy(sensor, daemon->monitor->bindings[i].policy);
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(others); i++)
		r = others[i] ? pk_own_file(sensor, AT_FDCWD, others[i]) : 0;
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(state); i++)
		r = pk_own_file(sensor, daemon->state.dir, state[i]);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot guard our own files");
	pk_own_no_others(sensor);
	return 0;
}

static void become_ready(void *context)
{
	struct pk_daemon *daemon = context;
	const struct pk_policy *policy = daemon->policies.policies[0];
	const char *reason;
	enum pk_tier tier = pk_sensor_tier(daemon->monitor->sensor, &reason);

	daemon->ready = true;
	daemon->watchdog = pk_notify_ready(daemon->monitor->loop);
	pk_log("%s %zu sandboxes under the policy %s, in the %s tier because %s",
	       policy->observe ? "observing" : "watching", daemon->monitor->sandbox_count,
	       policy->name, pk_tier_names[tier], reason);
	reason = pk_sensor_why_wide(daemon->monitor->sensor);
	if (reason)
		pk_log("hooking every syscall, because %s", reason);
}

static void write_gap(void *context, uint64_t lost, const char *reason)
{
	pk_records_gap(((struct pk_daemon *)context)->monitor, NULL, lost, reason);
}

int pk_daemon_run(struct pk_daemon_config *config, const struct pk_config_source *source,
		  struct pk_error *error)
{
	__cleanup(close_daemon) struct pk_daemon daemon = {.config = config,
							   .source = source,
							   .state = PK_STATE_DIR_CLOSED,
							   .journal_dir = -1,
							   .started = pk_clock_now()};
	struct pk_control_handler handler = {pk_requests_admit, pk_requests_answer, &daemon};
	struct pk_hardening hardening;
	int r = pk_policy_set_load(config, &daemon.policies, error);

	if (r < 0)
		return r;
	r = pk_host_check(error);
	if (r < 0)
		return r;
	pk_harden_daemon(&hardening);
	/* Left to itself, malloc raises this with each large block, and the journal's thread keeps
	 * those. */
	mallopt(M_TRIM_THRESHOLD, 128 << 10);
	r = open_state(&daemon, error);
	if (r == 0)
		r = start_monitor(&daemon, error);
	if (r == 0 && config->export)
		r = pk_export_start(daemon.monitor->loop, config->state_dir, config->export,
				    pk_requests_feed, &daemon, &daemon.export, error);
	/* Last, so that whoever gets an answer knows that we are enforcing. */
	if (r == 0)
		r = pk_control_listen(daemon.monitor->loop, daemon.state.dir, &handler,
				      &daemon.control, error);
	if (r == 0)
		r = pk_daemon_own_files(&daemon, error);
	if (r < 0)
		return r;

	pk_harden_go_live(&hardening);
	if (!daemon.start_gate)
		become_ready(&daemon);
	else if (pk_gate_link_join(daemon.start_gate, daemon.monitor->loop,
				   &(struct pk_gate_observer){become_ready, write_gap, &daemon}) <
		 0)
		return pk_fail(error, -ENOMEM, "out of memory");
	if (event_base_dispatch(daemon.monitor->loop) < 0)
		return pk_fail_errno(error, -errno, "the event loop failed");
	pk_log("stopping; the gate and the tripwires stay in force until 'picket detach'");
	return 0;
}
