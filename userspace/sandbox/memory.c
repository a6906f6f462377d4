#include "sandbox/memory.h"

#include "host/cgroup.h"
#include "host/proc.h"

static uint64_t total_of(struct pk_memory sum, uint64_t unmapped)
{
	return sum.own + MAX(sum.shared, unmapped);
}

/*
 * A process's share of a page rises when another exits, so shares that are read one after another
 * can add up to more than the page. Those of the processes that are still there afterwards cannot.
 */
static int measure_exactly(const struct pk_buf *pids, struct pk_memory *sum)
{
	__autofree struct pk_memory *shares = calloc(pk_pids_count(pids) + 1, sizeof(*shares));
	int r = shares ? 0 : -ENOMEM;

	*sum = (struct pk_memory){};
	for (size_t i = 0; shares && i < pk_pids_count(pids); i++)
		r = pk_proc_add_memory(pk_pids_at(pids, i), true, &shares[i]) ?: r;
	for (size_t i = 0; shares && i < pk_pids_count(pids); i++) {
		struct pk_memory now = {};

		r = pk_proc_add_memory(pk_pids_at(pids, i), false, &now) ?: r;
		sum->own += MIN(shares[i].own, now.own);
		sum->shared += MIN(shares[i].shared, now.shared);
	}
	return r;
}

/* Nobody dies of the quick figure, which counts twice what a fork shares. */
int pk_memory_measure(const struct pk_buf *pids, uint64_t unmapped, uint64_t limit, uint64_t *bytes)
{
	struct pk_memory sum = {};
	int r = 0;

	for (size_t i = 0; i < pk_pids_count(pids); i++)
		r = pk_proc_add_memory(pk_pids_at(pids, i), false, &sum) ?: r;
	if (total_of(sum, unmapped) > limit)
		r = measure_exactly(pids, &sum);
	*bytes = total_of(sum, unmapped);
	return r;
}
