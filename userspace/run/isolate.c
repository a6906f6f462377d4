#include "run/isolate.h"

#include <glob.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/fs.h"
#include "bpf/arch/abi.h"

/*
 * Each would look names up or start programs for the command, out of the hooks' sight. Where the
 * directory holds nothing else of use it is covered whole, so that a restart does not undo this.
 */
static const char *const helpers[] = {
	"/run/nscd",
	"/var/run/nscd",
	"/run/avahi-daemon",
	"/run/dbus",
	"/run/systemd/resolve/io.systemd.Resolve*",
	"/run/systemd/private",
	"/run/systemd/io.systemd.*",
	"/run/systemd/machine",
	"/run/user/*/bus",
	"/run/user/*/systemd",
};

void pk_isolate_sockets(uint64_t stdio_inodes[3])
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(AT_FDCWD, "/proc/self/fd");
	struct dirent *entry;

	while (listing && (entry = pk_fs_next(listing))) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		socklen_t size = sizeof(int);
		struct stat info;
		int family;

		if (getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &size) < 0 ||
		    family == AF_UNIX || family == AF_NETLINK)
			continue;
		if (fd > STDERR_FILENO)
			close(fd);
		else if (fstat(fd, &info) == 0)
			stdio_inodes[fd] = info.st_ino;
	}
}

static int cover(const char *path, bool directory)
{
	if (directory)
		return mount("picket", path, "tmpfs", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC,
			     "mode=0755");
	return mount("/dev/null", path, NULL, MS_BIND, NULL);
}

/* A session bus can be anywhere, and the environment says where. */
static void find_session_bus(glob_t *found)
{
	const char *path = strstr(getenv("DBUS_SESSION_BUS_ADDRESS") ?: "", "path=");
	__autofree char *socket = path ? strndup(path + 5, strcspn(path + 5, ",;")) : NULL;
	struct stat info;

	if (socket && stat(socket, &info) == 0 && S_ISSOCK(info.st_mode))
		glob(socket, GLOB_APPEND, NULL, found);
	unsetenv("DBUS_SESSION_BUS_ADDRESS");
}

int pk_isolate_helpers(struct pk_error *error)
{
	__cleanup(globfree) glob_t found = {};
	bool unshared = false;

	for (size_t i = 0; i < ARRAY_SIZE(helpers); i++)
		if (glob(helpers[i], i ? GLOB_APPEND : 0, NULL, &found) == GLOB_NOSPACE)
			return pk_fail(error, -ENOMEM, "out of memory");
	find_session_bus(&found);

	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *path = found.gl_pathv[i];
		struct stat info;

		if (stat(path, &info) < 0)
			continue;
		if (!unshared && (unshare(CLONE_NEWNS) < 0 ||
				  mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0))
			return pk_fail_errno(error, -errno,
					     "cannot make a mount namespace to hide %s in", path);
		unshared = true;
		if (cover(path, S_ISDIR(info.st_mode)) < 0)
			return pk_fail_errno(error, -errno, "cannot hide %s from the command",
					     path);
	}
	return 0;
}

static bool has_terminal(void)
{
	__autoclose int fd = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	return fd >= 0 || isatty(STDIN_FILENO) || isatty(STDOUT_FILENO) || isatty(STDERR_FILENO);
}

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define IF_EQUAL(value, skip, else_skip) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, skip, else_skip)

int pk_isolate_terminal(void)
{
	/* Like the kernel, this looks at only the low half of the request. */
	struct sock_filter filter[] = {
		LOAD(arch),
		IF_EQUAL(PK_AUDIT_ARCH_32, 0, 2),
		LOAD(nr),
		IF_EQUAL(PK_IOCTL_32, 3, 7),
		LOAD(nr),
		IF_EQUAL(SYS_ioctl, 1, 0),
		IF_EQUAL(PK_IOCTL_ALIAS, 0, 4),
		LOAD(args[1]),
		IF_EQUAL(TIOCSTI, 1, 0),
		IF_EQUAL(TIOCLINUX, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = {ARRAY_SIZE(filter), filter};

	if (has_terminal() && syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
				      SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program) < 0)
		return -errno;
	return 0;
}
