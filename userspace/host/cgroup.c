#include "host/cgroup.h"

#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/vfs.h>

#include "base/fs.h"
#include "base/text.h"
#include "host/proc.h"

/* A sandbox that may make cgroups can make many, and deep. */
#define WALK_DEPTH_MAX 64
#define WALK_CGROUPS_MAX 4096
#define PID_LIST_MAX (64 << 20)

static bool is_v2(int fd)
{
	struct statfs fs;

	return fstatfs(fd, &fs) == 0 && fs.f_type == CGROUP2_SUPER_MAGIC;
}

int pk_cgroup_open(int dir, const char *path)
{
	__autoclose int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return -errno;
	return is_v2(fd) ? TAKE_FD(fd) : -EMEDIUMTYPE;
}

int pk_cgroup_mount_point(char path[PATH_MAX])
{
	FILE *table = setmntent("/proc/self/mounts", "re");
	struct mntent *mount;
	int r = -ENOENT;

	while (table && r < 0 && (mount = getmntent(table))) {
		__autoclose int fd = -1;

		/* A listed mount may since have been covered. */
		if (pk_streq(mount->mnt_type, "cgroup2"))
			fd = pk_cgroup_open(AT_FDCWD, mount->mnt_dir);
		if (fd >= 0 && pk_text_copy(path, PATH_MAX, mount->mnt_dir))
			r = 0;
	}
	if (table)
		endmntent(table);
	return r;
}

int pk_cgroup_own(char path[PATH_MAX])
{
	__autobuf struct pk_buf text = {};
	const char *own;
	size_t used;
	int r;

	r = pk_cgroup_mount_point(path)
		    ?: pk_fs_read(AT_FDCWD, "/proc/self/cgroup", 1 << 20, &text);
	if (r < 0)
		return r;
	own = pk_proc_field(pk_buf_str(&text), "0::");
	if (!own)
		return -ENOENT;
	used = strlen(path);
	r = snprintf(path + used, PATH_MAX - used, "%.*s", (int)strcspn(own, "\n"), own);
	return (size_t)r < PATH_MAX - used ? 0 : -ENAMETOOLONG;
}

uint64_t pk_cgroup_id(int cgroup)
{
	struct stat info;

	return fstat(cgroup, &info) == 0 ? info.st_ino : 0;
}

int pk_cgroup_path(int cgroup, struct pk_buf *out)
{
	char link[32], path[PATH_MAX], mount[PATH_MAX];
	const char *within;
	ssize_t len;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", cgroup);
	len = readlink(link, path, sizeof(path) - 1);
	if (len < 0)
		return -errno;
	path[len] = '\0';
	within = pk_cgroup_mount_point(mount) == 0 ? pk_text_after(path, mount) : NULL;
	pk_buf_puts(out, within && *within == '/' ? within : path);
	return out->failed ? -ENOMEM : 0;
}

int pk_cgroup_read_key(int cgroup, const char *file, const char *key, uint64_t *value)
{
	char text[4096];
	int r = pk_fs_read_small(cgroup, file, text, sizeof(text));

	if (r < 0)
		return r;
	return pk_proc_number(text, key, value) ? 0 : -ENODATA;
}

int pk_cgroup_read_cpu(int cgroup, int *held, uint64_t *usec)
{
	char text[512];
	ssize_t len;

	if (*held < 0)
		*held = openat(cgroup, "cpu.stat", O_RDONLY | O_CLOEXEC);
	len = *held < 0 ? -1 : pread(*held, text, sizeof(text) - 1, 0);
	if (len < 0)
		return -errno;
	text[len] = '\0';
	return pk_proc_number(text, "usage_usec", usec) ? 0 : -ENODATA;
}

bool pk_cgroup_is_gone(int error)
{
	return error == -ENOENT || error == -ENODEV;
}

bool pk_cgroup_is_populated(int cgroup)
{
	uint64_t populated = 0;
	int r = pk_cgroup_read_key(cgroup, "cgroup.events", "populated", &populated);

	return r == 0 ? populated : !pk_cgroup_is_gone(r);
}

