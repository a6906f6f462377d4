#include "container/examine.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/text.h"
#include "bpf/wire.h"
#include "host/cgroup.h"

#define RETRY_USEC 50000

enum pk_found pk_examine_write_request(const struct pk_container_cgroup *found, bool held,
				       const cJSON *facts, struct pk_examination *result)
{
	const cJSON *container = pk_get(facts, "container");
	__autofree char *checked = cJSON_PrintUnformatted(container);
	const struct pk_shim *shim = &result->shim;
	struct pk_buf *request = &result->request;

	pk_text_copy(result->name, sizeof(result->name), pk_get_text(container, "name"));
	pk_json_string(request, "cgroup", found->path);
	pk_buf_printf(request, ",\"cgroup_id\":\"%" PRIu64 "\"", found->cgroup_id);
	pk_json_bool(request, "held", held);
	pk_json_uint(request, "waiting", held ? shim->waiting : 0);
	if (held && (shim->kind == PK_SHIM_RUN || shim->kind == PK_SHIM_BUILDKIT))
		pk_json_bool(request, "empty", true);
	/* Only root's word decides which file the daemon writes to. */
	pk_json_uint(request, "keeper", shim->uid == 0 ? shim->pid : 0);
	pk_json_raw(request, "container", checked ?: "");
	if (checked && !request->failed)
		return PK_FOUND_SELECTED;
	pk_fail(&result->cause, -EBADMSG, "its description is damaged");
	return PK_FOUND_UNREADABLE;
}

/*
 * Unless its start is held, a process that has made no exec may make it at any moment, and so can
 * be neither pardoned nor judged. But some runtimes never do, and then it is the workload.
 */
static bool may_be_waiting(const cJSON *facts, uint64_t known_for)
{
	return known_for < (pk_get(facts, "container.in_process") ? PK_SEC / 2 : PK_PARDON_NS);
}

enum pk_found pk_examine(const struct pk_container_settings *settings,
			 const struct pk_container_cgroup *found, uint64_t known_for,
			 struct pk_examination *result)
{
	__autoclose int cgroup = pk_cgroup_open(AT_FDCWD, found->path);
	__cleanup(cJSON_Deletep) cJSON *facts = NULL;
	enum pk_found finding;
	struct pk_shim shim;
	int r = cgroup < 0 ? cgroup : pk_shim_find(cgroup, found->id, &shim);

	if (r == -ESRCH || r == -ENOENT || (cgroup >= 0 && !pk_cgroup_is_populated(cgroup)))
		return PK_FOUND_NOTHING;
	/* On a busy host a runtime takes many rounds of the scan to make one. */
	if (r == -EAGAIN && known_for < PK_PARDON_NS)
		return PK_FOUND_WAITING;
	if (r < 0 && r != -EPROTO) {
		pk_fail_errno(&result->cause, r, "cannot find its shim");
		return PK_FOUND_NOT_YET;
	}
	result->shim = shim;
	if (r < 0) {
		pk_fail(&result->cause, r, "it was made by %s, whose layout picket does not know",
			shim.program);
		return PK_FOUND_UNKNOWN;
	}

	finding = pk_description_read(settings, &shim, found->id, &facts, &result->cause);
	if (pk_get(facts, "changes_in"))
		snprintf(result->changes_in, sizeof(result->changes_in), "/proc/%u/root%s",
			 shim.pid, pk_get_text(facts, "changes_in"));
	if (finding != PK_FOUND_UNSELECTED && shim.waiting && may_be_waiting(facts, known_for))
		return PK_FOUND_WAITING;
	if (finding == PK_FOUND_SELECTED)
		return pk_examine_write_request(found, known_for == PK_HELD, facts, result);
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
