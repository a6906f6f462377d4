#include "sensor/host.h"

#include <limits.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/syscall.h>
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

static bool has_capabilities(void)
{
	const uint32_t needed = CAP_TO_MASK(CAP_SYS_ADMIN) | CAP_TO_MASK(CAP_NET_ADMIN);
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};

	return syscall(SYS_capget, &header, sets) == 0 && (sets[0].effective & needed) == needed;
}

int pk_host_check(struct pk_error *error)
{
	char mount[PATH_MAX];
	struct stat info;
	int r;

	if (geteuid() != 0)
		return pk_fail(error, -EPERM,
			       "watching a sandbox needs root: run picket with sudo");
	if (!has_capabilities())
		return pk_fail(error, -EPERM,
			       "picket is root but lacks CAP_SYS_ADMIN or CAP_NET_ADMIN: run it on the host with root's capabilities");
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
