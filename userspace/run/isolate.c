#include "run/isolate.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include "base/fs.h"

/*
 * Each would look names up for the command, out of the gate's sight. Where the directory holds
 * nothing else of use it is covered whole, so that a restart of the helper does not undo this.
 */
static const char *const helpers[] = {
	"/run/nscd",
	"/var/run/nscd",
	"/run/avahi-daemon",
	"/run/dbus",
	"/run/systemd/resolve/io.systemd.Resolve",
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

int pk_isolate_helpers(struct pk_error *error)
{
	bool unshared = false;

	for (size_t i = 0; i < ARRAY_SIZE(helpers); i++) {
		struct stat info;

		if (stat(helpers[i], &info) < 0)
			continue;
		if (!unshared && (unshare(CLONE_NEWNS) < 0 ||
				  mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0))
			return pk_fail_errno(error, -errno,
					     "cannot make a mount namespace to hide %s in",
					     helpers[i]);
		unshared = true;
		if (cover(helpers[i], S_ISDIR(info.st_mode)) < 0)
			return pk_fail_errno(error, -errno, "cannot hide %s from the command",
					     helpers[i]);
	}
	return 0;
}
