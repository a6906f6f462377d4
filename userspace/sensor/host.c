#include "sensor/host.h"

#include <dirent.h>
#include <limits.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/utsname.h>

#include "base/fs.h"
#include "base/text.h"
#include "host/cgroup.h"
#include "sensor/kernel.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"
#define NEWER_KERNEL "boot Linux 6.1 or later, or one with that backported"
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

/* Vendors backport, so the version says nothing. */
static int check_kernel(struct pk_error *finding)
{
	const char *missing = pk_kernel_missing_helper();
	struct utsname host;

	uname(&host);
	if (missing)
		return pk_fail(finding, -EOPNOTSUPP, "this kernel, %s, lacks %s(): " NEWER_KERNEL,
			       host.release, missing);
	return pk_fail(finding, 0, "Linux %s", host.release);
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

/* The root has no such file, so this asks the first cgroup below it, if there is one. */
static bool lacks_cgroup_kill(const char *mount)
{
	DIR *root = opendir(mount);
	__autoclose int child = -1;

	for (const struct dirent *entry; root && child < 0 && (entry = readdir(root));)
		if (entry->d_type == DT_DIR && *entry->d_name != '.')
			child = openat(dirfd(root), entry->d_name, O_PATH | O_CLOEXEC);
	if (root)
		closedir(root);
	/* One that is being removed loses cgroup.procs first. */
	return faccessat(child, "cgroup.kill", F_OK, 0) < 0 && errno == ENOENT &&
	       faccessat(child, "cgroup.procs", F_OK, 0) == 0;
}

static int check_cgroups(struct pk_error *finding)
{
	char mount[PATH_MAX];
	int r = pk_cgroup_mount_point(mount);

	if (r == 0 && lacks_cgroup_kill(mount))
		return pk_fail(finding, -EOPNOTSUPP,
			       "this kernel lacks cgroup.kill: " NEWER_KERNEL);
	if (r == 0)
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
