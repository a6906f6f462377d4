#include "daemon/gate_link.h"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include "api/control.h"
#include "base/helper.h"
#include "base/text.h"
#include "container/gate_dir.h"
#include "container/messages.h"

#define RESPAWN_PAUSE PK_SEC
/* One container whose files hang must not keep the daemon from saying that it is up. */
#define SCAN_PATIENCE (20 * PK_SEC)

struct pk_gate_link {
	const struct pk_daemon_config *config;
	struct pk_gate_observer observer;
	int program;
	struct event *respawn;
	struct event *impatience;
	bool down; /* that there is no gate has been reported */

	/* These last as long as one gate does. */
	int socket;
	int process; /* until the loop has it to reap */
	uint64_t spawned_at;
	bool holding;
	struct pk_buf settings; /* the last that it was sent, as a message */
	struct event *news;
};

static int spawn(struct pk_gate_link *link)
{
	const struct pk_daemon_config *config = link->config;
	const char *argv[] = {PK_START_GATE, config->state_dir,
			      config->fail_open ? "open" : "closed", config->containers.json, NULL};
	int pair[2];

	link->spawned_at = pk_clock_now();
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
		return -errno;
	link->socket = pair[0];
	link->process =
		pk_helper_spawn(link->program, argv, (int[]){pair[1], -1, STDERR_FILENO}, 3);
	close(pair[1]);
	return MIN(link->process, 0);
}

static void hang_up(struct pk_gate_link *link)
{
	if (link->news)
		event_free(TAKE_PTR(link->news));
	pk_closep(&link->socket);
	pk_closep(&link->process);
	pk_buf_release(&link->settings);
	link->holding = false;
}

static void report(struct pk_gate_link *link, uint64_t lost, const char *reason)
{
	pk_log("%s", reason);
	link->observer.on_gap(link->observer.context, lost, reason);
}

/* The next gate says what was missed. One that never comes to hold starts cannot, so we do. */
static void start_another(struct pk_gate_link *link, int r)
{
	uint64_t age = pk_clock_now() - link->spawned_at;
	struct pk_error gap;

	hang_up(link);
	pk_fail_errno(&gap, r,
		      "starts of containers are NOT held, as the start gate cannot be run");
	if (r < 0 && !PK_TAKE(link->down, true))
		report(link, 0, gap.text);
	pk_loop_after(link->respawn, RESPAWN_PAUSE - MIN(age, RESPAWN_PAUSE));
}

static void announce(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_gate_link *link = context;

	if (link->observer.on_scanned)
		TAKE_PTR(link->observer.on_scanned)(link->observer.context);
}

static void on_news(evutil_socket_t fd, short what, void *context)
{
	struct pk_gate_link *link = context;
	char message[2 * PK_START_TEXT_MAX] = "", *reason;
	ssize_t len = recv(fd, message, sizeof(message) - 1, 0);
	uint64_t lost = strtoull(message + 1, &reason, 10);

	if (len == 0 || (len < 0 && errno != EAGAIN)) {
		pk_log("the start gate has ended; starting another");
		start_another(link, link->holding ? 0 : -ECHILD);
	} else if (*message == PK_START_HOLDING) {
		link->holding = true;
		link->down = false;
	} else if (*message == PK_START_SCANNED) {
		announce(fd, what, link);
	} else if (*message == PK_START_GAP || *message == PK_START_SAVED_GAP) {
		report(link, lost, reason + (*reason == ' '));
		if (*message == PK_START_SAVED_GAP && !pk_start_send(fd, PK_START_WRITTEN, NULL, 0))
			start_another(link, 0);
	}
}

static void reap(evutil_socket_t process, short what __maybe_unused, void *context __maybe_unused)
{
	waitid(P_PIDFD, (id_t)process, &(siginfo_t){}, WEXITED | WNOHANG);
	close(process);
}

static int listen_to_gate(struct pk_gate_link *link)
{
	struct event_base *loop = event_get_base(link->respawn);

	if (event_base_once(loop, link->process, EV_READ, reap, NULL, NULL) < 0)
		return -ENOMEM;
	TAKE_FD(link->process);
	link->news = event_new(loop, link->socket, EV_READ | EV_PERSIST, on_news, link);
	return link->news && event_add(link->news, NULL) == 0 ? 0 : -ENOMEM;
}

