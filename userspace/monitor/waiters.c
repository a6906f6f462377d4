#include "monitor/waiters.h"

#include <utlist.h>

#include "monitor/registry.h"

#define PATIENCE (20 * PK_SEC)

struct pk_waiter {
	void (*done)(void *context, uint64_t ticket);
	void *context;
	uint64_t ticket;
	uint64_t deadline;
	struct pk_waiter *next;
	size_t left;
	uint64_t cgroup_ids[];
};

int pk_monitor_when_settled(struct pk_monitor *monitor, uint64_t cgroup_id,
			    void (*done)(void *context, uint64_t ticket), void *context,
			    uint64_t ticket)
{
	size_t count = cgroup_id ? 1 : HASH_COUNT(monitor->entries);
	struct pk_waiter *waiter = malloc(sizeof(*waiter) + count * sizeof(cgroup_id));

	if (!waiter)
		return -ENOMEM;
	*waiter = (struct pk_waiter){done, context, ticket, pk_clock_now() + PATIENCE, NULL, count};
	for (struct pk_entry *entry = monitor->entries; !cgroup_id && entry; entry = entry->hh.next)
		waiter->cgroup_ids[--count] = entry->cgroup_id;
	if (cgroup_id)
		waiter->cgroup_ids[0] = cgroup_id;
	LL_APPEND(monitor->waiters, waiter);
	pk_loop_after(monitor->waiting, 0);
	return 0;
}

static bool is_over(const struct pk_monitor *monitor, struct pk_waiter *waiter)
{
	for (; waiter->left; waiter->left--) {
		struct pk_entry *entry =
			pk_registry_find(monitor, waiter->cgroup_ids[waiter->left - 1]);

		if (entry && !pk_sandbox_is_settled(entry->sandbox))
			return pk_clock_now() > waiter->deadline;
	}
	return true;
}

void pk_waiters_check(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_monitor *monitor = context;
	struct pk_waiter *waiter, *next;

	LL_FOREACH_SAFE(monitor->waiters, waiter, next) {
		if (!is_over(monitor, waiter))
			continue;
		LL_DELETE(monitor->waiters, waiter);
		waiter->done(waiter->context, waiter->ticket);
		free(waiter);
	}
	if (monitor->waiters)
		pk_loop_after(monitor->waiting, PK_MSEC);
}

void pk_waiters_free(struct pk_monitor *monitor)
{
	struct pk_waiter *waiter, *next;

	LL_FOREACH_SAFE(monitor->waiters, waiter, next)
		free(waiter);
	monitor->waiters = NULL;
}
