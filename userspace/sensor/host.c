#include "sensor/host.h"

#include <limits.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/utsname.h>

#include "base/fs.h"
#include "base/text.h"
#include "host/cgroup.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"
#define FLOOR_MAJOR 6
#define FLOOR_MINOR 1
#define INITIAL_PID_NAMESPACE 0xeffffffc

static bool has_capabilities(void)
{
	cap_flag_value_t system = CAP_CLEAR, network = CAP_CLEAR;
	cap_t held = cap_get_proc();

	cap_get_flag(held, CAP_SYS_ADMIN, CAP_EFFECTIVE, &system);
	cap_get_flag(held, CAP_NET_ADMIN, CAP_EFFECTIVE, &network);
	cap_free(held);
	return system && network;
}

static int check_privilege(struct pk_error *finding)
{
	if (geteuid() != 0)
		return pk_fail(finding, -EPERM,
			       "watching a sandbox needs root: run picket with sudo");
	if (!has_capabilities())
		return pk_fail(finding, -EPERM,
			       "picket is root but lacks CAP_SYS_ADMIN or CAP_NET_ADMIN: "
			       "run it on the host with root's capabilities");
	return pk_fail(finding, 0, "root");
}

static int check_kernel(struct pk_error *finding)
{
	unsigned long major, minor;
	struct utsname host;
	char *rest;

	uname(&host);
	major = strtoul(host.release, &rest, 10);
	minor = *rest == '.' ? strtoul(rest + 1, NULL, 10) : 0;
	if (major > FLOOR_MAJOR || (major == FLOOR_MAJOR && minor >= FLOOR_MINOR))
		return pk_fail(finding, 0, "Linux %s", host.release);
	return pk_fail(finding, -EOPNOTSUPP, "this kernel is %s: boot Linux %d.%d or later",
		       host.release, FLOOR_MAJOR, FLOOR_MINOR);
}

static int check_btf(struct pk_error *finding)
{
	struct stat info;

	if (stat(BTF_PATH, &info) == 0 && info.st_size)
		return pk_fail(finding, 0, BTF_PATH);
	return pk_fail(finding, -EOPNOTSUPP,
		       "there is no BTF at " BTF_PATH ": boot a kernel built with "
		       "CONFIG_DEBUG_INFO_BTF=y, as the distributions' are");
}

static int check_cgroups(struct pk_error *finding)
{
	char mount[PATH_MAX];

	if (pk_cgroup_mount_point(mount) == 0)
		return pk_fail(finding, 0, "%s, with v2 at %.200s",
			       pk_streq(mount, "/sys/fs/cgroup") ? "unified" : "hybrid", mount);
	return pk_fail(finding, -EOPNOTSUPP,
		       "cgroup v2 is not mounted: boot with systemd.unified_cgroup_hierarchy=1, "
		       "or mount -t cgroup2 none /sys/fs/cgroup/unified");
}

/* The hooks speak of processes by the host's pids. */
static int check_pids(struct pk_error *finding)
{
	struct stat info;

	if (stat("/proc/self/ns/pid", &info) == 0 && info.st_ino == INITIAL_PID_NAMESPACE)
		return pk_fail(finding, 0, "the host's namespace");
	return pk_fail(finding, -EOPNOTSUPP,
		       "picket needs the host's PID namespace and its /proc: run it on the "
		       "host, or give its container --pid=host");
}

const struct pk_requirement pk_requirements[] = {
	{"privilege", check_privilege}, {"kernel", check_kernel}, {"btf", check_btf},
	{"cgroups", check_cgroups},	{"pids", check_pids},	  {},
};

int pk_host_check(struct pk_error *error)
{
	int r = 0;

	for (const struct pk_requirement *need = pk_requirements; r == 0 && need->name; need++)
		r = need->check(error);
	return r;
}
