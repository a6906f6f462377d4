#include "container/shim.h"

#include <grp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/capability.h>

#include "base/fs.h"
#include "base/text.h"
#include "host/cgroup.h"
#include "host/proc.h"

#define SHIM "containerd-shim"
#define STORAGE "/run/containers/storage/overlay-containers"

/* The argument after `flag`, or NULL. */
static const char *argument(const struct pk_buf *line, const char *flag)
{
	for (size_t at = 0; at < line->len; at += strlen(line->data + at) + 1)
		if (pk_streq(line->data + at, flag) && at + strlen(flag) + 1 < line->len)
			return line->data + at + strlen(flag) + 1;
	return NULL;
}

static bool find_bundle(struct pk_shim *shim, const struct pk_buf *line, const char *id)
{
	const char *given = argument(line, "-b");
	const char *own = given ? strstr(given, id) : NULL;
	__autobuf struct pk_buf path = {};
	char cwd[PATH_MAX];

	if (pk_text_after(shim->program, SHIM)) {
		/* The containers of a pod share a shim, which stands in the first one's bundle. */
		pk_proc_read_link(shim->pid, "cwd", cwd, sizeof(cwd));
		pk_buf_printf(&path, "%.*s%s", (int)(pk_text_basename(cwd) - cwd), cwd, id);
	} else if (own) {
		/* That of an exec is further down. */
		pk_buf_printf(&path, "%.*s%s/userdata", (int)(own - given), given, id);
	} else if (pk_streq(shim->program, "conmonrs")) {
		pk_buf_printf(&path, STORAGE "/%s/userdata", id);
	}
	return path.len && pk_text_copy(shim->bundle, sizeof(shim->bundle), path.data);
}

static int consider(uint32_t pid, const char *id, struct pk_shim *shim)
{
	__autoclose int fd = pk_proc_open(pid, "cmdline", O_RDONLY);
	__autobuf struct pk_buf line = {};
	char status[1024];
	uint64_t uid;

	if (fd < 0 || pk_fs_read_fd(fd, 1 << 20, &line) < 0 ||
	    pk_proc_read_small(pid, "status", status, sizeof(status)) < 0 ||
	    !pk_proc_number(status, "Uid:", &uid))
		return -EAGAIN;

	shim->pid = pid;
	shim->uid = (uint32_t)uid;
	pk_text_copy(shim->program, sizeof(shim->program), pk_text_basename(pk_buf_str(&line)));
	pk_text_copy(shim->runtime, sizeof(shim->runtime),
		     pk_text_basename(argument(&line, "-r") ?: ""));
	/* The parent is still `RUNTIME create`. Among conmon's arguments, that is only a name. */
	if (argument(&line, "create") && !pk_text_after(shim->program, "conmon"))
		return -EAGAIN;
	return find_bundle(shim, &line, id) ? 0 : -ESRCH;
}

static bool is_listed(const struct pk_buf *pids, uint32_t pid)
{
	for (size_t i = 0; i < pk_pids_count(pids); i++)
		if (pk_pids_at(pids, i) == pid)
			return true;
	return false;
}

static bool shares_mounts(uint32_t a, uint32_t b)
{
	char of_a[64], of_b[64];

	return pk_proc_read_link(a, "ns/mnt", of_a, sizeof(of_a)) == 0 &&
	       pk_proc_read_link(b, "ns/mnt", of_b, sizeof(of_b)) == 0 && pk_streq(of_a, of_b);
}

int pk_shim_find(int cgroup, const char *id, struct pk_shim *shim)
{
	__autobuf struct pk_buf pids = {};
	bool settled = false, busy = pk_cgroup_processes(cgroup, &pids) < 0;

	for (size_t i = 0; i < pk_pids_count(&pids); i++) {
		uint32_t pid = pk_pids_at(&pids, i);
		struct pk_proc proc;
		int r;

		if (pk_proc_read(pid, &proc) < 0 || is_listed(&pids, proc.ppid))
			continue;
		shim->waiting = pk_pids_count(&pids) == 1 && proc.only_forked ? pid : 0;
		r = consider(proc.ppid, id, shim);
		/* Kata's shim joins its sandbox. No workload has the mounts of what started it. */
		if (r == -ESRCH && shares_mounts(pid, proc.ppid))
			r = consider(pid, id, shim);
		if (r == 0)
			return 0;
		settled |= r == -ESRCH;
		busy |= r == -EAGAIN;
	}
	return settled && !busy ? -ESRCH : -EAGAIN;
}

/* Root cannot do without this one, where an engine gives its files to a container's ids. */
static int keep_only_file_access(void)
{
	cap_t kept = cap_from_text("cap_dac_override=ep");
	int r = !kept || cap_set_proc(kept) < 0 ? -errno : 0;

	cap_free(kept);
	return r;
}

int pk_shim_impersonate(const struct pk_shim *shim)
{
	__autoclose int root = pk_proc_open(shim->pid, "root", O_PATH | O_DIRECTORY);
	__autoclose int users = pk_proc_open(shim->pid, "ns/user", O_RDONLY);
	char status[1024];
	uint64_t gid;

	if (root < 0 || users < 0)
		return MIN(root, users);
	if (pk_proc_read_small(shim->pid, "status", status, sizeof(status)) < 0 ||
	    !pk_proc_number(status, "Gid:", &gid))
		return -ESRCH;
	if (fchdir(root) < 0 || chroot(".") < 0)
		return -errno;
	if (shim->uid == 0)
		return keep_only_file_access();

	if (setgroups(0, NULL) < 0 || setgid((gid_t)gid) < 0 || setuid(shim->uid) < 0)
		return -errno;
	/* Some of a rootless engine's files belong to its other ids. If this fails, so do those. */
	setns(users, CLONE_NEWUSER);
	return 0;
}
