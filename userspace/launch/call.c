#include "launch/call.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "api/control.h"
#include "base/fs.h"
#include "base/json.h"
#include "daemon/feeds.h"
#include "host/cgroup.h"
#include "launch/capture.h"
#include "launch/command.h"
#include "launch/hide.h"
#include "launch/namespaces.h"
#include "launch/refuse.h"
#include "run/child.h"
#include "sandbox/call_cgroup.h"

#define SIGNAL_FD 3 /* of the session's */

struct call {
	struct pk_session *session;
	cJSON *place;	       /* the daemon's answer to call_open */
	struct pk_buf members; /* that tell the daemon which call this is */
	struct pk_user user;   /* if root asks */
	struct pk_command_plan plan;
	struct pk_capture capture;
	int sandbox; /* its cgroup */
	int claim;   /* a lock that keeps the call's own from being swept away */
	int signals;
	int channel;

	pid_t pid; /* 0 once it has been reaped */
	int status;
	struct rusage usage;
	uint64_t deadline, renew_at; /* or UINT64_MAX */
	bool timed_out;
	bool is_killed; /* by us */
};

static void close_call(struct call *call)
{
	int *const fds[] = {&call->plan.caller,	  &call->plan.init,	&call->plan.cgroup,
			    &call->plan.stdio[0], &call->plan.stdio[1], &call->plan.stdio[2],
			    &call->sandbox,	  &call->claim,		&call->signals,
			    &call->channel,	  &call->plan.ruleset};

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		pk_closep(fds[i]);
	pk_capture_close(&call->capture);
	pk_user_release(&call->user);
	pk_buf_release(&call->members);
	cJSON_Delete(call->place);
}

static int choose_user(struct call *call, struct pk_error *error)
{
	const struct pk_user *peer = &call->session->peer.user;
	const char *wanted = call->session->request.user;

	call->plan.is_roots = !peer->uid;
	call->plan.user = peer->uid ? peer : &call->user;
	if (peer->uid && !wanted)
		return 0;
	if (pk_user_find(wanted ?: "nobody", &call->user, error) < 0)
		return -EINVAL;
	if (wanted && peer->uid && (call->user.uid != peer->uid || strchr(wanted, ':')))
		return pk_fail(error, -EPERM,
			       "permission denied: only root may run a command as another user");
	return 0;
}

static int open_call(struct call *call, struct pk_error *error)
{
	const struct pk_api_request *request = &call->session->request;
	struct pk_buf *members = &call->members;
	int r;

	pk_json_string(members, "id", request->id);
	pk_json_string(members, "tool", request->tool);
	pk_json_string(members, "traceparent", request->traceparent);
	r = pk_session_ask_json(call->session, "call_open", pk_buf_str(members), &call->place,
				error);
	pk_json_uint(members, "number", pk_get_count(call->place, "number"));
	pk_json_string(members, "cgroup_id", pk_get_text(call->place, "cgroup_id"));
	return r;
}

static const char *cgroup_name(const struct call *call, char name[32])
{
	snprintf(name, 32, PK_CALL_CGROUP, (uint32_t)pk_get_count(call->place, "number"));
	return name;
}

static int find_namespaces(struct call *call, int home, struct pk_error *error)
{
	struct pk_session *session = call->session;
	__autobuf struct pk_buf feed = {};
	int r;

	call->plan.init = pk_namespaces_find(home);
	if (call->plan.init >= 0)
		return pk_hide_in(session, call->plan.init, pk_get(call->place, "hide"), error);
	pk_buf_printf(&feed, PK_FEEDS_DIR "/%s", pk_get_text(call->place, "feed"));
	call->plan.init = pk_namespaces_make(home, call->plan.caller, session->state_dir,
					     pk_buf_str(&feed), error);
	r = call->plan.init < 0 ? call->plan.init : pk_hide_all_in(session, call->plan.init, error);
	/* The next call would take it for ready. */
	if (r < 0 && call->plan.init >= 0)
		pidfd_send_signal(call->plan.init, SIGKILL, NULL, 0);
	return r;
}

