#include "run/run.h"

#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/fs.h"
#include "base/text.h"
#include "feed/private.h"
#include "host/cgroup.h"
#include "host/filesystems.h"
#include "host/priority.h"
#include "host/resolve.h"
#include "monitor/monitor.h"
#include "monitor/watch.h"
#include "recording/recorder.h"
#include "run/child.h"
#include "run/isolate.h"
#include "run/messages.h"
#include "run/output.h"
#include "run/reaper.h"
#include "run/refusal.h"
#include "run/signal_probe.h"
#include "sandbox/landlock.h"
#include "sandbox/status.h"
#include "sensor/host.h"
#include "sensor/own.h"

struct run {
	const struct pk_run_config *config;
	struct pk_binding binding;
	struct pk_user user;
	struct pk_refusal refusal;
	struct pk_output report;
	struct pk_output record;
	struct pk_recorder *recorder;
	uint64_t stdio_sockets[3];

	struct pk_signals original;
	int signal_fd;
	struct event *signals;

	struct pk_buf cgroup_path;
	struct pk_monitor *monitor;
	struct pk_sandbox_env *env; /* the monitor's */
	struct pk_sandbox *sandbox;
	int cgroup; /* the sandbox's */
	struct pk_reaper reaper;
	struct pk_signal_probe probe;
	struct pk_private_feed *feed; /* NULL if it could not be made */

	pid_t child; /* 0 once it has been reaped */
	int status;
	struct pk_messages messages;
};

static void close_run(struct run *run)
{
	event_freep(&run->signals);
	pk_signal_probe_stop(&run->probe);
	pk_reaper_stop(&run->reaper);
	if (run->cgroup_path.len)
		pk_cgroup_remove(AT_FDCWD, run->cgroup_path.data);
	if (pk_monitor_stop(run->monitor)) {
		pk_private_feed_free(run->feed);
		pk_binding_release(&run->binding);
	}
	pk_monitor_free(run->monitor);
	pk_closep(&run->signal_fd);
	pk_closep(&run->refusal.ruleset);
	pk_output_close(&run->report);
	pk_recorder_free(run->recorder);
	pk_output_close(&run->record);
	pk_user_release(&run->user);
	pk_buf_release(&run->cgroup_path);
	pk_buf_release(&run->messages.held);
}

static void on_event(void *context, struct pk_sandbox *sandbox __maybe_unused,
		     const struct pk_event *event)
{
	pk_recorder_add(((struct run *)context)->recorder, event);
}

static void on_verdict(void *context, struct pk_sandbox *sandbox __maybe_unused,
		       const struct pk_verdict *verdict)
{
	struct run *run = context;

	pk_recorder_note(run->recorder, verdict);
	pk_messages_add_verdict(&run->messages, verdict);
	/* It will not end by itself, and a frozen sandbox can wait for the terminal. */
	if (verdict->action == PK_ACTION_FREEZE) {
		pk_messages_print(&run->messages, NULL, false);
		pk_log("to thaw it, write 0 to %s/cgroup.freeze", run->cgroup_path.data);
	}
}

static void on_denial(void *context, struct pk_sandbox *sandbox, const struct pk_event *event,
		      const char *entry)
{
	pk_private_feed_add(((struct run *)context)->feed, pk_sandbox_info(sandbox).policy, event,
			    entry);
}

static void on_caught_up(void *context)
{
	struct run *run = context;

	pk_private_feed_caught_up(run->feed, run->env->busy_at);
}

static void on_trouble(void *context, const char *text)
{
	pk_messages_add_warning(&((struct run *)context)->messages, text);
}

static void on_end(void *context, struct pk_sandbox *sandbox __maybe_unused)
{
	event_base_loopbreak(((struct run *)context)->env->loop);
}

/* The shell must see us stop with the command. Nobody watches meanwhile, so nothing may run. */
static void stop_alongside(struct run *run, int signal)
{
	__autoclose int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	bool was_frozen;

	/* With no terminal there is no job control, and nobody to continue us. */
	if (terminal < 0)
		return;
	was_frozen = pk_cgroup_is_frozen(run->cgroup);
	if (pk_cgroup_freeze(run->cgroup, true) < 0)
		return;
	pk_child_imitate(signal);
	if (pk_cgroup_freeze(run->cgroup, was_frozen) < 0)
		pk_log("cannot thaw the sandbox: %s", strerror(errno));
}

/* Orphans come to us too. */
static void reap(struct run *run)
{
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
		if (pid == run->reaper.pid && !WIFSTOPPED(status))
			run->reaper.pid = 0;
		if (pid != run->child)
			continue;
		if (WIFSTOPPED(status)) {
			stop_alongside(run, WSTOPSIG(status));
			continue;
		}
		run->child = 0;
		run->status = status;
		event_base_loopbreak(run->env->loop);
	}
}

