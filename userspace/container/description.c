#include "container/description.h"

#include <sys/wait.h>

#include "base/fs.h"
#include "base/text.h"
#include "container/child.h"
#include "container/messages.h"
#include "container/select.h"

#define FACTS_MAX (64 << 10)

static void put_places(const struct pk_container_settings *settings,
		       const struct pk_identity *identity, bool selected, struct pk_buf *out)
{
	bool may_change = identity->holds_a_pod ? pk_select_looks_at_members(settings) : selected;
	char path[PATH_MAX];

	if (identity->own_kernel && identity->pod_id && !identity->holds_a_pod)
		pk_json_string(out, "pod", identity->pod_id);
	if (identity->cgroup && strlen(identity->cgroup) < PATH_MAX)
		pk_json_string(out, "cgroup", identity->cgroup);
	/* Seen from outside the shim's root, a symlink would lead elsewhere. */
	if (may_change && identity->changes_in && realpath(identity->changes_in, path))
		pk_json_string(out, "changes_in", path);
}

static enum pk_found write_facts(const struct pk_container_settings *settings,
				 const struct pk_shim *shim, const char *id)
{
	__cleanup(pk_identity_release) struct pk_identity identity = {};
	__autobuf struct pk_buf container = {}, out = {};
	enum pk_found finding = PK_FOUND_UNSELECTED;
	struct pk_error error;
	int r = pk_shim_impersonate(shim);

	if (r < 0)
		pk_fail_errno(&error, r, "cannot look at the files of %s", shim->program);
	else
		r = pk_identity_read(shim, id, &identity, &error);
	/* Its bundle alone may be enough to select it. */
	if (identity.name)
		pk_select_container(&identity, settings, &container);

	pk_json_object(&out, NULL);
	if (container.len) {
		finding = PK_FOUND_SELECTED;
		pk_json_raw(&out, "container", container.data);
	} else if (r < 0) {
		finding = r == -EBUSY || r == -EAGAIN ? PK_FOUND_NOT_YET : PK_FOUND_UNREADABLE;
		pk_json_string(&out, "cause", error.text);
	}
	put_places(settings, &identity, container.len, &out);
	pk_json_object_end(&out);
	if (container.failed || out.failed || pk_fs_write_all(STDOUT_FILENO, out.data, out.len) < 0)
		return PK_FOUND_NOT_YET;
	return finding;
}

/* A rootless engine's files are its user's to forge, so no process with our rights parses them. */
enum pk_found pk_description_read(const struct pk_container_settings *settings,
				  const struct pk_shim *shim, const char *id, cJSON **facts,
				  struct pk_error *cause)
{
	int ends[2] = {-1, -1}, status = 0, r;
	pid_t reader = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
	__autobuf struct pk_buf text = {};

	if (reader == 0) {
		pk_deadline_new(PK_START_PATIENCE - PK_SEC);
		if (dup2(ends[1], STDOUT_FILENO) < 0)
			_exit(PK_FOUND_NOT_YET);
		close(STDIN_FILENO);
		closefrom(STDERR_FILENO + 1);
		_exit(write_facts(settings, shim, id));
	}
	pk_closep(&ends[1]);
	r = reader < 0 ? -errno : pk_fs_read_fd(ends[0], FACTS_MAX, &text);
	pk_closep(&ends[0]);
	if (reader > 0 && waitpid(reader, &status, 0) < 0)
		r = -errno;
	if (r < 0 || !WIFEXITED(status) || WEXITSTATUS(status) > PK_FOUND_SELECTED) {
		pk_fail_errno(cause, r ?: -ETIMEDOUT, "cannot read its engine's files");
		return PK_FOUND_NOT_YET;
	}
	*facts = cJSON_Parse(pk_buf_str(&text));
	pk_fail(cause, 0, "%s",
		*facts ? pk_get_text(*facts, "cause") : "its description is damaged");
	return *facts || WEXITSTATUS(status) == PK_FOUND_NOT_YET ? WEXITSTATUS(status)
								 : PK_FOUND_UNREADABLE;
}
