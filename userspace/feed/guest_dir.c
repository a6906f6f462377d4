#include "feed/guest_dir.h"

#include <linux/openat2.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include "base/fs.h"
#include "feed/layout.h"
#include "feed/store.h"
#include "host/proc.h"

#define PROGRAM_MAX (32 << 20)
#define SEALED (MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)

int pk_guest_dir_install(int guest, const char *path, struct pk_error *error)
{
	__autobuf struct pk_buf program = {};
	__autobuf struct pk_buf present = {};
	int r = pk_fs_read(AT_FDCWD, path, PROGRAM_MAX, &program);

	if (r < 0)
		return pk_fail_errno(error, r, "cannot read %s", path);
	if (pk_fs_read(guest, PK_GUEST_PROGRAM, PROGRAM_MAX, &present) == 0 &&
	    present.len == program.len && memcmp(present.data, program.data, program.len) == 0)
		return 0;
	r = pk_feed_store_replace(guest, PK_GUEST_PROGRAM, &program, 0555);
	return r < 0 ? pk_fail_errno(error, r, "cannot copy %s for the sandboxes", path) : 0;
}

static int set_mount(int mount, uint64_t flags, uint64_t propagation)
{
	struct mount_attr attributes = {.attr_set = flags, .propagation = propagation};

	return mount_setattr(mount, "", AT_EMPTY_PATH, &attributes, sizeof(attributes)) < 0 ? -errno
											    : 0;
}

static int clone_mount(int dir)
{
	int fd = open_tree(dir, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);

	return fd < 0 ? -errno : fd;
}

int pk_guest_dir_make_private(struct pk_error *error)
{
	__autoclose int writable = -1;
	__autoclose int shown = -1;
	int r;

	if (mkdir(PK_GUEST_PATH, 0755) < 0 && errno != EEXIST)
		return pk_fail_errno(error, -errno, "cannot make " PK_GUEST_PATH);
	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
		return pk_fail_errno(error, -errno, "cannot make a mount namespace");
	if (mount("picket", PK_GUEST_PATH, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=64M") < 0)
		return pk_fail_errno(error, -errno, "cannot mount on " PK_GUEST_PATH);

	shown = open(PK_GUEST_PATH, O_PATH | O_DIRECTORY | O_CLOEXEC);
	writable = shown < 0 ? -errno : clone_mount(shown);
	r = writable < 0 ? writable : set_mount(shown, SEALED, 0);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot make " PK_GUEST_PATH " read-only");
	return TAKE_FD(writable);
}

static int find_directory(int dir, const char *path)
{
	struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
			       .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
	int fd = (int)syscall(SYS_openat2, dir, path, &how, sizeof(how));

	return fd < 0 ? -errno : fd;
}

void pk_guest_view_close(struct pk_guest_view *view)
{
	pk_closep(&view->mounts);
	pk_closep(&view->dir);
}

int pk_guest_view_open(uint32_t pid, const char *guest, struct pk_guest_view *view)
{
	__autoclose int mounts = pk_proc_open(pid, "ns/mnt", O_RDONLY);
	__autoclose int root = pk_proc_open(pid, "root", O_PATH | O_DIRECTORY);
	__autoclose int dir = root < 0 ? root : find_directory(root, PK_GUEST_PATH);

	if (mounts < 0 || dir < 0 || !pk_fs_is_at(dir, AT_FDCWD, guest) ||
	    pk_fs_is_at(mounts, AT_FDCWD, "/proc/self/ns/mnt") ||
	    pk_fs_is_at(mounts, AT_FDCWD, "/proc/1/ns/mnt"))
		return -ENOENT;
	*view = (struct pk_guest_view){TAKE_FD(mounts), TAKE_FD(dir)};
	return 0;
}

/* A daemon that did not know the container has removed its feed, and left the mount. */
static int clear_dead_mount(int dir)
{
	struct stat info;

	if (fstatat(dir, PK_GUEST_FEED, &info, AT_SYMLINK_NOFOLLOW) < 0)
		return -errno;
	if (info.st_nlink)
		return 0;
	return fchdir(dir) < 0 || umount2(PK_GUEST_FEED, MNT_DETACH | UMOUNT_NOFOLLOW) < 0 ? -errno
											   : 0;
}

int pk_guest_view_mount(const struct pk_guest_view *view, const char *guest, int feed)
{
	__autoclose int ours = open(guest, O_PATH | O_DIRECTORY | O_CLOEXEC);
	__autoclose int mount = clone_mount(feed);
	__autoclose int place = -1;
	int r;

	if (pk_fs_is_at(feed, view->dir, PK_GUEST_FEED))
		return 0;
	r = mount < 0 ? mount : set_mount(mount, SEALED | MOUNT_ATTR_NOEXEC, MS_PRIVATE);
	if (r == 0 && setns(view->mounts, CLONE_NEWNS) < 0)
		r = -errno;
	/* From a shared mount, this feed would spread to the host and to every other container. */
	r = r ?: set_mount(view->dir, 0, MS_PRIVATE) ?: clear_dead_mount(view->dir);
	if (r < 0)
		return r;

	place = find_directory(view->dir, PK_GUEST_FEED);
	if (place < 0)
		return place;
	if (!pk_fs_is_at(place, ours, PK_GUEST_FEED))
		return -EBUSY;
	if (move_mount(mount, "", place, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
		return -errno;
	return 0;
}
