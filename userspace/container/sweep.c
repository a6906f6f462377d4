#include "container/sweep.h"

#include <sys/wait.h>

#include "base/fs.h"
#include "container/deadline.h"
#include "host/cgroup.h"

/* Each failure is journalled, so it is not tried again at once. */
#define FAILURE_PAUSE (60 * PK_SEC)

struct entry {
	uint64_t cgroup_id;
	uint64_t due; /* when to inquire again */
};

static int by_id(const void *a, const void *b)
{
	uint64_t x = ((const struct entry *)a)->cgroup_id, y = ((const struct entry *)b)->cgroup_id;

	return (x > y) - (x < y);
}

/* Returns when to ask again. */
static uint64_t inquire(const struct pk_scout_config *config,
			const struct pk_container_cgroup *found)
{
	__autoclose int cgroup = pk_cgroup_open(AT_FDCWD, found->path);
	int status;
	pid_t child;

	if (!pk_cgroup_is_populated(cgroup))
		return 0;
	child = fork();
	if (child == 0)
		_exit(pk_inquiry_run(config, found, false, pk_deadline_new(PK_SCOUT_PATIENCE)));
	if (child < 0 || waitpid(child, &status, 0) < 0 || !WIFEXITED(status) ||
	    WEXITSTATUS(status) == PK_INQUIRY_LATER)
		return 0;
	return WEXITSTATUS(status) == PK_INQUIRY_SETTLED ? UINT64_MAX
							 : pk_clock_now() + FAILURE_PAUSE;
}

static bool visit(void *context, const struct pk_container_cgroup *found)
{
	struct pk_sweep *sweep = context;
	struct entry entry = {.cgroup_id = found->cgroup_id};
	const struct entry *known = bsearch(&entry, pk_buf_str(&sweep->known),
					    sweep->known.len / sizeof(entry), sizeof(entry), by_id);

	entry.due =
		known && known->due > pk_clock_now() ? known->due : inquire(sweep->config, found);
	pk_buf_append(&sweep->found, &entry, sizeof(entry));
	return false;
}

void pk_sweep_round(struct pk_sweep *sweep)
{
	pk_buf_reset(&sweep->found);
	pk_tree_walk(sweep->config->settings.cgroup, NULL, visit, sweep);
	if (sweep->found.len)
		qsort(sweep->found.data, sweep->found.len / sizeof(struct entry),
		      sizeof(struct entry), by_id);
	sweep->known = PK_TAKE(sweep->found, sweep->known);
}
