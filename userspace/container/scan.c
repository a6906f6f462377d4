#include "container/scan.h"

#include <string.h>
#include <sys/wait.h>

#include "base/fs.h"
#include "container/child.h"
#include "container/messages.h"
#include "host/cgroup.h"

/* Each failure is journalled, so it is not tried again at once. */
#define FAILURE_PAUSE (60 * PK_SEC)
/* One that is being made gets this many rounds before it counts as a failure. */
#define TRIES_MAX 3

/* Exit statuses. A child that a signal ended was out of time. */
enum outcome {
	SETTLED,
	NOT_RUNNING,
	TRY_AGAIN,
	REPORTED
};

struct entry {
	uint64_t cgroup_id;
	uint64_t due; /* when to examine it again */
	unsigned int tries;
};

struct scan {
	const struct pk_adopter *adopter;
	const struct pk_container_settings *settings;
	struct pk_buf known; /* the entries of the last round, in order */
	struct pk_buf found;
};

static int by_id(const void *a, const void *b)
{
	uint64_t x = ((const struct entry *)a)->cgroup_id, y = ((const struct entry *)b)->cgroup_id;

	return (x > y) - (x < y);
}

/* If it cannot be sent now, it comes up again after the pause. */
static enum outcome report(const char *what, const char *id, const char *cause)
{
	struct pk_error gap;

	pk_fail(&gap, 0, "1 %s%s may be selected, but is NOT watched: %s", what, id, cause);
	pk_start_send(STDIN_FILENO, PK_START_GAP, gap.text, strlen(gap.text));
	return REPORTED;
}

static enum outcome examine(const struct scan *scan, const struct pk_container_cgroup *found,
			    bool last_try)
{
	timer_t deadline = pk_deadline_new(PK_START_PATIENCE);
	struct pk_examination examination = {};
	enum pk_found finding = pk_examine(scan->settings, found, false, &examination);

	if (finding == PK_FOUND_NOTHING)
		return NOT_RUNNING;
	if (finding == PK_FOUND_UNSELECTED)
		return SETTLED;
	if (finding == PK_FOUND_NOT_YET && !last_try)
		return TRY_AGAIN;
	if (finding != PK_FOUND_SELECTED)
		return report("the container ", found->id, examination.cause.text);
	pk_deadline_move(deadline, MAX(scan->settings->start_timeout, PK_START_PATIENCE));
	return pk_examine_submit(scan->adopter, &examination) ? SETTLED : REPORTED;
}

static enum outcome examine_apart(const struct scan *scan, const struct pk_container_cgroup *found,
				  bool last_try)
{
	__autoclose int cgroup = pk_cgroup_open(AT_FDCWD, found->path);
	int status;
	pid_t child;

	if (cgroup == -ENOENT || (cgroup >= 0 && !pk_cgroup_is_populated(cgroup)))
		return NOT_RUNNING;
	child = pk_child_fork();
	if (child == 0)
		_exit(examine(scan, found, last_try));
	if (child > 0 && waitpid(child, &status, 0) > 0 && WIFEXITED(status))
		return WEXITSTATUS(status);
	return last_try ? report("the container ", found->id,
				 strerror(child < 0 ? -child : ETIMEDOUT))
			: TRY_AGAIN;
}

static bool visit(void *context, const struct pk_container_cgroup *found)
{
	struct scan *scan = context;
	struct entry entry = {.cgroup_id = found->cgroup_id};
	const struct entry *known = bsearch(&entry, pk_buf_str(&scan->known),
					    scan->known.len / sizeof(entry), sizeof(entry), by_id);

	if (known)
		entry = *known;
	if (entry.due <= pk_clock_now()) {
		enum outcome outcome = examine_apart(scan, found, entry.tries + 1 >= TRIES_MAX);

		entry.tries = outcome == TRY_AGAIN ? entry.tries + 1 : 0;
		if (outcome == SETTLED)
			entry.due = UINT64_MAX;
		if (outcome == REPORTED)
			entry.due = pk_clock_now() + FAILURE_PAUSE;
	}
	pk_buf_append(&scan->found, &entry, sizeof(entry));
	return false;
}

_Noreturn void pk_scan_for_ever(const struct pk_adopter *adopter,
				const struct pk_container_settings *settings)
{
	struct scan scan = {.adopter = adopter, .settings = settings};
	uint64_t quiet_until = 0;

	for (bool told = false;; sleep(1)) {
		int r = pk_tree_walk(settings->cgroup, NULL, visit, &scan);

		if (r < 0 && quiet_until <= pk_clock_now()) {
			report("a container in the cgroups that cannot be listed", "",
			       strerror(-r));
			quiet_until = pk_clock_now() + FAILURE_PAUSE;
		}
		if (scan.found.len)
			qsort(scan.found.data, scan.found.len / sizeof(struct entry),
			      sizeof(struct entry), by_id);
		scan.known = PK_TAKE(scan.found, scan.known);
		pk_buf_reset(&scan.found);
		told = told || pk_start_send(STDIN_FILENO, PK_START_SCANNED, NULL, 0);
	}
}
