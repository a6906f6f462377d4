#include "daemon/state.h"

#include <linux/magic.h>
#include <sys/file.h>
#include <sys/vfs.h>

#include "base/fs.h"
#include "base/text.h"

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

int pk_state_dir_make(const char *path, struct pk_error *error)
{
	__autoclose int dir = -1;
	struct stat info;
	int r = pk_fs_make_dirs(path, 0755);

	if (r < 0)
		return pk_fail_errno(error, r, "cannot make the state directory %s", path);
	dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (dir < 0 || fstat(dir, &info) < 0)
		return pk_fail_errno(error, -errno, "cannot open the state directory %s", path);
	if (info.st_uid != 0 || info.st_mode & (S_IWGRP | S_IWOTH))
		return pk_fail(
			error, -EPERM,
			"others than root can write to the state directory %s: chown root and chmod go-w it",
			path);
	return TAKE_FD(dir);
}

int pk_state_dir_open(const char *path, struct pk_state_dir *state, struct pk_error *error)
{
	int r = pk_state_dir_make(path, error);

	if (r < 0)
		return r;
	state->dir = r;
	pk_buf_printf(&state->journal, "%s/journal", path);
	pk_buf_printf(&state->pins, "%s/pins", path);
	if (state->journal.failed || state->pins.failed)
		return pk_fail(error, -ENOMEM, "out of memory");

	/* Not on the directory, which anyone could open and lock. */
	state->lock = openat(state->dir, "lock", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	r = state->lock < 0 ? -errno : take_lock(state->lock);
	if (r == -EWOULDBLOCK)
		return pk_fail(error, -EBUSY, "a daemon is already running on %s: stop it first",
			       path);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot lock the state directory %s", path);
	return 0;
}

int pk_state_dir_await(struct pk_state_dir *state, struct pk_error *error)
{
	if (TEMP_FAILURE_RETRY(flock(state->lock, LOCK_EX)) < 0)
		return pk_fail_errno(error, -errno, "cannot lock the state directory");
	return 0;
}

static int make_pin_dir(const char *path, struct pk_error *error)
{
	bool made = mkdir(path, 0700) == 0;
	int r = made || errno == EEXIST ? 0 : -errno;
	struct statfs fs;

	if (*path == '/' && statfs(path, &fs) == 0 && fs.f_type == BPF_FS_MAGIC)
		return 0;
	if (made)
		rmdir(path);
	return pk_fail_errno(
		error, r ?: -EMEDIUMTYPE,
		"cannot pin in %s, which must be an absolute path within a mounted bpffs", path);
}

int pk_state_dir_place_pins(struct pk_state_dir *state, const char *pin_dir, struct pk_error *error)
{
	char linked[PATH_MAX] = "";
	bool is_link = readlinkat(state->dir, "pins", linked, sizeof(linked) - 1) > 0;
	int r = pin_dir || is_link ? make_pin_dir(pin_dir ?: linked, error) : 0;

	if (r < 0 || !pin_dir || pk_streq(linked, pin_dir))
		return r;
	/* Pins that were left behind would go on enforcing, with nobody to take them over. */
	if (is_link ? rmdir(linked) == 0 || errno == ENOENT : true)
		unlinkat(state->dir, "pins", is_link ? 0 : AT_REMOVEDIR);
	if (symlinkat(pin_dir, state->dir, "pins") < 0)
		return pk_fail_errno(error, -errno,
				     "cannot move %s to %s ('picket detach' removes the old pins)",
				     state->pins.data, pin_dir);
	return 0;
}

void pk_state_dir_close(struct pk_state_dir *state)
{
	pk_closep(&state->lock);
	pk_closep(&state->dir);
	pk_buf_release(&state->journal);
	pk_buf_release(&state->pins);
}