static int make_place(struct call *call, struct pk_error *error)
{
	__autoclose int home = pk_cgroup_open(AT_FDCWD, pk_get_text(call->place, "home"));
	__autoclose int lock = pk_cgroup_lock(home, 0);
	char name[32];

	call->sandbox = pk_cgroup_open(AT_FDCWD, pk_get_text(call->place, "directory"));
	if (lock < 0 || call->sandbox < 0 ||
	    pk_cgroup_id(call->sandbox) !=
		    strtoull(pk_get_text(call->place, "cgroup_id"), NULL, 10))
		return pk_fail(error, -ESRCH, "%s has been removed", call->session->request.name);
	/* Those of calls that left something running, which has since ended. */
	pk_cgroup_sweep(call->sandbox, PK_CALL_CGROUP_PREFIX);
	mkdirat(call->sandbox, cgroup_name(call, name), 0755);
	call->plan.cgroup = pk_cgroup_open(call->sandbox, name);
	call->claim = pk_cgroup_lock(call->plan.cgroup, 0);
	if (call->claim < 0)
		return pk_fail(error, -EIO, "cannot make the call's cgroup");
	return find_namespaces(call, home, error);
}

/* The daemon sends the policy only if that asks for Landlock. */
static int prepare_refusal(struct call *call, struct pk_error *error)
{
	const cJSON *wanted = pk_get(call->place, "landlock");
	struct pk_refusal refusal = PK_NO_REFUSAL;
	int r = wanted ? pk_refuse_prepare(&call->plan, pk_get_text(wanted, "name"),
					   pk_get_text(wanted, "policy"), &refusal, error)
		       : 0;

	if (r < 0 || !wanted)
		return r;
	call->plan.ruleset = refusal.ruleset;
	pk_json_string(&call->members, "landlock", refusal.members);
	pk_json_string(&call->members, "lists", pk_get_text(wanted, "lists"));
	return 0;
}

static bool is_network_socket(int fd)
{
	socklen_t size = sizeof(int);
	int family;

	return getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &size) == 0 && family != AF_UNIX;
}

/* The gate goes by a socket's cgroup; and a directory is a way round what is hidden. */
static int choose_stdio(struct call *call, struct pk_error *error)
{
	struct pk_session *session = call->session;
	struct stat info;

	if (session->fds[0] < 0)
		return pk_capture_open(&call->capture, &session->request, call->plan.stdio) < 0
			       ? pk_fail(error, -EIO, "cannot make pipes")
			       : 0;
	for (int i = 0; i < 3; i++) {
		call->plan.stdio[i] = TAKE_FD(session->fds[i]);
		if (is_network_socket(call->plan.stdio[i]) ||
		    (fstat(call->plan.stdio[i], &info) == 0 && S_ISDIR(info.st_mode)))
			return pk_fail(error, -EINVAL,
				       "a call's stdio cannot be a network socket or a directory");
	}
	return 0;
}

static void kill_call(struct call *call)
{
	call->is_killed = true;
	call->deadline = UINT64_MAX;
	pk_cgroup_kill(call->plan.cgroup);
	if (call->pid)
		kill(call->pid, SIGKILL);
}

static void reap(struct call *call)
{
	struct signalfd_siginfo signal;
	int status;

	while (read(call->signals, &signal, sizeof(signal)) > 0)
		if (signal.ssi_signo == SIGTERM)
			kill_call(call);
	if (wait4(call->pid, &status, WNOHANG | WUNTRACED, &call->usage) <= 0)
		return;
	if (WIFSTOPPED(status)) {
		send(call->session->fds[SIGNAL_FD], &(uint8_t){(uint8_t)WSTOPSIG(status)}, 1,
		     MSG_DONTWAIT | MSG_NOSIGNAL);
		return;
	}
	call->pid = 0;
	call->status = status;
}

