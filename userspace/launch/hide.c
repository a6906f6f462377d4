#include "launch/hide.h"

#include <grp.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/wait.h>

#include "base/fs.h"
#include "base/json.h"
#include "host/cgroup.h"
#include "launch/namespaces.h"

/* What the user cannot find, its calls cannot either. */
static int cover_as(const struct pk_user *user, const char *path)
{
	__autoclose int target = -1;

	setfsuid(user->uid);
	target = open(path, O_PATH | O_CLOEXEC);
	setfsuid(0);
	return target < 0 ? 0 : pk_namespaces_cover(target);
}

static _Noreturn void cover_all(const struct pk_user *user, int init, const cJSON *paths)
{
	int r = setgroups(user->group_count, user->groups) < 0 ? -errno : pk_namespaces_enter(init);
	const cJSON *path;

	setfsgid(user->gid);
	cJSON_ArrayForEach(path, paths)
		r = r ?: cover_as(user, pk_get_text(path, ""));
	_exit(-r);
}

int pk_hide_in(const struct pk_session *session, int init, const cJSON *paths,
	       struct pk_error *error)
{
	int status = 0;
	pid_t pid;

	if (!cJSON_GetArraySize(paths))
		return 0;
	pid = fork();
	if (pid == 0)
		cover_all(&session->peer.user, init, paths);
	if (pid > 0 && waitpid(pid, &status, 0) == pid && !status)
		return 0;
	return pk_fail(error, -EIO, "cannot hide the harness's files from the sandbox: %s",
		       strerror(pid < 0 ? errno : WEXITSTATUS(status) ?: EINTR));
}

static cJSON *requested_paths(const struct pk_session *session)
{
	const struct pk_strings *hide = &session->request.hide;

	return hide->count ? cJSON_CreateStringArray(hide->items, (int)hide->count)
			   : cJSON_CreateArray();
}

int pk_hide_all_in(struct pk_session *session, int init, struct pk_error *error)
{
	__cleanup(cJSON_Deletep) cJSON *paths = NULL;

	return pk_session_ask_json(session, "hidden", NULL, &paths, error)
		       ?: pk_hide_in(session, init, paths, error);
}

/* With the lock, one whose init is being made either has it, or is yet to ask what is hidden. */
static int hide_at(const struct pk_session *session, const char *path, const cJSON *paths,
		   struct pk_error *error)
{
	__autoclose int home = pk_cgroup_open(AT_FDCWD, path);
	__autoclose int lock = pk_cgroup_lock(home, 0);
	__autoclose int init = pk_namespaces_find(home);
	__autoclose int still = -1;
	int r = lock < 0 || init < 0 ? 0 : pk_hide_in(session, init, paths, error);

	/* It may have been removed meanwhile. */
	if (r < 0)
		still = pk_namespaces_find(home);
	return still < 0 ? 0 : r;
}

int pk_hide_everywhere(struct pk_session *session, struct pk_error *error)
{
	__cleanup(cJSON_Deletep) cJSON *paths = requested_paths(session);
	const cJSON *path, *home;
	int r = paths ? 0 : pk_fail(error, -ENOMEM, "out of memory");

	/* One at a time, as a request to the daemon is short. */
	cJSON_ArrayForEach(path, paths) {
		__cleanup(cJSON_Deletep) cJSON *homes = NULL;
		__autobuf struct pk_buf members = {};

		pk_json_string(&members, "path", pk_get_text(path, ""));
		r = r ?: pk_session_ask_json(session, "hide", pk_buf_str(&members), &homes, error);
		if (path->next)
			continue;
		cJSON_ArrayForEach(home, homes)
			r = r ?: hide_at(session, pk_get_text(home, ""), paths, error);
	}
	return r;
}
