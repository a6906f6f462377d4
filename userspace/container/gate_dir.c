#include "container/gate_dir.h"

#include <poll.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/text.h"
#include "container/messages.h"

#define FIFO "fifo"
#define BOOT "boot"
#define RUNTIMES "runtimes"
#define NAME_BYTES 64

int pk_gate_dir_open(const char *state_dir, bool make)
{
	__autoclose int state = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	int dir;

	if (state < 0 || (make && mkdirat(state, PK_GATE_DIR, 0700) < 0 && errno != EEXIST))
		return -errno;
	dir = openat(state, PK_GATE_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return dir < 0 ? -errno : dir;
}

/* -ENXIO: its gate has died. */
static int reach(int dir)
{
	int fifo = openat(dir, FIFO, O_WRONLY | O_NONBLOCK | O_CLOEXEC);

	return fifo < 0 ? -errno : fifo;
}

/* Through a reader of our own, so that there is no SIGPIPE. A gate also looks every second. */
static void wake(int fifo)
{
	__autoclose int both = pk_fs_reopen(fifo, O_RDWR | O_NONBLOCK);

	pk_fs_write_all(both, "", 1);
}

static const char *draft_name(int dir, char name[NAME_BYTES])
{
	snprintf(name, NAME_BYTES, "new-%d", getpid());
	unlinkat(dir, name, 0);
	return name;
}

/* Returns whether this boot was noted already. A gate that a reboot ended left nothing open. */
static bool note_boot(int dir)
{
	char now[NAME_BYTES] = "", noted[NAME_BYTES] = "";

	pk_fs_read_small(AT_FDCWD, "/proc/sys/kernel/random/boot_id", now, sizeof(now));
	if (readlinkat(dir, BOOT, noted, sizeof(noted) - 1) > 0 && pk_streq(now, noted))
		return true;
	unlinkat(dir, BOOT, 0);
	/* In doubt, it is the same boot. */
	return symlinkat(now, dir, BOOT) < 0;
}

int pk_gate_dir_claim(int dir, bool *vacant)
{
	__autoclose int old = reach(dir), fifo = -1;
	char name[NAME_BYTES];

	if (mkfifoat(dir, draft_name(dir, name), 0600) < 0)
		return -errno;
	fifo = openat(dir, name, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	if (fifo < 0 || renameat(dir, name, dir, FIFO) < 0)
		return -errno;
	if (old >= 0)
		wake(old);
	*vacant = note_boot(dir) && old == -ENXIO;
	return TAKE_FD(fifo);
}

enum pk_gate_standing pk_gate_dir_standing(int dir, int fifo)
{
	struct stat named, own;

	if (fstatat(dir, FIFO, &named, 0) < 0)
		return errno == ENOENT ? PK_GATE_ENDED : PK_GATE_IN_FORCE;
	return fstat(fifo, &own) == 0 && own.st_ino != named.st_ino ? PK_GATE_REPLACED
								    : PK_GATE_IN_FORCE;
}

int pk_gate_dir_end(const char *state_dir, struct pk_error *error)
{
	__autoclose int dir = pk_gate_dir_open(state_dir, false);
	__autoclose int fifo = dir < 0 ? dir : reach(dir);

	if (fifo == -ENOENT)
		return 0;
	if (fifo < 0 && fifo != -ENXIO)
		return pk_fail_errno(error, fifo, "cannot reach the start gate");
	if (unlinkat(dir, FIFO, 0) < 0)
		return pk_fail_errno(error, -errno, "cannot end the start gate");
	if (fifo < 0)
		return 0;
	wake(fifo);
	/* POLLERR comes as the last reader goes. Those that are stuck die by their own timers. */
	if (poll(&(struct pollfd){.fd = fifo}, 1, 3 * PK_START_PATIENCE / PK_MSEC) <= 0)
		return pk_fail(error, -ETIMEDOUT,
			       "the start gate has not ended: look for " PK_START_GATE " in 'ps'");
	return 0;
}

int pk_gate_dir_write_runtimes(int dir, const struct pk_buf *lines)
{
	char name[NAME_BYTES];
	__autoclose int file =
		openat(dir, draft_name(dir, name), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	int r = file < 0 ? -errno : pk_fs_write_all(file, lines->data, lines->len);

	if (r == 0 && renameat(dir, name, dir, RUNTIMES) == 0)
		return 0;
	r = r ?: -errno;
	/* No answer is better than an old one. */
	unlinkat(dir, RUNTIMES, 0);
	unlinkat(dir, name, 0);
	return r;
}

int pk_gate_dir_read_runtimes(const char *state_dir, struct pk_buf *lines)
{
	__autoclose int dir = pk_gate_dir_open(state_dir, false);
	__autoclose int fifo = dir < 0 ? dir : reach(dir);

	if (fifo < 0)
		return fifo == -ENOENT || fifo == -ENXIO ? -ESRCH : fifo;
	return pk_fs_read(dir, RUNTIMES, 1 << 20, lines);
}