static void pass_signal(struct call *call)
{
	int *fd = &call->session->fds[SIGNAL_FD];
	uint8_t byte;

	/* Only from a socket: a file might show root what it would not show the client. */
	if (recv(*fd, &byte, 1, MSG_DONTWAIT) != 1)
		pk_closep(fd);
	/* Until it is reaped, its pid can be no other process's, and no other group's. */
	else if (call->pid)
		kill(byte & PK_API_SIGNAL_GROUP ? -call->pid : call->pid,
		     byte & ~PK_API_SIGNAL_GROUP);
}

/* Once, and with no waiting for a daemon that is away: the next gives a whole new lease. */
static void renew(struct call *call)
{
	double lease = pk_get_number(call->place, "lease");
	__autobuf struct pk_buf members = {};
	__autobuf struct pk_buf row = {};

	pk_json_string(&members, "name", call->session->request.name);
	if (call->renew_at)
		pk_control_ask(call->session->state_dir, "renew", pk_buf_str(&members), &row,
			       &(struct pk_error){});
	call->renew_at =
		lease > 0 ? pk_clock_now() + (uint64_t)(lease * (double)PK_SEC / 3) : UINT64_MAX;
}

/* Until the command has ended, or `wanted` can be read. */
static void attend(struct call *call, int wanted)
{
	while (call->pid) {
		uint64_t now = pk_clock_now(), until = MIN(call->deadline, call->renew_at);
		struct pollfd fds[7] = {
			{wanted, POLLIN, 0},
			{call->signals, POLLIN, 0},
			{call->is_killed ? -1 : call->session->connection, 0, 0},
			{wanted < 0 ? call->session->fds[SIGNAL_FD] : -1, POLLIN, 0}};

		pk_capture_watch(&call->capture, fds + 4);
		poll(fds, ARRAY_SIZE(fds),
		     (int)MIN((until - MIN(until, now)) / PK_MSEC + 1, INT_MAX));
		if (fds[0].revents)
			return;
		pk_capture_pump(&call->capture, fds + 4);
		if (fds[1].revents)
			reap(call);
		if (fds[3].revents)
			pass_signal(call);
		call->timed_out |= call->pid && pk_clock_now() >= call->deadline;
		if (call->pid && !call->is_killed && (call->timed_out || fds[2].revents))
			kill_call(call);
		if (pk_clock_now() >= call->renew_at)
			renew(call);
	}
}

/* Returns whether it is in its cgroup, and waits there. */
static int spawn(struct call *call, bool by_moving)
{
	pid_t pid;
	char byte;

	pk_closep(&call->channel);
	pid = pk_command_start(&call->plan, by_moving, &call->channel);
	if (pid < 0)
		return pid;
	call->pid = pid;
	setpgid(pid, pid);
	attend(call, call->channel);
	if (read(call->channel, &byte, 1) == 1)
		return true;
	attend(call, -1);
	return false;
}

/* As the leader of the terminal's session, we keep the command's group from being an orphan. */
static int take_terminal(const struct call *call)
{
	for (int i = 0; i < 3; i++)
		if (isatty(call->plan.stdio[i]) && ioctl(call->plan.stdio[i], TIOCSCTTY, 0) == 0)
			return call->plan.stdio[i];
	return -1;
}

static uint64_t deadline_of(const struct call *call)
{
	uint64_t timeout = call->session->request.timeout;

	return timeout ? pk_clock_now() + timeout : UINT64_MAX;
}

