#include "daemon/state.h"

#include <sys/file.h>

#include "base/fs.h"

/* A daemon that was killed a moment ago may not have let go yet. */
static int take_lock(int fd)
{
	for (int tries = 0; flock(fd, LOCK_EX | LOCK_NB) < 0; tries++) {
		if (errno != EWOULDBLOCK || tries == 100)
			return -errno;
		usleep(10000);
	}
	return 0;
}

int pk_state_dir_open(const char *path, struct pk_state_dir *state, struct pk_error *error)
{
	struct stat info;
	int r = pk_fs_make_dirs(path, 0755);

	if (r < 0)
		return pk_fail_errno(error, r, "cannot make the state directory %s", path);
	state->dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (state->dir < 0 || fstat(state->dir, &info) < 0)
		return pk_fail_errno(error, -errno, "cannot open the state directory %s", path);
	if (info.st_uid != 0 || info.st_mode & (S_IWGRP | S_IWOTH))
		return pk_fail(
			error, -EPERM,
			"others than root can write to the state directory %s: chown root and chmod go-w it",
			path);

	/* Not on the directory, which anyone could open and lock. */
	state->lock = openat(state->dir, "lock", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	r = state->lock < 0 ? -errno : take_lock(state->lock);
	if (r == -EWOULDBLOCK)
		return pk_fail(error, -EBUSY, "a daemon is already running on %s: stop it first",
			       path);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot lock the state directory %s", path);

	pk_buf_printf(&state->journal, "%s/journal", path);
	pk_buf_printf(&state->pins, "%s/pins", path);
	return state->journal.failed || state->pins.failed
		       ? pk_fail(error, -ENOMEM, "out of memory")
		       : 0;
}

void pk_state_dir_close(struct pk_state_dir *state)
{
	pk_closep(&state->lock);
	pk_closep(&state->dir);
	pk_buf_release(&state->journal);
	pk_buf_release(&state->pins);
}