bool pk_cgroup_is_frozen(int cgroup)
{
	char text[4];

	return pk_fs_read_small(cgroup, "cgroup.freeze", text, sizeof(text)) > 0 && *text == '1';
}

struct walk {
	const char *file;
	struct pk_buf *ids;
	struct pk_buf text;
	unsigned int cgroups_left;
};

static int collect(struct walk *walk, int cgroup,
		   unsigned int depth) /* NOLINT(misc-no-recursion) */
{
	__cleanup(closedirp) DIR *listing = NULL;
	struct dirent *entry;
	struct stat info;
	char *end;
	int r;

	/* A threaded cgroup refuses to list processes, since its domain does. */
	pk_buf_reset(&walk->text);
	r = pk_fs_read(cgroup, walk->file, PID_LIST_MAX, &walk->text);
	if (r < 0 && r != -EOPNOTSUPP)
		return pk_cgroup_is_gone(r) ? 0 : r;
	for (const char *line = pk_buf_str(&walk->text); *line; line = end + !!*end) {
		uint32_t id = (uint32_t)strtoul(line, &end, 10);

		if (id)
			pk_buf_append(walk->ids, &id, sizeof(id));
	}

	if (fstat(cgroup, &info) == 0 && info.st_nlink <= 2)
		return 0;
	listing = pk_fs_list(cgroup, ".");
	if (!listing)
		return pk_cgroup_is_gone(-errno) ? 0 : -errno;
	for (r = 0; r == 0 && (entry = pk_fs_next(listing));) {
		__autoclose int child =
			entry->d_type == DT_DIR ? pk_cgroup_open(cgroup, entry->d_name) : -ENOENT;

		if (child < 0)
			r = pk_cgroup_is_gone(child) ? 0 : child;
		else if (depth == WALK_DEPTH_MAX || !walk->cgroups_left--)
			r = -E2BIG;
		else
			r = collect(walk, child, depth + 1);
	}
	return r;
}

static int list(int cgroup, const char *file, struct pk_buf *ids)
{
	struct walk walk = {.file = file, .ids = ids, .cgroups_left = WALK_CGROUPS_MAX};
	int r = collect(&walk, cgroup, 0);

	pk_buf_release(&walk.text);
	return ids->failed ? -ENOMEM : r;
}

int pk_cgroup_processes(int cgroup, struct pk_buf *pids)
{
	return list(cgroup, "cgroup.procs", pids);
}

int pk_cgroup_threads(int cgroup, struct pk_buf *tids)
{
	return list(cgroup, "cgroup.threads", tids);
}

/* Walks no tree: whoever has the cgroup could have made that large. */
bool pk_cgroup_holds(int cgroup, uint32_t pid)
{
	__autobuf struct pk_buf path = {};
	char text[4096] = "\n", line[16];
	const char *own;

	/* Our cgroup namespace may hide the path, but then we are at the top of a container. */
	pk_fs_read_small(cgroup, "cgroup.procs", text + 1, sizeof(text) - 1);
	snprintf(line, sizeof(line), "\n%u\n", pid);
	if (strstr(text, line))
		return true;
	if (pk_proc_read_small(pid, "cgroup", text, sizeof(text)) < 0 ||
	    !(own = pk_proc_field(text, "0::")) || pk_cgroup_path(cgroup, &path) < 0)
		return false;
	while (pk_text_after(own, "/../"))
		own += strlen("/..");
	own = pk_text_after(own, pk_buf_str(&path));
	return own && (*own == '/' || *own == '\n');
}

/* The kernel refuses where the controller is not there, or the cgroup has processes itself. */
void pk_cgroup_count_memory_below(const char *path)
{
	__autoclose int cgroup = pk_cgroup_open(AT_FDCWD, path);

	pk_fs_write_text(cgroup, "cgroup.subtree_control", "+memory");
}

int pk_cgroup_kill(int cgroup)
{
	return pk_fs_write_text(cgroup, "cgroup.kill", "1");
}

