#include "monitor/rebind.h"

#include <utlist.h>

#include "base/text.h"
#include "host/cgroup.h"

/* A task that has not frozen by then is stuck in the kernel, and as still as a frozen one. */
#define FREEZE_PATIENCE (100 * PK_MSEC)

void pk_rebind_watches(struct pk_monitor *monitor, struct pk_binding *binding)
{
	struct pk_watch *watch;

	LL_FOREACH(monitor->watches, watch)
		if (pk_slots_watch(monitor->sensor, watch->dir, binding->number) == 0)
			watch->binding = binding;
	pk_monitor_catch_up(monitor);
}

/* Gives each old tool its bit in the new policy, or 0. Returns whether any has moved. */
static bool map_tools(const struct pk_policy *from, const struct pk_policy *to,
		      uint32_t bits[PK_TOOLS_MAX])
{
	bool moved = false;

	for (size_t i = 0; i < from->tool_count; i++) {
		for (size_t j = 0; j < to->tool_count; j++)
			if (pk_streq(from->tools[i].name, to->tools[j].name))
				bits[i] = 1U << j;
		moved |= bits[i] != 1U << i;
	}
	return moved;
}

static bool is_frozen(int cgroup)
{
	uint64_t frozen = 1;

	pk_cgroup_read_key(cgroup, "cgroup.events", "frozen", &frozen);
	return frozen;
}

static void renumber_tools(struct pk_sandbox *sandbox, const uint32_t bits[PK_TOOLS_MAX])
{
	struct pk_account *accounts = sandbox->slot->accounts;
	struct pk_account moved[PK_TOOLS_MAX] = {};
	__autobuf struct pk_buf pids = {};

	for (size_t i = 0; i < PK_TOOLS_MAX; i++)
		if (bits[i])
			moved[__builtin_ctz(bits[i])] = accounts[i];
	memcpy(accounts, moved, sizeof(moved));

	pk_cgroup_processes(sandbox->cgroup, &pids);
	for (size_t i = 0; i < pk_pids_count(&pids); i++)
		pk_slots_renumber_tools(sandbox->monitor->sensor, pk_pids_at(&pids, i), bits);
}

bool pk_rebind(struct pk_sandbox *sandbox, struct pk_binding *binding)
{
	uint64_t deadline = pk_clock_now() + FREEZE_PATIENCE;
	uint32_t bits[PK_TOOLS_MAX] = {};
	bool was_frozen, changed;

	if (binding == sandbox->binding)
		return false;
	if (!map_tools(sandbox->binding->policy, binding->policy, bits))
		return pk_sandbox_set_policy(sandbox, binding) == 0;

	/* Between the two steps, a running process would be judged by another tool's lists. */
	was_frozen = is_frozen(sandbox->cgroup);
	if (!was_frozen)
		pk_cgroup_freeze(sandbox->cgroup, true);
	while (!is_frozen(sandbox->cgroup) && pk_clock_now() < deadline)
		usleep(100);

	changed = pk_sandbox_set_policy(sandbox, binding) == 0;
	if (changed)
		renumber_tools(sandbox, bits);
	if (!was_frozen && sandbox->life.state != PK_STATE_FROZEN)
		pk_cgroup_freeze(sandbox->cgroup, false);
	return changed;
}
