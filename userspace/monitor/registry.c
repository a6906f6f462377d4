#include "monitor/registry.h"

int pk_registry_add(struct pk_monitor *monitor, const struct pk_sandbox_spec *spec,
		    struct pk_entry **result)
{
	__autofree struct pk_entry *entry = calloc(1, sizeof(*entry));
	int r = entry ? pk_sandbox_new(&monitor->env, spec, &entry->sandbox) : -ENOMEM;

	if (r < 0)
		return r;
	entry->cgroup_id = spec->cgroup_id;
	entry->slot = spec->slot ? spec->slot->index : PK_NO_SLOT;
	HASH_ADD(hh, monitor->entries, cgroup_id, sizeof(entry->cgroup_id), entry);
	if (!PK_HASH_ADDED(entry->hh)) {
		pk_sandbox_free(entry->sandbox);
		return -ENOMEM;
	}
	if (spec->slot) {
		pk_registry_at(monitor, entry->slot);
		monitor->by_slot[entry->slot] = entry;
	}
	entry->waits = !spec->slot;
	monitor->waiting_count += entry->waits;
	monitor->entry_peak = MAX(monitor->entry_peak, HASH_COUNT(monitor->entries));
	*result = TAKE_PTR(entry);
	return 0;
}

struct pk_entry *pk_registry_find(const struct pk_monitor *monitor, uint64_t cgroup_id)
{
	struct pk_entry *entry;

	HASH_FIND(hh, monitor->entries, &cgroup_id, sizeof(cgroup_id), entry);
	return entry;
}

struct pk_entry *pk_registry_at(struct pk_monitor *monitor, uint32_t index)
{
	const struct pk_slot *slot = pk_sensor_slot(monitor->env.sensor, index);
	struct pk_entry *entry = slot ? monitor->by_slot[index] : NULL;

	if (!entry || entry->cgroup_id == PK_LOAD(slot->cgroup))
		return entry;
	entry->slot = PK_NO_SLOT;
	return monitor->by_slot[index] = NULL;
}

void pk_registry_release(struct pk_monitor *monitor, struct pk_entry *entry, const char *outcome)
{
	HASH_DEL(monitor->entries, entry);
	monitor->waiting_count -= entry->waits;
	if (entry->slot != PK_NO_SLOT)
		monitor->by_slot[entry->slot] = NULL;
	pk_sandbox_release(entry->sandbox, outcome);
	free(entry);
}

void pk_registry_review(struct pk_monitor *monitor, struct pk_entry *entry, bool caught_up)
{
	if (pk_sandbox_review(entry->sandbox, caught_up))
		pk_registry_release(monitor, entry, "exited");
}

static void free_entry(struct pk_entry *entry)
{
	pk_sandbox_free(entry->sandbox);
	free(entry);
}

void pk_registry_free(struct pk_monitor *monitor)
{
	PK_HASH_DESTROY(hh, monitor->entries, free_entry);
}
