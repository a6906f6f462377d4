#include "container/shim.h"

#include <grp.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/capability.h>

#include "base/fs.h"
#include "base/text.h"
#include "container/words.h"
#include "host/cgroup.h"
#include "host/proc.h"

#define SHIM "containerd-shim"
#define STORAGE "/run/containers/storage/overlay-containers"
#define TASKS "io.containerd.runtime.v2.task"
#define MAPS_MAX (1 << 20)

/* Takes the path if it has a bundle, or if it is the first: an error is to name that one. */
static __printf(2, 3) bool try_bundle(struct pk_shim *shim, const char *format, ...)
{
	__autoclose int root = pk_proc_open(shim->pid, "root", O_PATH | O_DIRECTORY);
	__autoclose int file = -1;
	char path[PATH_MAX], spec[PATH_MAX + sizeof("/config.json")];
	va_list list;

	va_start(list, format);
	vsnprintf(path, sizeof(path), format, list);
	va_end(list);
	snprintf(spec, sizeof(spec), "%s/config.json", path);
	file = pk_fs_find_file(root, spec);
	if (file >= 0 || !*shim->bundle)
		pk_text_copy(shim->bundle, sizeof(shim->bundle), path);
	return file >= 0;
}

/*
 * The containers of a pod share a shim, which begins in the first one's bundle. Kata's has CRI-O's
 * layout under CRI-O, and runwasi's goes elsewhere, so the arguments are the last resort.
 */
static bool find_task(struct pk_shim *shim, const struct pk_buf *line, const char *cwd,
		      const char *id)
{
	const char *namespace = pk_line_value(line, "-namespace") ?: "";
	const char *socket = pk_line_value(line, "-address") ?: "";

	if (pk_streq(pk_text_basename(cwd), "userdata"))
		return try_bundle(shim, "%.*s/%s/userdata", pk_path_up(cwd, 2), cwd, id);
	return try_bundle(shim, "%.*s/%s", pk_path_up(cwd, 1), cwd, id) ||
	       try_bundle(shim, "%.*s/" TASKS "/%s/%s", pk_path_up(cwd, 3), cwd, namespace, id) ||
	       try_bundle(shim, "%.*s/" TASKS "/%s/%s", pk_path_up(socket, 1), socket, namespace,
			  id) ||
	       try_bundle(shim, "%.*s/daemon/" TASKS "/%s/%s", pk_path_up(socket, 1), socket,
			  namespace, id);
}

static void take_run(struct pk_shim *shim, const struct pk_buf *line, const char *cwd)
{
	const char *given = pk_line_value(line, "--bundle") ?: pk_line_value(line, "-b") ?: ".";
	const char *log = pk_text_basename(pk_line_value(line, "--log") ?: "");

	shim->kind = pk_streq(log, "runc-log.json") ? PK_SHIM_BUILDKIT : PK_SHIM_RUN;
	/* By now a runtime that is running has gone into its bundle. */
	if (*given == '/')
		try_bundle(shim, "%s", given);
	else if (!try_bundle(shim, "%s/%s", cwd, given))
		try_bundle(shim, "%s", cwd);
}

static int find_bundle(struct pk_shim *shim, const struct pk_buf *line, const char *id)
{
	const char *given = pk_line_value(line, "-b");
	const char *own = given ? strstr(given, id) : NULL;
	char cwd[PATH_MAX] = "";

	pk_proc_read_link(shim->pid, "cwd", cwd, sizeof(cwd));
	if (pk_text_after(shim->program, SHIM)) {
		find_task(shim, line, cwd, id);
	} else if (pk_streq(shim->program, "conmonrs")) {
		try_bundle(shim, STORAGE "/%s/userdata", id);
	} else if (pk_text_after(shim->program, "conmon")) {
		/* That of an exec is further down. */
		if (!own)
			return -ESRCH;
		try_bundle(shim, "%.*s%s/userdata", (int)(own - given), given, id);
	} else if (pk_streq(shim->program, "buildah-oci-runtime")) {
		shim->kind = PK_SHIM_BUILDAH;
		try_bundle(shim, "%s", cwd);
	} else if (pk_line_is_run(line) && pk_line_value(line, id)) {
		take_run(shim, line, cwd);
	} else {
		return -EPROTO;
	}
	return 0;
}

static int take_process(uint32_t pid, const struct pk_buf *line, struct pk_shim *shim)
{
	char status[1024];
	uint64_t uid;

	if (pk_proc_read_small(pid, "status", status, sizeof(status)) < 0 ||
	    !pk_proc_number(status, "Uid:", &uid))
		return -EAGAIN;
	*shim = (struct pk_shim){.pid = pid, .uid = (uint32_t)uid};
	pk_text_copy(shim->program, sizeof(shim->program), pk_text_basename(pk_buf_str(line)));
	pk_text_copy(shim->runtime, sizeof(shim->runtime),
		     pk_text_basename(pk_line_value(line, "-r") ?: ""));
	return 0;
}

static int consider(uint32_t pid, const char *id, struct pk_shim *shim)
{
	__autoclose int fd = pk_proc_open(pid, "cmdline", O_RDONLY);
	__autobuf struct pk_buf line = {};

	if (fd < 0 || pk_fs_read_fd(fd, 1 << 20, &line) < 0 || take_process(pid, &line, shim) < 0)
		return -EAGAIN;
	/*
	 * The parent is still `RUNTIME create`, which has no arguments left as it exits. Among
	 * conmon's arguments, that is only a name.
	 */
	if (!line.len ||
	    (pk_line_value(&line, "create") && !pk_text_after(shim->program, "conmon")))
		return -EAGAIN;
	return find_bundle(shim, &line, id);
}