static void on_signal(evutil_socket_t fd, short what __maybe_unused, void *context)
{
	struct signalfd_siginfo signal;
	struct run *run = context;

	if (read(fd, &signal, sizeof(signal)) != sizeof(signal))
		return;
	if (signal.ssi_signo == SIGCHLD)
		reap(run);
	else if (!pk_signal_probe_saw(&run->probe, (int)signal.ssi_signo) && run->child &&
		 signal.ssi_pid != (uint32_t)getpid())
		kill(run->child, (int)signal.ssi_signo);
}

/* Below our own cgroup, so that whatever limits the caller still holds. */
static int make_sandbox(struct run *run, struct pk_error *error)
{
	__autoclose int cgroup = -1;
	char own[PATH_MAX];
	int r = pk_cgroup_own(own);

	if (r < 0)
		return pk_fail_errno(error, r, "cannot find our own cgroup");
	if (run->binding.policy->limits.of[PK_RES_MEMORY] != PK_UNLIMITED)
		pk_cgroup_count_memory_below(own);
	pk_buf_printf(&run->cgroup_path, "%s/picket-run-%d", own, getpid());
	rmdir(pk_buf_str(&run->cgroup_path));
	cgroup = mkdir(pk_buf_str(&run->cgroup_path), 0755) < 0
			 ? -errno
			 : pk_cgroup_open(AT_FDCWD, run->cgroup_path.data);
	if (cgroup < 0)
		return pk_fail_errno(error, cgroup, "cannot make the cgroup %s",
				     pk_buf_str(&run->cgroup_path));
	return pk_monitor_adopt(
		run->monitor,
		&(struct pk_adoption){.directory = run->cgroup_path.data,
				      .cgroup_id = pk_cgroup_id(cgroup),
				      .name = pk_text_basename(run->config->argv[0]),
				      .binding = &run->binding},
		&run->sandbox, error);
}

static int start_monitor(struct run *run, struct pk_error *error)
{
	struct pk_monitor_config config = {
		.sandboxes = 1,
		.only_policy = run->binding.policy,
		.processes = PK_PROCESSES_DEFAULT / 2,
		.hooks = run->config->hooks,
		.observer = {.on_event = on_event,
			     .on_verdict = on_verdict,
			     .on_denial = on_denial,
			     .on_caught_up = on_caught_up,
			     .on_end = on_end,
			     .on_trouble = on_trouble,
			     .context = run},
	};
	int r = pk_monitor_new(&config, &run->monitor, error);

	if (r < 0)
		return r;
	run->env = pk_monitor_env(run->monitor);
	r = pk_binding_install(&run->binding, run->env, error);
	r = r
		    ?: pk_private_feed_start(run->feed, run->env->loop, run->env->workers,
					     on_trouble, run, error);
	if (r < 0)
		return r;

	r = run->feed ? pk_own_shown(run->env->sensor, AT_FDCWD, PK_GUEST_PATH) : 0;
	if (r < 0)
		return pk_fail_errno(error, r, "cannot let the command read " PK_GUEST_PATH);

	/* Until here a signal could simply end us. From here there is a cgroup to clear away. */
	run->signal_fd = pk_child_take_signals(&run->original);
	run->signals =
		event_new(run->env->loop, run->signal_fd, EV_READ | EV_PERSIST, on_signal, run);
	if (run->signal_fd < 0 || !run->signals || event_add(run->signals, NULL) < 0)
		return pk_fail(error, -ENOMEM, "cannot catch signals");

	r = make_sandbox(run, error) ?: pk_monitor_start(run->monitor, &run->binding, error);
	if (r < 0)
		return r;
	run->cgroup = pk_sandbox_info(run->sandbox).cgroup;
	if (pk_sandbox_start_as_ours(run->sandbox, run->user.uid == 0, run->stdio_sockets) < 0 ||
	    pk_sandbox_note_landlock(run->sandbox, run->refusal.members) < 0)
		return pk_fail(error, -ENOMEM, "out of memory");
	return 0;
}

static int start_recording(struct run *run, struct pk_error *error)
{
	__autobuf struct pk_buf sandbox = {};
	int r;

	pk_status_write_identity(run->sandbox, &sandbox);
	r = pk_recorder_new(run->record.fd,
			    &(struct pk_recorded_run){.policy = run->binding.policy,
						      .sandbox = pk_buf_str(&sandbox),
						      .start = pk_clock_now(),
						      .clock_offset = pk_clock_offset(),
						      .search = run->env->resolv.search},
			    &run->recorder);
	return r < 0 ? pk_fail_errno(error, r, "cannot write %s", run->config->record) : 0;
}

/* The command is as well guarded without one. */
static void make_feed(struct run *run)
{
	struct pk_error error;

	unsetenv(PK_FEED_VARIABLE);
	if (pk_private_feed_new(&run->feed, &error) < 0)
		pk_log("warning: the command gets no feed of its denials: %s", error.text);
	else
		setenv(PK_FEED_VARIABLE, PK_GUEST_FEED_PATH, 1);
}

