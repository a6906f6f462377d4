#include "daemon/export.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fs.h"
#include "base/helper.h"
#include "base/json.h"
#include "base/loop.h"
#include "base/text.h"
#include "exporters/metrics/feed.h"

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
	int helper;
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

/* One of our standard streams, unless that was closed and its number is now another file's. */
static int inherited(int fd)
{
	return fcntl(fd, F_GETFD) == 0 ? fd : -1;
}

/* Its own session keeps a Ctrl-C from ending it before the daemon has written its last records. */
static int spawn(const struct pk_export *export, int feed)
{
	const char *argv[] = {
		PK_HELPER_EXPORT,  "--supervised",	    "--state-dir", export->state_dir,
		"--export-config", PATH_OF(PK_SETTINGS_FD), NULL};
	const int fds[] = {
		[STDIN_FILENO] = -1,
		[STDOUT_FILENO] = inherited(STDOUT_FILENO),
		[STDERR_FILENO] = inherited(STDERR_FILENO),
		[PK_FEED_FD] = feed,
		[PK_SETTINGS_FD] = export->settings,
	};

	return pk_helper_spawn(export->helper, argv, fds, ARRAY_SIZE(fds));
}

static int launch(struct pk_export *export)
{
	__autoclose int theirs = -1;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
		return -errno;
	theirs = pair[1];
	export->socket = pair[0];
	export->feed = bufferevent_socket_new(export->loop, export->socket, 0);
	if (!export->feed)
		return -ENOMEM;
	bufferevent_setcb(export->feed, on_question, NULL, NULL, export);
	bufferevent_enable(export->feed, EV_READ);

	export->process = spawn(export, theirs);
	if (export->process < 0)
		return export->process;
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
	pk_closep(&export->helper);
	pk_closep(&export->settings);
	free(export->state_dir);
	free(export);
}
PK_DEFINE_CLEANUP(struct pk_export *, pk_export_stop)

static int write_settings(const cJSON *settings, struct pk_error *error)
{
	__autofree char *text = cJSON_PrintUnformatted(settings);
	__autoclose int fd = memfd_create("export-settings", MFD_CLOEXEC);
	int r = fd < 0 ? -errno : text ? pk_fs_write_all(fd, text, strlen(text)) : -ENOMEM;

	return r < 0 ? pk_fail_errno(error, r, "cannot hand the exporter its settings")
		     : TAKE_FD(fd);
}

int pk_export_check(const cJSON *settings, struct pk_error *error)
{
	const char *argv[] = {PK_HELPER_EXPORT, "--check", "--export-config", PATH_OF(STDIN_FILENO),
			      NULL};
	__autoclose int helper = pk_helper_open(PK_HELPER_EXPORT, error);
	__autoclose int input = write_settings(settings, error);
	__autoclose int output = memfd_create("export-check", MFD_CLOEXEC);
	__autoclose int process = -1;
	char text[sizeof(error->text)] = "";
	siginfo_t how = {};

	if (helper < 0 || input < 0)
		return MIN(helper, input);
	process = pk_helper_spawn(helper, argv, (int[]){input, -1, output}, 3);
	if (process < 0)
		return pk_fail_errno(error, process, "cannot run " PK_HELPER_EXPORT);
	/* This fails if SIGCHLD is ignored, and then only its words tell. */
	waitid(P_PIDFD, (id_t)process, &how, WEXITED);
	if (pread(output, text, sizeof(text) - 1, 0) <= 0 && how.si_status)
		return pk_fail(error, -EINVAL, PK_HELPER_EXPORT " crashed on these settings");
	if (how.si_pid ? !how.si_status : !*text)
		return 0;
	text[strcspn(text, "\n")] = '\0';
	return pk_fail(error, -EINVAL, "%s", pk_text_after(text, "picket: ") ?: text);
}

int pk_export_start(struct event_base *loop, const char *state_dir, const cJSON *settings,
		    pk_export_answer_fn *answer, void *context, struct pk_export **export,
		    struct pk_error *error)
{
	__cleanup(pk_export_stopp) struct pk_export *made = malloc(sizeof(*made));

	if (!made)
		return pk_fail(error, -ENOMEM, "out of memory");
	*made = (struct pk_export){
		.loop = loop,
		.state_dir = strdup(state_dir),
		.helper = pk_helper_open(PK_HELPER_EXPORT, error),
		.settings = write_settings(settings, error),
		.answer = answer,
		.context = context,
		.restart = evtimer_new(loop, on_restart, made),
		.rested = evtimer_new(loop, on_rested, made),
		.delay = DELAY_FIRST,
		.process = -1,
		.socket = -1,
	};
	if (made->helper < 0 || made->settings < 0)
		return MIN(made->helper, made->settings);
	if (!made->state_dir || !made->restart || !made->rested)
		return pk_fail(error, -ENOMEM, "out of memory");
	on_restart(-1, 0, made);
	*export = TAKE_PTR(made);
	return 0;
}
