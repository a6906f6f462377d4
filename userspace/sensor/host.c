#include "sensor/host.h"

#include <limits.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/fs.h"
#include "sandbox/cgroup.h"

#define FLOOR_MAJOR 6
#define FLOOR_MINOR 1
#define INITIAL_PID_NAMESPACE 0xeffffffc

static int check_release(struct pk_error *error)
{
	unsigned long major, minor;
	struct utsname host;
	char *rest;

	uname(&host);
	major = strtoul(host.release, &rest, 10);
	minor = *rest == '.' ? strtoul(rest + 1, NULL, 10) : 0;
	if (major > FLOOR_MAJOR || (major == FLOOR_MAJOR && minor >= FLOOR_MINOR))
		return 0;
	return pk_fail(error, -EOPNOTSUPP, "this kernel is %s: boot Linux %d.%d or later",
		       host.release, FLOOR_MAJOR, FLOOR_MINOR);
}

int pk_host_check(struct pk_error *error)
{
	char mount[PATH_MAX];
	struct stat info;
	int r;

	if (geteuid() != 0)
		return pk_fail(error, -EPERM,
			       "watching a sandbox needs root: run picket with sudo");
	r = check_release(error);
	if (r < 0)
		return r;
	if (stat("/sys/kernel/btf/vmlinux", &info) < 0 || !info.st_size)
		return pk_fail(
			error, -EOPNOTSUPP,
			"there is no BTF at /sys/kernel/btf/vmlinux: boot a kernel built with "
			"CONFIG_DEBUG_INFO_BTF=y, as the distributions' are");
	if (pk_cgroup_mount_point(mount) < 0)
		return pk_fail(
			error, -EOPNOTSUPP,
			"cgroup v2 is not mounted: boot with systemd.unified_cgroup_hierarchy=1, "
			"or mount -t cgroup2 none /sys/fs/cgroup/unified");
	/* The hooks speak of processes by the host's pids. */
	if (stat("/proc/self/ns/pid", &info) < 0 || info.st_ino != INITIAL_PID_NAMESPACE)
		return pk_fail(error, -EOPNOTSUPP,
			       "picket needs the host's PID namespace and its /proc: run it on the "
			       "host, or give its container --pid=host");
	return 0;
}
