#include "container/examiner.h"

#include "base/clock.h"
#include "base/text.h"
#include "container/hold.h"
#include "container/one_step.h"
#include "container/words.h"

struct search {
	const struct pk_container_settings *settings;
	enum pk_found finding;
	struct pk_examination examination;
};

/* Other cgroups may be named after it too, and the most telling finding counts. */
static bool visit(void *context, const struct pk_container_cgroup *found)
{
	struct search *search = context;
	enum pk_found finding = pk_examine(search->settings, found, PK_HELD, &search->examination);

	search->finding = MAX(search->finding, finding);
	return finding >= PK_FOUND_UNSELECTED;
}

static void look_for(struct search *search, const char *id)
{
	int r = pk_tree_walk(search->settings->cgroup, id, visit, search);

	if (r < 0 && search->finding == PK_FOUND_NOTHING) {
		pk_fail_errno(&search->examination.cause, r, "cannot look through the cgroups");
		search->finding = PK_FOUND_NOT_YET;
	}
}

/*
 * No cgroup of that name has a process. It may be about to run in its pod's own kernel. If not, it
 * cannot be watched; unless `cgroup` is set, when it is most likely elsewhere.
 */
static void look_without_cgroup(struct search *search, uint32_t caller, const char *id)
{
	struct pk_error *cause = &search->examination.cause;
	__cleanup(cJSON_Deletep) cJSON *facts = NULL;
	enum pk_found finding = PK_FOUND_UNKNOWN;
	struct pk_shim shim = {};

	if (pk_shim_find_by_id(caller, id, &shim) == 0)
		finding = pk_description_read(search->settings, &shim, id, &facts, cause);
	if (*pk_get_text(facts, "pod"))
		look_for(search, pk_get_text(facts, "pod"));
	/* What waits there is not this container's to end. */
	search->examination.shim.waiting = 0;
	if (search->finding != PK_FOUND_NOTHING || search->settings->cgroup)
		return;
	if (finding == PK_FOUND_UNKNOWN)
		pk_fail(cause, 0, "it is started by %s, whose layout picket does not know",
			shim.program);
	if (finding == PK_FOUND_SELECTED)
		pk_fail(cause, 0, "it has no cgroup of its own, or none that is named after it");
	search->finding = finding == PK_FOUND_SELECTED ? PK_FOUND_UNKNOWN : finding;
}

static enum pk_start_result because(struct pk_start *start, const struct pk_error *cause,
				    enum pk_start_result result)
{
	pk_text_copy(start->cause, sizeof(start->cause), cause->text);
	return result;
}

enum pk_start_result pk_examiner_run(const struct pk_adopter *adopter,
				     const struct pk_container_settings *settings,
				     struct pk_starts *starts, struct pk_start *start)
{
	struct search search = {.settings = settings};
	struct pk_error *cause = &search.examination.cause;
	char id[NAME_MAX + 1];
	uint32_t caller = (uint32_t)start->event.pid;
	__autobuf struct pk_buf line = {};
	int r = pk_hold_read_start(caller, id, &line);

	if (r < 0) {
		pk_fail_errno(cause, r, "starts cannot be told from a runtime's other calls");
		return because(start, cause,
			       r == -EPERM || r == -EACCES ? PK_START_BLIND : PK_START_RETRY);
	}
	if (r == 0)
		return PK_START_PASS;
	if (!*start->name)
		pk_text_copy(start->name, sizeof(start->name), id);

	if (pk_line_is_run(&line))
		search.finding =
			pk_one_step_examine(settings, caller, id, &line, &search.examination);
	else
		look_for(&search, id);
	/* A user without systemd's help has no cgroups, and can do without a marked runtime too. */
	if (search.finding == PK_FOUND_NOTHING && !start->unprivileged)
		look_without_cgroup(&search, caller, id);
	/* A user's call must not be the end of another's container. */
	if (!start->unprivileged || search.examination.shim.uid == pk_hold_caller(&start->event)) {
		start->shim = search.examination.shim.pid;
		start->first = search.examination.shim.waiting;
	}
	if (search.finding == PK_FOUND_NOT_YET)
		return because(start, cause, PK_START_RETRY);
	if (search.finding == PK_FOUND_UNKNOWN || search.finding == PK_FOUND_UNREADABLE)
		return because(start, cause, PK_START_UNREADABLE);
	if (search.finding != PK_FOUND_SELECTED)
		return PK_START_PASS;

	pk_text_copy(start->name, sizeof(start->name), search.examination.name);
	if (!pk_starts_select(starts, start, pk_clock_now()))
		return PK_START_RETRY;
	return pk_examine_submit(adopter, &search.examination) ? PK_START_PASS
							       : PK_START_TURNED_DOWN;
}