static int run(struct call *call, struct pk_error *error)
{
	__cleanup(cJSON_Deletep) cJSON *id = NULL;
	__autobuf struct pk_buf members = {};
	int terminal = take_terminal(call);
	int r;

	call->deadline = deadline_of(call);
	renew(call);
	/* Some kernels kill at birth what is cloned into another cgroup, if either was ever killed.
	 */
	r = spawn(call, false);
	if (r <= 0 && !call->is_killed)
		r = spawn(call, true);
	if (r <= 0)
		return r < 0 ? pk_fail(error, -EIO, "cannot start the command: %s", strerror(-r))
			     : 0;

	pk_buf_puts(&members, pk_buf_str(&call->members));
	pk_json_int(&members, "pid", call->pid);
	r = pk_session_ask_json(call->session, "call_begin", pk_buf_str(&members), &id, error);
	tcsetpgrp(terminal, call->pid);
	for (int i = 0; i < 3; i++)
		pk_closep(&call->plan.stdio[i]);
	/* The wait for a daemon is not the command's time. */
	call->deadline = deadline_of(call);
	if (cJSON_IsString(id))
		send(call->channel, id->valuestring, strlen(id->valuestring), MSG_NOSIGNAL);
	else
		kill_call(call);
	attend(call, -1);
	return recv(call->channel, error, sizeof(*error), MSG_DONTWAIT) == sizeof(*error) ? -EINVAL
											  : r;
}

static int end_call(struct call *call, struct pk_buf *report, struct pk_error *error)
{
	struct pk_buf *members = &call->members;
	__autoclose int cpu_stat = -1;
	uint64_t cpu = 0;

	if (call->is_killed)
		pk_cgroup_kill_and_wait(call->plan.cgroup);
	pk_cgroup_read_cpu(call->plan.cgroup, &cpu_stat, &cpu);
	pk_json_int(members, "exit_code",
		    WIFSIGNALED(call->status) ? 128 + WTERMSIG(call->status)
					      : WEXITSTATUS(call->status));
	pk_json_int(members, "signal", WIFSIGNALED(call->status) ? WTERMSIG(call->status) : 0);
	pk_json_bool(members, "timed_out", call->timed_out);
	pk_json_uint(members, "cpu_usec", cpu);
	pk_json_int(members, "memory_bytes", call->usage.ru_maxrss * 1024);
	return pk_session_ask(call->session, "call_end", pk_buf_str(members), report, error);
}

static void answer(struct call *call, struct pk_buf *report)
{
	struct pk_session *session = call->session;

	if (call->capture.request) {
		pk_buf_truncate(report, report->len - 1);
		pk_capture_write(&call->capture, report);
		pk_json_object_end(report);
	}
	session->has_answered = true;
	pk_answer_json(session->connection, 200, report);
	pk_closep(&session->connection);
}

int pk_call_run(struct pk_session *session, struct pk_error *error)
{
	__cleanup(close_call) struct call call = {
		.session = session,
		.plan = {.request = &session->request,
			 .init = -1,
			 .cgroup = -1,
			 .ruleset = -1,
			 .stdio = {-1, -1, -1}},
		.capture.ours = {-1, -1, -1},
		.sandbox = -1,
		.claim = -1,
		.signals = pk_child_take_signals(&(struct pk_signals){}),
		.channel = -1};
	__autobuf struct pk_buf report = {};
	char name[32];
	int r;

	call.plan.caller = pk_peer_open(&session->peer, error);
	r = call.plan.caller < 0 ? call.plan.caller : choose_user(&call, error);
	r = r ?: choose_stdio(&call, error) ?: open_call(&call, error);
	r = r ?: pk_hide_everywhere(session, error);
	if (r == 0 && !cJSON_IsTrue(pk_get(call.place, "dead")))
		r = make_place(&call, error) ?: prepare_refusal(&call, error) ?: run(&call, error);
	/* The daemon must hear the end of whatever it may have begun. */
	if (r == 0 || call.channel >= 0)
		r = end_call(&call, &report, r < 0 ? &(struct pk_error){} : error) == 0 ? r : r ?: -EIO;
	if (call.claim >= 0)
		unlinkat(call.sandbox, cgroup_name(&call, name), AT_REMOVEDIR);
	if (r < 0)
		return r;

	answer(&call, &report);
	for (int i = 0; i < 3; i++)
		pk_closep(&call.plan.stdio[i]);
	pk_capture_discard_rest(&call.capture);
	return 0;
}
