#include "daemon/api_helper.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "api/socket.h"
#include "base/helper.h"
#include "base/json.h"

#define RESTART_DELAY PK_SEC

struct pk_api_helper {
	struct pk_daemon *daemon;
	char group[16];
	int program;
	int socket;
	int lifeline[2];
	int process;
	struct event *next; /* its death, or else the time to start it again */
};

static void on_next(evutil_socket_t fd, short what, void *context);

/* Neither it nor a call keeps a pipe of ours open after we have gone. */
static int spawn(struct pk_api_helper *helper)
{
	const char *argv[] = {PK_API_HELPER,
			      "--supervised",
			      "--state-dir",
			      helper->daemon->config->state_dir,
			      *helper->group ? "--group" : NULL,
			      helper->group,
			      NULL};
	const int fds[] = {-1, -1, -1, [PK_API_LISTENER_FD] = helper->socket,
			   [PK_API_LIFELINE_FD] = helper->lifeline[0]};

	helper->process = pk_helper_spawn(helper->program, argv, fds, ARRAY_SIZE(fds));
	return MIN(helper->process, 0);
}

static int await_next(struct pk_api_helper *helper)
{
	event_freep(&helper->next);
	helper->next = event_new(helper->daemon->env->loop, MAX(helper->process, -1),
				 helper->process < 0 ? 0 : EV_READ, on_next, helper);
	if (!helper->next)
		return -ENOMEM;
	return helper->process < 0 ? pk_loop_after(helper->next, RESTART_DELAY)
				   : event_add(helper->next, NULL);
}

static void on_next(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_api_helper *helper = context;
	siginfo_t how = {};

	if (helper->process >= 0) {
		waitid(P_PIDFD, (id_t)helper->process, &how, WEXITED | WNOHANG);
		pk_log(PK_API_HELPER " ended with %s %d; starting it again",
		       how.si_code == CLD_EXITED ? "status" : "signal", how.si_status);
		pk_closep(&helper->process);
	} else if (spawn(helper) < 0) {
		pk_log("cannot start " PK_API_HELPER ": %s", strerror(-helper->process));
	}
	await_next(helper);
}

/* A daemon that has sandboxes of its own to watch does not stop for want of the API. */
static bool is_wanted(const struct pk_daemon_config *config)
{
	return config->group || !(config->watches.count || config->containers.enabled);
}

int pk_api_helper_start(struct pk_daemon *daemon, struct pk_error *error)
{
	struct pk_api_helper *helper = daemon->api = malloc(sizeof(*helper));
	gid_t group;
	int r;

	if (!helper)
		return pk_fail(error, -ENOMEM, "out of memory");
	*helper = (struct pk_api_helper){daemon, "", -1, -1, {-1, -1}, -1, NULL};
	r = pk_api_find_group(daemon->config->group, &group, error);
	if (r < 0)
		return r;
	if (group != PK_NO_GROUP)
		snprintf(helper->group, sizeof(helper->group), "%u", group);
	helper->program = pk_helper_open(PK_API_HELPER, error);
	if (helper->program < 0 && !is_wanted(daemon->config)) {
		pk_log("warning: there is no API, and so no 'picket create': %s", error->text);
		return 0;
	}
	if (helper->program >= 0)
		helper->socket = pk_api_listen(daemon->state.dir, error);
	if (helper->socket < 0)
		return MIN(helper->program, helper->socket);
	r = pipe2(helper->lifeline, O_CLOEXEC) < 0 ? -errno : spawn(helper) ?: await_next(helper);
	return r < 0 ? pk_fail_errno(error, r, "cannot start " PK_API_HELPER) : 0;
}

void pk_api_helper_stop(struct pk_api_helper *helper)
{
	if (!helper)
		return;
	event_freep(&helper->next);
	if (helper->socket >= 0)
		unlinkat(helper->daemon->state.dir, PK_API_SOCKET_FILE, 0);
	pk_closep(&helper->program);
	pk_closep(&helper->socket);
	pk_closep(&helper->lifeline[0]);
	pk_closep(&helper->lifeline[1]);
	pk_closep(&helper->process);
	free(helper);
}

int pk_request_admit(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
		     struct pk_error *error)
{
	__autoclose int process = pidfd_open((pid_t)pk_get_count(request, "pid"), 0);
	__autoclose int connection = pidfd_getfd(process, (int)pk_get_count(request, "fd"), 0);

	if (connection < 0)
		return pk_fail(error, -EIO, "cannot tell who is asking: %s", strerror(errno));
	if (pk_slots_is_from_sandbox(daemon->env->sensor, connection, true))
		return pk_fail(error, -EPERM,
			       "permission denied: a process in a sandbox may not use the daemon");
	pk_json_bool(result, NULL, true);
	return 0;
}
