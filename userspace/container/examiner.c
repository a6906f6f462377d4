#include "container/examiner.h"

#include "base/clock.h"
#include "base/text.h"
#include "container/hold.h"

struct search {
	const struct pk_container_settings *settings;
	enum pk_found finding;
	struct pk_examination examination;
};

/* Other cgroups may be named after it too, and the most telling finding counts. */
static bool visit(void *context, const struct pk_container_cgroup *found)
{
	struct search *search = context;
	enum pk_found finding = pk_examine(search->settings, found, true, &search->examination);

	search->finding = MAX(search->finding, finding);
	return finding >= PK_FOUND_UNSELECTED;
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
	int r = pk_hold_is_start((uint32_t)start->event.pid, id);

	if (r < 0) {
		pk_fail_errno(cause, r, "starts cannot be told from a runtime's other calls");
		return because(start, cause,
			       r == -EPERM || r == -EACCES ? PK_START_BLIND : PK_START_RETRY);
	}
	if (r == 0)
		return PK_START_PASS;
	if (!*start->name)
		pk_text_copy(start->name, sizeof(start->name), id);

	r = pk_tree_walk(settings->cgroup, id, visit, &search);
	if (r < 0 && search.finding == PK_FOUND_NOTHING) {
		pk_fail_errno(cause, r, "cannot look through the cgroups");
		return because(start, cause, PK_START_RETRY);
	}
	/* A user's call must not be the end of another's container. */
	if (!start->unprivileged || search.examination.shim.uid == pk_hold_caller(&start->event)) {
		start->shim = search.examination.shim.pid;
		start->first = search.examination.shim.waiting;
	}
	if (search.finding == PK_FOUND_NOT_YET)
		return because(start, cause, PK_START_RETRY);
	if (search.finding == PK_FOUND_UNREADABLE)
		return because(start, cause, PK_START_UNREADABLE);
	if (search.finding != PK_FOUND_SELECTED)
		return PK_START_PASS;

	pk_text_copy(start->name, sizeof(start->name), search.examination.name);
	if (!pk_starts_select(starts, start, pk_clock_now()))
		return PK_START_RETRY;
	return pk_examine_submit(adopter, &search.examination) ? PK_START_PASS
							       : PK_START_TURNED_DOWN;
}