/*
 * The kernel holds back notice of an empty cgroup for up to 10 ms, so we look for ourselves. Most
 * are empty at the first look, and an earlier one would take a CPU from the tasks that are dying.
 */
uint64_t pk_cgroup_kill_pause(uint64_t started)
{
	return MIN(MAX((pk_clock_now() - started) / 4, PK_MSEC), 100 * PK_MSEC);
}

bool pk_cgroup_kill_and_wait(int cgroup)
{
	uint64_t started = pk_clock_now();

	while (pk_cgroup_is_populated(cgroup)) {
		if (pk_clock_now() - started > PK_KILL_PATIENCE)
			return false;
		pk_cgroup_kill(cgroup);
		usleep((useconds_t)(pk_cgroup_kill_pause(started) / PK_USEC));
	}
	return true;
}

int pk_cgroup_freeze(int cgroup, bool frozen)
{
	return pk_fs_write_text(cgroup, "cgroup.freeze", frozen ? "1" : "0");
}

bool pk_cgroup_await(const char *path, bool empty)
{
	uint64_t started = pk_clock_now(), value;
	char mount[PATH_MAX] = "";
	__autoclose int top = pk_cgroup_mount_point(mount) ?: pk_cgroup_open(AT_FDCWD, mount);
	__autoclose int cgroup = pk_cgroup_open(top, path + (*path == '/'));

	while (pk_cgroup_read_key(cgroup, "cgroup.events", empty ? "populated" : "frozen",
				  &value) == 0 &&
	       !value != empty) {
		if (pk_clock_now() - started > PK_KILL_PATIENCE)
			return false;
		usleep(1000);
	}
	return true;
}

/* On a file that only the cgroup's owner can open, as anyone could lock the directory. */
int pk_cgroup_lock(int cgroup, int flags)
{
	__autoclose int fd = openat(cgroup, "cgroup.kill", O_WRONLY | O_CLOEXEC);

	return fd < 0 || flock(fd, LOCK_EX | flags) < 0 ? -errno : TAKE_FD(fd);
}

void pk_cgroup_sweep(int cgroup, const char *prefix)
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(cgroup, ".");
	struct dirent *entry;

	while (listing && (entry = pk_fs_next(listing))) {
		__autoclose int child = pk_text_after(entry->d_name, prefix)
						? pk_cgroup_open(cgroup, entry->d_name)
						: -1;
		__autoclose int lock = child < 0 ? -1 : pk_cgroup_lock(child, LOCK_NB);

		if (lock >= 0)
			unlinkat(cgroup, entry->d_name, AT_REMOVEDIR);
	}
}

/* Returns a descriptor of some child, and its name; or -ENOENT. */
static int open_a_child(int cgroup, char name[NAME_MAX + 1])
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(cgroup, ".");
	struct dirent *entry;

	while (listing && (entry = pk_fs_next(listing)))
		if (entry->d_type == DT_DIR && pk_text_copy(name, NAME_MAX + 1, entry->d_name))
			return pk_cgroup_open(cgroup, name);
	return -ENOENT;
}

/* Holds one descriptor at a time, so that no depth is too great. */
int pk_cgroup_remove(int dir, const char *path)
{
	__autoclose int here = pk_cgroup_open(dir, path);
	size_t depth = 0;

	while (here >= 0) {
		char name[NAME_MAX + 1];
		__autoclose int next = open_a_child(here, name);

		if (next >= 0 && unlinkat(here, name, AT_REMOVEDIR) == 0)
			continue;
		if (next >= 0 && pk_cgroup_is_populated(next))
			return -EBUSY;
		if (next >= 0) {
			__autoclose int grandchild = open_a_child(next, name);

			if (grandchild < 0)
				return -EBUSY;
			depth++;
		} else if (depth--) {
			next = pk_cgroup_open(here, "..");
		}
		pk_closep(&here);
		here = TAKE_FD(next);
	}
	return unlinkat(dir, path, AT_REMOVEDIR) < 0 ? -errno : 0;
}
