#include "container/examine.h"

#include <inttypes.h>
#include <sys/wait.h>

#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"
#include "container/child.h"
#include "container/messages.h"
#include "container/select.h"
#include "host/cgroup.h"

#define DESCRIPTION_MAX 16384
#define RETRY_USEC 50000

/* Writes the description of a selected container, or why its files are unreadable. */
static enum pk_found describe(const struct pk_container_settings *settings,
			      const struct pk_shim *shim, const char *id)
{
	__cleanup(pk_identity_release) struct pk_identity identity = {};
	__autobuf struct pk_buf text = {};
	enum pk_found finding = PK_FOUND_SELECTED;
	struct pk_error error;
	int r = pk_shim_impersonate(shim);

	if (r < 0)
		pk_fail_errno(&error, r, "cannot look at the files of %s", shim->program);
	else
		r = pk_identity_read(shim, id, &identity, &error);
	/* Its bundle alone may be enough to select it. */
	if (identity.name)
		pk_select_container(&identity, settings, &text);
	if (!text.len && r < 0) {
		finding = r == -EBUSY || r == -EAGAIN ? PK_FOUND_NOT_YET : PK_FOUND_UNREADABLE;
		pk_buf_puts(&text, error.text);
	}
	if (text.failed || pk_fs_write_all(STDOUT_FILENO, text.data, text.len) < 0)
		return PK_FOUND_NOT_YET;
	return text.len ? finding : PK_FOUND_UNSELECTED;
}

/* A rootless engine's files are its user's to forge, so no process with our rights parses them. */
static enum pk_found describe_apart(const struct pk_container_settings *settings,
				    const struct pk_shim *shim, const char *id, struct pk_buf *text)
{
	int ends[2] = {-1, -1}, status = 0, r;
	pid_t reader = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();

	if (reader == 0) {
		pk_deadline_new(PK_START_PATIENCE - PK_SEC);
		if (dup2(ends[1], STDOUT_FILENO) < 0)
			_exit(PK_FOUND_NOT_YET);
		close(STDIN_FILENO);
		closefrom(STDERR_FILENO + 1);
		_exit(describe(settings, shim, id));
	}
	pk_closep(&ends[1]);
	r = reader < 0 ? -errno : pk_fs_read_fd(ends[0], DESCRIPTION_MAX, text);
	pk_closep(&ends[0]);
	if (reader > 0 && waitpid(reader, &status, 0) < 0)
		r = -errno;
	if (r == 0 && WIFEXITED(status) && WEXITSTATUS(status) <= PK_FOUND_SELECTED)
		return WEXITSTATUS(status);
	pk_buf_reset(text);
	pk_buf_printf(text, "cannot read its engine's files: %s", strerror(r ? -r : ETIMEDOUT));
	return PK_FOUND_NOT_YET;
}

static enum pk_found write_request(const struct pk_container_cgroup *found, bool held,
				   const struct pk_shim *shim, const char *description,
				   struct pk_examination *result)
{
	__cleanup(cJSON_Deletep) cJSON *container = cJSON_Parse(description);
	__autofree char *checked = cJSON_PrintUnformatted(container);
	struct pk_buf *request = &result->request;

	pk_text_copy(result->name, sizeof(result->name), pk_get_text(container, "name"));
	pk_json_string(request, "cgroup", found->path);
	pk_buf_printf(request, ",\"cgroup_id\":\"%" PRIu64 "\"", found->cgroup_id);
	pk_json_bool(request, "held", held);
	pk_json_uint(request, "waiting", shim->waiting);
	/* Only root's word decides which file the daemon writes to. */
	pk_json_uint(request, "keeper", shim->uid == 0 ? shim->pid : 0);
	pk_json_raw(request, "container", checked ?: "");
	if (checked && !request->failed)
		return PK_FOUND_SELECTED;
	pk_fail(&result->cause, -EBADMSG, "its description is damaged");
	return PK_FOUND_UNREADABLE;
}

enum pk_found pk_examine(const struct pk_container_settings *settings,
			 const struct pk_container_cgroup *found, bool held,
			 struct pk_examination *result)
{
	__autoclose int cgroup = pk_cgroup_open(AT_FDCWD, found->path);
	__autobuf struct pk_buf text = {};
	enum pk_found finding;
	struct pk_shim shim;
	int r = cgroup < 0 ? cgroup : pk_shim_find(cgroup, found->id, &shim);

	if (r == -ESRCH || r == -ENOENT || (cgroup >= 0 && !pk_cgroup_is_populated(cgroup)))
		return PK_FOUND_NOTHING;
	if (r < 0) {
		pk_fail_errno(&result->cause, r, "cannot find its shim");
		return PK_FOUND_NOT_YET;
	}
	/* Unless its start is held, a waiting process may run the workload at any moment. */
	if (shim.waiting && !held)
		return PK_FOUND_NOTHING;

	result->shim = shim;
	finding = describe_apart(settings, &shim, found->id, &text);
	if (finding == PK_FOUND_SELECTED)
		return write_request(found, held, &shim, pk_buf_str(&text), result);
	pk_fail(&result->cause, 0, "%s", pk_buf_str(&text));
	return pk_cgroup_is_populated(cgroup) ? finding : PK_FOUND_NOTHING;
}

bool pk_examine_submit(const struct pk_adopter *adopter, const struct pk_examination *examination)
{
	__autobuf struct pk_buf answer = {};
	struct pk_error error;

	while (adopter->ask(adopter->state_dir, "adopt", examination->request.data, &answer,
			    &error) < 0) {
		pk_buf_reset(&answer);
		usleep(RETRY_USEC);
	}
	return pk_streq(pk_buf_str(&answer), "true");
}
