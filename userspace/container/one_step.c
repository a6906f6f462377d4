#include "container/one_step.h"

#include <stdio.h>

#include "base/fs.h"
#include "container/words.h"
#include "host/cgroup.h"
#include "host/proc.h"

/* Runtimes differ on a relative path. runc, which is BuildKit's, puts it beside its own cgroup. */
static int foresee_cgroup(const struct pk_shim *shim, const char *given, char path[PATH_MAX])
{
	char top[PATH_MAX], cgroups[2 * PATH_MAX] = "";
	const char *own = "";
	int r = pk_cgroup_mount_point(top);

	if (r < 0)
		return r;
	if (*given != '/') {
		char *line;

		pk_proc_read_small(shim->pid, "cgroup", cgroups, sizeof(cgroups));
		line = (char *)pk_proc_field(cgroups, "0::");
		if (!*given || !line || shim->kind != PK_SHIM_BUILDKIT)
			return -EINVAL;
		own = strsep(&line, "\n");
	}
	if (snprintf(path, PATH_MAX, "%s%.*s/%s", top, pk_path_up(own, 1), own,
		     given + (*given == '/')) >= PATH_MAX)
		return -ENAMETOOLONG;
	return strstr(path, "/..") || pk_streq(given, "/") ? -EINVAL : 0;
}

static bool is_below(const char *path, const char *top)
{
	char real[PATH_MAX];
	const char *rest = pk_text_after(path, realpath(top, real) ?: top);

	return rest && *rest == '/';
}

enum pk_found pk_one_step_examine(const struct pk_container_settings *settings, uint32_t caller,
				  const char *id, const struct pk_buf *line,
				  struct pk_examination *result)
{
	__cleanup(cJSON_Deletep) cJSON *facts = NULL;
	char path[PATH_MAX];
	struct pk_container_cgroup made = {.path = path};
	__autoclose int cgroup = -1;
	enum pk_found finding;
	int r = pk_shim_of_run(caller, line, &result->shim);

	if (r < 0) {
		pk_fail_errno(&result->cause, r, "cannot look at the caller of its runtime");
		return PK_FOUND_NOT_YET;
	}
	finding = pk_description_read(settings, &result->shim, id, &facts, &result->cause);
	if (finding != PK_FOUND_SELECTED)
		return finding;

	/* A user's bundle must not have us make a cgroup, or put another's under a policy. */
	if (result->shim.uid != 0 || pk_line_value(line, "--systemd-cgroup") ||
	    pk_streq(pk_line_value(line, "--cgroup-manager") ?: "", "systemd") ||
	    foresee_cgroup(&result->shim, pk_get_text(facts, "cgroup"), path) < 0) {
		pk_fail(&result->cause, 0,
			"`run` can be watched only as root, without systemd's cgroups, and with an "
			"absolute linux.cgroupsPath");
		return PK_FOUND_UNKNOWN;
	}
	if (settings->cgroup && !is_below(path, settings->cgroup))
		return PK_FOUND_UNSELECTED;
	cgroup = pk_fs_make_dirs(path, 0755) ?: pk_cgroup_open(AT_FDCWD, path);
	if (cgroup < 0 || pk_cgroup_is_populated(cgroup)) {
		pk_fail_errno(&result->cause, cgroup < 0 ? cgroup : -EBUSY, "cannot make %s", path);
		return PK_FOUND_UNKNOWN;
	}
	made.cgroup_id = pk_cgroup_id(cgroup);
	return pk_examine_write_request(&made, true, facts, result);
}
