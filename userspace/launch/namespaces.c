#include "launch/namespaces.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "api/request.h"
#include "base/fs.h"
#include "base/title.h"
#include "feed/layout.h"
#include "host/proc.h"
#include "run/isolate.h"
#include "run/user.h"

#define INIT "init"
#define INIT_UID 65532
#define INERT (MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)

/* Its pid cannot have passed on if it is still in the cgroup after its directory was opened. */
int pk_namespaces_find(int home)
{
	__autoclose int process = -1;
	char before[32], after[32];

	if (pk_fs_read_small(home, INIT "/cgroup.procs", before, sizeof(before)) <= 0)
		return -ESRCH;
	process = pk_proc_open((uint32_t)strtoul(before, NULL, 10), "", O_RDONLY | O_DIRECTORY);
	if (process < 0 ||
	    pk_fs_read_small(home, INIT "/cgroup.procs", after, sizeof(after)) <= 0 ||
	    strcmp(before, after) != 0)
		return -ESRCH;
	return TAKE_FD(process);
}

/* It ends with that process's root as the working directory. */
static int join(int process)
{
	static const char *const kinds[] = {"ns/net", "ns/uts", "ns/ipc", "ns/mnt"};
	__autoclose int root = openat(process, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);

	for (size_t i = 0; root >= 0 && i < ARRAY_SIZE(kinds); i++) {
		__autoclose int namespace = openat(process, kinds[i], O_RDONLY | O_CLOEXEC);

		if (namespace < 0 || setns(namespace, 0) < 0)
			return -errno;
	}
	return root < 0 || fchdir(root) < 0 ? -errno : 0;
}

int pk_namespaces_enter(int process)
{
	return join(process) ?: chroot(".") < 0 ? -errno : 0;
}

static int attach(int tree, int dir, const char *path)
{
	unsigned int flags = MOVE_MOUNT_F_EMPTY_PATH | (*path ? 0 : MOVE_MOUNT_T_EMPTY_PATH);

	return tree < 0 ? tree : move_mount(tree, "", dir, path, flags) < 0 ? -errno : 0;
}

/* Private, or what is mounted on it would show where it came from. */
static int copy_of(const char *directory, const char *name)
{
	struct mount_attr inert = {.attr_set = INERT, .propagation = MS_PRIVATE};
	__autoclose int dir = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	__autoclose int tree =
		dir < 0 ? -1 : open_tree(dir, name, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

	if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &inert, sizeof(inert)) < 0)
		return -errno;
	return TAKE_FD(tree);
}

static int make_closed_directory(void)
{
	__autoclose int context = fsopen("tmpfs", FSOPEN_CLOEXEC);
	int tree = -1;

	if (context >= 0 && fsconfig(context, FSCONFIG_SET_STRING, "mode", "0", 0) == 0 &&
	    fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
		tree = fsmount(context, FSMOUNT_CLOEXEC, INERT);
	return tree < 0 ? -errno : tree;
}

/* A device on a mount that allows none cannot be opened, not even by root. */
int pk_namespaces_cover(int target)
{
	__autoclose int cover = -1;
	struct stat info;

	if (fstat(target, &info) < 0)
		return -errno;
	if (S_ISDIR(info.st_mode) ? info.st_mode == S_IFDIR && !info.st_uid : S_ISCHR(info.st_mode))
		return 0;
	cover = S_ISDIR(info.st_mode) ? make_closed_directory() : copy_of("/dev", "null");
	return attach(cover, target, "");
}

/* A user may own cgroups, and through those could kill or freeze its processes outside. */
static int seal_cgroups(void)
{
	struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
	int r = mount_setattr(AT_FDCWD, "/sys/fs/cgroup", AT_RECURSIVE, &read_only,
			      sizeof(read_only));

	return r < 0 && errno != ENOENT && errno != EINVAL ? -errno : 0;
}

static int cover_api(const char *state_dir)
{
	__autobuf struct pk_buf path = {};
	__autoclose int api = -1;

	pk_buf_printf(&path, "%s/" PK_API_DIR, state_dir);
	api = open(pk_buf_str(&path), O_PATH | O_DIRECTORY | O_CLOEXEC);
	return api < 0 ? 0 : pk_namespaces_cover(api);
}

static int arrange(int model, const char *state_dir, const char *feed, struct pk_error *error)
{
	__autoclose int guest = copy_of(state_dir, PK_GUEST_DIR);
	__autoclose int own_feed = copy_of(state_dir, feed);
	__autoclose int our_users = open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC);
	int r = join(model);

	/* There it could have arranged these mounts. It cannot come back, so ask after joining. */
	if (r == 0 && !pk_fs_is_at(our_users, model, "ns/user"))
		return pk_fail(error, -EPERM,
			       "permission denied: a sandbox's first call cannot come from another "
			       "user namespace");
	if (r < 0 || unshare(CLONE_NEWNS) < 0 ||
	    mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 || chroot(".") < 0)
		return pk_fail_errno(error, r ?: -errno,
				     "cannot make the sandbox's mount namespace");
	if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
		return pk_fail_errno(error, -errno, "cannot mount the sandbox's /proc");
	r = seal_cgroups() ?: cover_api(state_dir);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot keep the sandbox from cgroups and the API");

	mkdir(PK_GUEST_PATH, 0755);
	r = attach(guest, AT_FDCWD, PK_GUEST_PATH)
		    ?: attach(own_feed, AT_FDCWD, PK_GUEST_PATH "/" PK_GUEST_FEED);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot mount the sandbox's feed in " PK_GUEST_PATH);
	return pk_isolate_helpers(error);
}

/* It enters its cgroup last, so that whoever finds it there finds all of this done. */
static _Noreturn void be_init(int home, int model, const char *state_dir, const char *feed,
			      int result)
{
	struct pk_error error = {};
	int r;

	umask(022);
	r = arrange(model, state_dir, feed, &error);
	mkdirat(home, INIT, 0755);
	if (r == 0 && (r = pk_fs_write_text(home, INIT "/cgroup.procs", "0")) < 0)
		pk_fail_errno(&error, r, "cannot give the sandbox's init its cgroup");
	if (r < 0)
		_exit(pk_fs_write_all(result, &error, sizeof(error)) < 0);

	/* Orphans then reap themselves. */
	signal(SIGCHLD, SIG_IGN);
	prctl(PR_SET_NAME, "pk-init");
	pk_title_set("pk-init");
	pk_user_become(&(struct pk_user){.uid = INIT_UID, .gid = INIT_UID});
	close_range(0, ~0U, 0);
	for (;;)
		pause();
}

int pk_namespaces_make(int home, int model, const char *state_dir, const char *feed,
		       struct pk_error *error)
{
	struct clone_args args = {.flags = CLONE_NEWPID, .exit_signal = SIGCHLD};
	__autoclose int result = -1;
	int ends[2];
	long pid;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return pk_fail(error, -EIO, "cannot make a pipe: %s", strerror(errno));
	result = ends[0];
	pid = syscall(SYS_clone3, &args, sizeof(args));
	if (pid == 0)
		be_init(home, model, state_dir, feed, ends[1]);
	pk_closep(&ends[1]);
	if (pid < 0)
		return pk_fail(error, -EIO, "cannot make a PID namespace: %s", strerror(errno));
	if (read(result, error, sizeof(*error)) > 0)
		return -EIO;
	pid = pk_namespaces_find(home);
	return pid < 0 ? pk_fail(error, -EIO, "the sandbox's init has died") : (int)pid;
}
