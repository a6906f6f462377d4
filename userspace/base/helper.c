#include "base/helper.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

int pk_helper_find(const char *name, char path[PATH_MAX], struct pk_error *error)
{
	static const char *const places[] = {"", "../libexec/picket/"};
	char self[PATH_MAX] = "";
	const char *dir;

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		return pk_fail_errno(error, -errno, "cannot look for %s", name);
	dir = dirname(self);
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		snprintf(path, PATH_MAX, "%s/%s%s", dir, places[i], name);
		if (access(path, X_OK) == 0)
			return 0;
		if (errno != ENOENT)
			return pk_fail_errno(error, -errno, "cannot run %s", path);
	}
	return pk_fail(error, -ENOENT,
		       "the program %s is neither in %s nor in %s/%s: install picket again", name,
		       dir, dir, places[1]);
}

int pk_helper_open(const char *name, struct pk_error *error)
{
	char path[PATH_MAX];
	int r = pk_helper_find(name, path, error);

	if (r < 0)
		return r;
	r = open(path, O_PATH | O_CLOEXEC);
	return r < 0 ? pk_fail_errno(error, -errno, "cannot open %s", path) : r;
}

/* By way of numbers above them all, since one descriptor may sit in the place of another. */
static int arrange(posix_spawn_file_actions_t *files, int helper, const int fds[], int count)
{
	int spare = MAX(helper, count) + 1;
	int r = 0;

	for (int i = 0; i < count; i++)
		spare = MAX(spare, fds[i] + 1);
	for (int i = 0; r == 0 && i <= count; i++) {
		int fd = i < count ? fds[i] : helper;

		r = fd < 0 ? posix_spawn_file_actions_addopen(files, spare + i, "/dev/null", O_RDWR,
							      0)
			   : posix_spawn_file_actions_adddup2(files, fd, spare + i);
	}
	for (int i = 0; r == 0 && i <= count; i++)
		r = posix_spawn_file_actions_adddup2(files, spare + i, i);
	return r ?: posix_spawn_file_actions_addclosefrom_np(files, count + 1);
}

int pk_helper_spawn(int helper, const char *const argv[], const int fds[], int count)
{
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t none;
	char path[32];
	pid_t pid;
	int r;

	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&files);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", count);

	r = arrange(&files, helper, fds, count);
	r = r ?: posix_spawn(&pid, path, &files, &attributes, (char *const *)argv, environ);
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attributes);
	if (r)
		return -r;

	r = pidfd_open(pid, 0);
	if (r < 0) {
		r = -errno;
		kill(pid, SIGKILL);
		waitpid(pid, NULL, 0);
	}
	return r;
}