int pk_shim_of_run(uint32_t caller, const struct pk_buf *line, struct pk_shim *shim)
{
	char cwd[PATH_MAX];
	int r = take_process(caller, line, shim)
			?: pk_proc_read_link(caller, "cwd", cwd, sizeof(cwd));

	if (r == 0)
		take_run(shim, line, cwd);
	return r;
}

int pk_shim_find_by_id(uint32_t caller, const char *id, struct pk_shim *shim)
{
	__cleanup(closedirp) DIR *listing = NULL;
	int r = consider(caller, id, shim);
	struct pk_shim other;
	struct dirent *entry;

	if (r == 0)
		return 0;
	listing = pk_fs_list(AT_FDCWD, "/proc");
	if (!listing)
		return -EAGAIN;
	while ((entry = pk_fs_next(listing))) {
		uint32_t pid = (uint32_t)strtoul(entry->d_name, NULL, 10);
		char name[32];

		/* Any process can take that name, but only on the host can it have our users. */
		if (pid && pk_proc_read_small(pid, "comm", name, sizeof(name)) > 0 &&
		    pk_streq(name, "conmon\n") && pk_proc_users(pid) == pk_proc_users(caller) &&
		    consider(pid, id, &other) == 0 && other.uid == shim->uid) {
			*shim = other;
			return 0;
		}
	}
	return -EPROTO;
}

/* crun loads these only for a container that it will run in them, whatever its annotations say. */
static void read_libraries(struct pk_shim *shim)
{
	static const char *const wasm[] = {"/libwasmedge.", "/libwasmtime.", "/libwasmer.",
					   "/libiwasm."};
	__autoclose int fd = pk_proc_open(shim->waiting, "maps", O_RDONLY);
	__autobuf struct pk_buf maps = {};

	if (fd >= 0)
		pk_fs_read_fd(fd, MAPS_MAX, &maps);
	shim->has_libkrun =
		strstr(pk_buf_str(&maps), "/libkrun.") || strstr(pk_buf_str(&maps), "/libkrun-");
	for (size_t i = 0; i < ARRAY_SIZE(wasm); i++)
		shim->has_wasm |= !!strstr(pk_buf_str(&maps), wasm[i]);
}

static bool is_listed(const struct pk_buf *pids, uint32_t pid)
{
	for (size_t i = 0; i < pk_pids_count(pids); i++)
		if (pk_pids_at(pids, i) == pid)
			return true;
	return false;
}

static bool shares_root(uint32_t a, uint32_t b)
{
	char of_b[64];

	snprintf(of_b, sizeof(of_b), "/proc/%u/root", b);
	return pk_fs_same_file(pk_proc_open(a, "root", O_PATH | O_DIRECTORY), of_b);
}

int pk_shim_find(int cgroup, const char *id, struct pk_shim *shim)
{
	__autobuf struct pk_buf pids = {};
	bool anothers = false, unknown = false, busy = pk_cgroup_processes(cgroup, &pids) < 0;

	for (size_t i = 0; i < pk_pids_count(&pids); i++) {
		uint32_t pid = pk_pids_at(&pids, i);
		struct pk_proc proc;
		struct pk_shim own;
		int r;

		if (pk_proc_read(pid, &proc) < 0 || is_listed(&pids, proc.ppid))
			continue;
		r = consider(proc.ppid, id, shim);
		/*
		 * Kata's shim joins its sandbox, in a mount namespace of its own. No workload has
		 * the root of what started it.
		 */
		if (r == -EPROTO && shares_root(pid, proc.ppid)) {
			r = consider(pid, id, &own);
			if (r == 0)
				*shim = own;
		}
		shim->waiting = pk_pids_count(&pids) == 1 && proc.only_forked ? pid : 0;
		if (r == 0 && shim->waiting)
			read_libraries(shim);
		if (r == 0)
			return 0;
		anothers |= r == -ESRCH;
		unknown |= r == -EPROTO;
		busy |= r == -EAGAIN;
	}
	return busy ? -EAGAIN : anothers ? -ESRCH : unknown ? -EPROTO : -EAGAIN;
}

/* Root cannot do without this one, where an engine gives its files to a container's ids. */
static int keep_only_file_access(void)
{
	cap_t kept = cap_from_text("cap_dac_override=ep");
	int r = !kept || cap_set_proc(kept) < 0 ? -errno : 0;

	cap_free(kept);
	return r;
}

/* Goes by what the shim was told to run, which nothing in the container can change. */
const char *pk_shim_own_kernel(const struct pk_shim *shim, bool from_outside)
{
	static const char *const kinds[][2] = {
		{"runsc", "gvisor"},
		{"kata", "kata"},
		{"firecracker", "firecracker"},
	};
	__autoclose int root = from_outside ? pk_proc_open(shim->pid, "root", O_PATH | O_DIRECTORY)
					    : open("/", O_PATH | O_CLOEXEC);
	__autobuf struct pk_buf path = {}, binary = {};
	__autoclose int found = -1, file = -1;

	if (shim->has_libkrun)
		return "krun";
	pk_buf_printf(&path, "%s/runtime", shim->bundle);
	found = pk_fs_find_file(root, pk_buf_str(&path));
	file = found < 0 ? found : pk_fs_reopen(found, O_RDONLY | O_NONBLOCK);
	if (file >= 0)
		pk_fs_read_fd(file, PATH_MAX, &binary);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (strstr(shim->program, kinds[i][0]) || strstr(shim->runtime, kinds[i][0]) ||
		    strstr(pk_text_basename(pk_buf_str(&binary)), kinds[i][0]))
			return kinds[i][1];
	return NULL;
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