static int start(struct run *run, struct pk_error *error)
{
	const struct pk_run_config *config = run->config;
	__autofree char *here = get_current_dir_name();
	int r;

	pk_isolate_sockets(run->stdio_sockets);
	r = pk_policy_load(config->policy,
			   &(struct pk_policy_options){.allow = config->allow,
						       .phase = config->phase,
						       .is_recorded = config->record},
			   &run->binding.policy, error);
	r = r ?: pk_resolve_here(&run->binding.policy, getenv("PATH"), NULL, error);
	if (r < 0)
		return r;
	for (size_t i = 0; i < run->binding.policy->warnings.count; i++)
		pk_log("warning: %s", run->binding.policy->warnings.items[i]);
	if (here && run->binding.policy->limits.of[PK_RES_DISK] != PK_UNLIMITED)
		pk_filesystems_warn(here);

	r = pk_host_check(error);
	if (r == 0)
		r = pk_user_find(config->user, &run->user, error);
	if (r == 0 && config->report)
		r = pk_output_open(config->report, &run->report, error);
	if (r == 0 && config->record)
		r = pk_output_open(config->record, &run->record, error);
	if (r == 0) {
		make_feed(run);
		r = pk_isolate_helpers(error);
		r = r
			    ?: pk_refusal_prepare(run->binding.policy, NULL, &run->user,
						  &run->refusal, error);
		r = r ?: start_monitor(run, error);
	}
	if (r == 0 && config->record)
		r = start_recording(run, error);
	if (r < 0)
		return r;

	r = pk_reaper_start(run->sandbox, run->cgroup_path.data, &run->reaper);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot fork");
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	run->child = pk_child_start_under(run->refusal.ruleset, run->cgroup, config->argv,
					  &run->user, &run->original);
	if (run->child < 0)
		return pk_fail_errno(error, run->child, "cannot start the command");
	/* Without one, each signal is passed on. */
	pk_signal_probe_start(&run->probe);
	/* Only now, so that the command has the caller's. */
	pk_priority_raise();
	return 0;
}

/* Returns whether the sandbox was killed for an offence. */
static bool see_out(struct run *run)
{
	struct pk_sandbox *sandbox = run->sandbox;

	while (run->child && !pk_sandbox_info(sandbox).ended)
		event_base_dispatch(run->env->loop);

	/* What it leaves behind may offend until the moment it dies, so judge only after that. */
	if (!pk_sandbox_info(sandbox).ended && !pk_cgroup_kill_and_wait(run->cgroup))
		pk_log("some of the sandbox's tasks are slow to die");
	pk_monitor_catch_up(run->monitor);
	while (pk_sandbox_info(sandbox).contained && !pk_sandbox_info(sandbox).ended)
		event_base_dispatch(run->env->loop);

	pk_sandbox_end(sandbox, "exited");
	pk_signal_probe_stop(&run->probe);
	pk_reaper_stop(&run->reaper);
	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
	return pk_sandbox_info(sandbox).killed;
}

static int write_report(struct run *run, const struct pk_buf *text)
{
	int r = text->failed ? -ENOMEM : pk_output_replace(&run->report, text->data, text->len);

	if (r < 0)
		pk_log("cannot write the report to %s: %s", run->config->report, strerror(-r));
	return r;
}

/* A recording that is cut short says so when it is replayed, and fails no run. */
static void finish_recording(struct run *run)
{
	int r = pk_recorder_finish(run->recorder);
	int kept = pk_output_keep(&run->record);

	if (r < 0 || kept < 0)
		pk_log("the recording %s is incomplete: %s", run->config->record,
		       r == -EAGAIN ? "its reader fell behind" : strerror(-(r ?: kept)));
}

/* Sets *signal if one ended the command, and not at our hands. */
static int run_command(const struct pk_run_config *config, int *signal)
{
	__cleanup(close_run) struct run run = {.config = config,
					       .refusal = PK_NO_REFUSAL,
					       .report = PK_OUTPUT_CLOSED,
					       .record = PK_OUTPUT_CLOSED,
					       .messages.quiet = config->quiet,
					       .signal_fd = -1};
	__autobuf struct pk_buf report = {};
	struct pk_error error;
	int exit_code;
	bool killed;

	if (start(&run, &error) < 0) {
		pk_log("%s", error.text);
		return PK_EXIT_PICKET_FAILED;
	}
	killed = see_out(&run);
	if (killed)
		exit_code = PK_EXIT_KILLED;
	else
		exit_code = WIFSIGNALED(run.status) ? 128 + WTERMSIG(run.status)
						    : WEXITSTATUS(run.status);
	pk_status_write_report(run.sandbox, exit_code, &report);
	pk_buf_putc(&report, '\n');
	pk_messages_print(&run.messages, pk_buf_str(&report), run.binding.policy->observe);
	finish_recording(&run);
	if (config->report && write_report(&run, &report) < 0)
		return PK_EXIT_PICKET_FAILED;
	if (!killed && WIFSIGNALED(run.status))
		*signal = WTERMSIG(run.status);
	return exit_code;
}

int pk_run(const struct pk_run_config *config)
{
	int signal = 0;
	int exit_code = run_command(config, &signal);

	/* A shell leaves a loop only if the command really died of its Ctrl-C. */
	if (signal)
		pk_child_imitate(signal);
	return exit_code;
}
