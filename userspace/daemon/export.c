#include "daemon/export.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fs.h"
#include "base/json.h"
#include "base/loop.h"
#include "exporters/feed.h"

#define DELAY_FIRST (100 * PK_MSEC)
#define DELAY_MOST (10 * PK_SEC)
#define HEALTHY_AGE (2 * PK_SEC)
#define STOP_WAIT_MS 2500
/* However often it asks, the exporter gets at most one part in this many of the daemon's time. */
#define SHARE 20

#define QUOTE(number) #number
#define PATH_OF(fd) ("/proc/self/fd/" QUOTE(fd))

struct pk_export {
	struct event_base *loop;
	char *state_dir;
	int settings;
	pk_export_answer_fn *answer;
	void *context;

	struct event *restart;
	struct event *rested;
	uint64_t delay;

	/* These last as long as one exporter does. */
	int process;
	int socket;
	uint64_t started;
	struct event *death;
	struct bufferevent *feed;
};

static void on_rested(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_export *export = context;

	if (export->feed)
		bufferevent_enable(export->feed, EV_READ);
}

static void on_question(struct bufferevent *feed, void *context)
{
	struct pk_export *export = context;
	__autobuf struct pk_buf answer = {};
	uint64_t start = pk_clock_now();

	evbuffer_drain(bufferevent_get_input(feed), SIZE_MAX);
	if (!evbuffer_get_length(bufferevent_get_output(feed))) {
		pk_json_object(&answer, NULL);
		export->answer(export->context, &answer);
		pk_buf_puts(&answer, "}\n");
		bufferevent_write(feed, answer.failed ? "\n" : answer.data,
				  answer.failed ? 1 : answer.len);
	}
	bufferevent_disable(feed, EV_READ);
	pk_loop_after(export->rested, MIN((pk_clock_now() - start) * SHARE + PK_MSEC, PK_SEC));
}

static void drop_events(struct pk_export *export)
{
	if (export->feed)
		bufferevent_free(TAKE_PTR(export->feed));
	if (export->death)
		event_free(TAKE_PTR(export->death));
}

/* Ends the exporter, if it has not ended within `patience_ms` of losing its feed. */
static void reap(struct pk_export *export, int patience_ms, siginfo_t *how)
{
	drop_events(export);
	pk_closep(&export->socket);
	if (export->process < 0)
		return;
	if (poll(&(struct pollfd){.fd = export->process, .events = POLLIN}, 1, patience_ms) <= 0)
		pidfd_send_signal(export->process, SIGKILL, NULL, 0);
	waitid(P_PIDFD, (id_t) export->process, how, WEXITED | WNOHANG);
	pk_closep(&export->process);
}

static void retry(struct pk_export *export)
{
	if (pk_clock_now() - export->started > HEALTHY_AGE)
		export->delay = DELAY_FIRST;
	pk_loop_after(export->restart, export->delay);
	export->delay = MIN(2 * export->delay, DELAY_MOST);
}

static void on_death(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_export *export = context;
	siginfo_t how = {};

	reap(export, 0, &how);
	pk_log("the exporter ended with %s %d; starting it again",
	       how.si_code == CLD_EXITED ? "status" : "signal", how.si_status);
	retry(export);
}

/*
 * A fresh image, and not a fork, so that it has none of the daemon's memory or descriptors. A
 * session of its own keeps a Ctrl-C from ending it before the daemon has written its last records.
 */
static int spawn(const struct pk_export *export, int feed, pid_t *pid)
{
	char *argv[] = {
		"picket",	   "export",	      "--supervised",	       "--state-dir",
		export->state_dir, "--export-config", PATH_OF(PK_SETTINGS_FD), NULL};
	__autoclose int high = fcntl(export->settings, F_DUPFD_CLOEXEC, PK_SETTINGS_FD + 1);
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t none;
	int r;

	if (high < 0)
		return -errno;
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

	posix_spawn_file_actions_init(&files);
	r = posix_spawn_file_actions_adddup2(&files, feed, PK_FEED_FD);
	r = r ?: posix_spawn_file_actions_adddup2(&files, high, PK_SETTINGS_FD);
	r = r ?: posix_spawn_file_actions_addclosefrom_np(&files, PK_SETTINGS_FD + 1);
	r = r ?: posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	r = r ?: posix_spawn(pid, "/proc/self/exe", &files, &attributes, argv, environ);
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attributes);
	return -r;
}

static int launch(struct pk_export *export)
{
	__autoclose int theirs = -1;
	int pair[2];
	pid_t pid = 0;
	int r;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
		return -errno;
	theirs = pair[1];
	export->socket = pair[0];
	export->feed = bufferevent_socket_new(export->loop, export->socket, 0);
	if (!export->feed)
		return -ENOMEM;
	bufferevent_setcb(export->feed, on_question, NULL, NULL, export);
	bufferevent_enable(export->feed, EV_READ);

	r = spawn(export, theirs, &pid);
	if (r < 0)
		return r;
	export->process = pidfd_open(pid, 0);
	if (export->process < 0)
		return -errno;
	export->death = event_new(export->loop, export->process, EV_READ, on_death, export);
	return export->death && event_add(export->death, NULL) == 0 ? 0 : -ENOMEM;
}

static void on_restart(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_export *export = context;
	int r;

	export->started = pk_clock_now();
	r = launch(export);
	if (r == 0)
		return;
	pk_log("cannot start the exporter: %s", strerror(-r));
	reap(export, 0, &(siginfo_t){});
	retry(export);
}

void pk_export_leave_loop(struct pk_export *export)
{
	if (!export)
		return;
	drop_events(export);
	if (export->restart)
		event_free(TAKE_PTR(export->restart));
	if (export->rested)
		event_free(TAKE_PTR(export->rested));
}

void pk_export_stop(struct pk_export *export)
{
	if (!export)
		return;
	pk_export_leave_loop(export);
	reap(export, STOP_WAIT_MS, &(siginfo_t){});
	pk_closep(&export->settings);
	free(export->state_dir);
	free(export);
}
PK_DEFINE_CLEANUP(struct pk_export *, pk_export_stop)

int pk_export_start(struct event_base *loop, const char *state_dir, const cJSON *settings,
		    pk_export_answer_fn *answer, void *context, struct pk_export **export,
		    struct pk_error *error)
{
	__cleanup(pk_export_stopp) struct pk_export *made = malloc(sizeof(*made));
	__autofree char *text = cJSON_PrintUnformatted(settings);
	int r;

	if (!made)
		return pk_fail(error, -ENOMEM, "out of memory");
	*made = (struct pk_export){
		.loop = loop,
		.state_dir = strdup(state_dir),
		.settings = memfd_create("export-settings", MFD_CLOEXEC),
		.answer = answer,
		.context = context,
		.restart = evtimer_new(loop, on_restart, made),
		.rested = evtimer_new(loop, on_rested, made),
		.delay = DELAY_FIRST,
		.process = -1,
		.socket = -1,
	};
	if (!text || !made->state_dir || !made->restart || !made->rested)
		return pk_fail(error, -ENOMEM, "out of memory");
	r = made->settings < 0 ? -errno : pk_fs_write_all(made->settings, text, strlen(text));
	if (r < 0)
		return pk_fail_errno(error, r, "cannot hand the exporter its settings");
	on_restart(-1, 0, made);
	*export = TAKE_PTR(made);
	return 0;
}
