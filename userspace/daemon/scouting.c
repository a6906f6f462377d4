#include "daemon/scouting.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "api/control.h"
#include "base/fs.h"
#include "container/deadline.h"
#include "container/scout.h"

#define HOLD_WAIT_MS 1000
#define RESPAWN_PAUSE PK_SEC
/* One container whose files hang must not keep the daemon from saying that it is up. */
#define SWEEP_PATIENCE (20 * PK_SEC)

struct pk_scouting {
	const struct pk_daemon_config *config;
	int socket;
	uint64_t spawned_at;
	struct pk_buf children; /* pids that are yet to be reaped */

	struct event *news;
	struct event *respawn;
	struct event *impatience;
	void (*on_swept)(void *context);
	void *context;
};

static void reap(struct pk_scouting *scouting)
{
	pid_t *pids = (pid_t *)scouting->children.data;
	size_t kept = 0;

	for (size_t i = 0; i < scouting->children.len / sizeof(*pids); i++)
		if (waitpid(pids[i], NULL, WNOHANG) == 0)
			pids[kept++] = pids[i];
	pk_buf_truncate(&scouting->children, kept * sizeof(*pids));
}

static int spawn(struct pk_scouting *scouting, int socket)
{
	const struct pk_daemon_config *config = scouting->config;
	const char *argv[] = {
		"picket", "scout", "--state-dir", config->state_dir, config->containers.json, NULL};
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	pid_t pid;
	int r;

	/* In a session of its own, a terminal's ^Z does not reach it. */
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	posix_spawn_file_actions_init(&files);
	r = posix_spawn_file_actions_adddup2(&files, socket, STDIN_FILENO);
	r = r ?: posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	r = r ?: posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
	r = r ?: posix_spawn(&pid, "/proc/self/exe", &files, &attributes, (char **)argv, environ);
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attributes);
	if (r == 0)
		pk_buf_append(&scouting->children, &pid, sizeof(pid));
	return -r;
}

/* The old scout, if there is one, ends as its socket closes. */
static int replace(struct pk_scouting *scouting, int wait_ms)
{
	int pair[2];
	int r;

	scouting->spawned_at = pk_clock_now();
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
		return -errno;
	r = spawn(scouting, pair[1]);
	close(pair[1]);
	if (r < 0) {
		close(pair[0]);
		return r;
	}
	poll(&(struct pollfd){.fd = pair[0], .events = POLLIN}, 1, wait_ms);
	if (scouting->news)
		event_free(TAKE_PTR(scouting->news));
	pk_closep(&scouting->socket);
	scouting->socket = pair[0];
	return 0;
}

static void announce(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_scouting *scouting = context;

	if (scouting->on_swept)
		TAKE_PTR(scouting->on_swept)(scouting->context);
}

static void on_news(evutil_socket_t fd, short what, void *context)
{
	struct pk_scouting *scouting = context;
	uint64_t age = pk_clock_now() - scouting->spawned_at;
	char news = 0;

	reap(scouting);
	if (read(fd, &news, 1) == 1) {
		if (news == PK_SCOUT_SWEPT)
			announce(fd, what, scouting);
		return;
	}
	pk_log("the process that finds containers has ended; starting another");
	event_del(scouting->news);
	pk_loop_after(scouting->respawn, RESPAWN_PAUSE - MIN(age, RESPAWN_PAUSE));
}

static int listen_to_scout(struct pk_scouting *scouting)
{
	scouting->news = event_new(event_get_base(scouting->respawn), scouting->socket,
				   EV_READ | EV_PERSIST, on_news, scouting);
	return scouting->news && event_add(scouting->news, NULL) == 0 ? 0 : -ENOMEM;
}

static void renew(struct pk_scouting *scouting, int wait_ms)
{
	int r = replace(scouting, wait_ms) ?: listen_to_scout(scouting);

	event_del(scouting->respawn);
	if (r == 0)
		return;
	pk_log("cannot start the process that finds containers: %s", strerror(-r));
	pk_loop_after(scouting->respawn, RESPAWN_PAUSE);
}

static void on_respawn(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *scouting)
{
	renew(scouting, 0);
}

void pk_scouting_renew(struct pk_scouting *scouting)
{
	renew(scouting, HOLD_WAIT_MS);
}

int pk_scouting_start(const struct pk_daemon_config *config, struct pk_scouting **result,
		      struct pk_error *error)
{
	struct pk_scouting *scouting = malloc(sizeof(*scouting));
	int r;

	if (!scouting)
		return pk_fail(error, -ENOMEM, "out of memory");
	*scouting = (struct pk_scouting){.config = config, .socket = -1};
	/* There is no loop to hold up yet, and a hand-over counts on this one. */
	r = replace(scouting, PK_SCOUT_PATIENCE / PK_MSEC);
	if (r < 0) {
		pk_scouting_stop(scouting);
		return pk_fail_errno(error, r, "cannot start the process that finds containers");
	}
	*result = scouting;
	return 0;
}

int pk_scouting_join(struct pk_scouting *scouting, struct event_base *loop,
		     void (*on_swept)(void *context), void *context)
{
	scouting->on_swept = on_swept;
	scouting->context = context;
	scouting->respawn = evtimer_new(loop, on_respawn, scouting);
	scouting->impatience = evtimer_new(loop, announce, scouting);
	if (!scouting->respawn || !scouting->impatience)
		return -ENOMEM;
	return pk_loop_after(scouting->impatience, SWEEP_PATIENCE) ?: listen_to_scout(scouting);
}

void pk_scouting_stop(struct pk_scouting *scouting)
{
	if (!scouting)
		return;
	event_freep(&scouting->news);
	event_freep(&scouting->respawn);
	event_freep(&scouting->impatience);
	pk_closep(&scouting->socket);
	pk_buf_release(&scouting->children);
	free(scouting);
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

int pk_scouting_cover(const struct pk_daemon_config *config, const char *command,
		      struct pk_error *error)
{
	struct pk_scouting *scouting = NULL;
	int r = 0;

	if (config->containers.enabled && daemon_is_up(config->state_dir))
		r = pk_scouting_start(config, &scouting, error);
	if (r == 0)
		r = run_shell(command, error);
	pk_scouting_stop(scouting);
	return r;
}