static void on_respawn(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_gate_link *link = context;
	int r = spawn(link) ?: listen_to_gate(link);

	if (r < 0)
		start_another(link, r);
	else
		pk_gate_link_commit(link, link->config);
}

/* The gate reads this before it judges another start, so there is no answer to wait for. */
void pk_gate_link_commit(struct pk_gate_link *link, const struct pk_daemon_config *config)
{
	__autobuf struct pk_buf message = {};
	struct pk_error error;

	if (!link && pk_gate_dir_end(config->state_dir, &error) < 0)
		pk_log("warning: %s", error.text);
	if (!link)
		return;
	pk_buf_printf(&message, "%c%s",
		      config->fail_open ? PK_START_FAIL_OPEN : PK_START_FAIL_CLOSED,
		      config->containers.json);
	if (!message.failed && pk_streq(message.data, pk_buf_str(&link->settings)))
		return;
	/* If it will not hear, on_news() finds the socket shut, and a new gate takes its place. */
	if (message.failed || send(link->socket, message.data, message.len + 1, MSG_NOSIGNAL) < 0)
		shutdown(link->socket, SHUT_RDWR);
	message = PK_TAKE(link->settings, message);
}

static int wait_until_holding(struct pk_gate_link *link)
{
	char message = 0;

	poll(&(struct pollfd){.fd = link->socket, .events = POLLIN}, 1,
	     2 * PK_START_PATIENCE / PK_MSEC);
	link->holding = recv(link->socket, &message, 1, 0) == 1 && message == PK_START_HOLDING;
	return link->holding ? 0 : -ECHILD;
}

int pk_gate_link_open(const struct pk_daemon_config *config, struct pk_gate_link **result,
		      struct pk_error *error)
{
	struct pk_gate_link *link;
	int r;

	if (!config->containers.enabled)
		return 0;
	link = malloc(sizeof(*link));
	if (!link)
		return pk_fail(error, -ENOMEM, "out of memory");
	*link = (struct pk_gate_link){.config = config, .socket = -1, .process = -1};
	r = link->program = pk_helper_open(PK_START_GATE, error);
	if (r >= 0) {
		r = spawn(link) ?: wait_until_holding(link);
		if (r < 0)
			pk_fail_errno(error, r, "cannot start " PK_START_GATE);
	}
	if (r < 0)
		pk_gate_link_close(link);
	else
		*result = link;
	return r;
}

int pk_gate_link_join(struct pk_gate_link *link, struct event_base *loop,
		      const struct pk_gate_observer *observer)
{
	link->observer = *observer;
	link->respawn = evtimer_new(loop, on_respawn, link);
	link->impatience = evtimer_new(loop, announce, link);
	if (!link->respawn || !link->impatience)
		return -ENOMEM;
	return pk_loop_after(link->impatience, SCAN_PATIENCE) ?: listen_to_gate(link);
}

void pk_gate_link_close(struct pk_gate_link *link)
{
	if (!link)
		return;
	hang_up(link);
	event_freep(&link->respawn);
	event_freep(&link->impatience);
	pk_closep(&link->program);
	free(link);
}

static bool daemon_is_up(const char *state_dir)
{
	__autobuf struct pk_buf result = {};
	struct pk_error error;
	int r = pk_control_ask(state_dir, "status", NULL, &result, &error);

	return r == 0 || r == -ETIMEDOUT;
}

static int run_shell(const char *command, struct pk_error *error)
{
	const char *argv[] = {"sh", "-c", command, NULL};
	int status;
	pid_t pid;
	int r = posix_spawn(&pid, "/bin/sh", NULL, NULL, (char **)argv, environ);

	if (r != 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return pk_fail_errno(error, r ? -r : -errno, "cannot run '%s'", command);
	return status == 0 ? 0 : pk_fail(error, -ECANCELED, "'%s' failed", command);
}

int pk_gate_link_hold_during(const struct pk_daemon_config *config, const char *command,
			     struct pk_error *error)
{
	struct pk_gate_link *link = NULL;
	int r = daemon_is_up(config->state_dir) ? pk_gate_link_open(config, &link, error) : 0;

	if (r == 0)
		r = run_shell(command, error);
	pk_gate_link_close(link);
	return r;
}
