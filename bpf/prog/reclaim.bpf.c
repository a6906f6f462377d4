/* Gives back the table entries of ended sandboxes, of files that went unseen, and of expired
 * grants. */
#include "bpf/lib/budget.h"
#include "bpf/lib/disk.h"

/* A removed sandbox may keep its slot for long, but has no more use for its entries. */
static __always_inline struct pk_slot *slot_if_present(__u32 index, __u64 life)
{
	struct pk_slot *slot = slot_if_living(index, life);

	return slot && !slot->removed ? slot : NULL;
}

static long reclaim_file(void *map, struct pk_file_id *key, struct ledger_entry *entry,
			 void *context)
{
	struct pk_file_id id = *key;

	if (slot_if_present(entry->slot, entry->life)) {
		if (entry->in_memory && !entry->charged)
			ledger_refresh(&id);
	} else if (!is_joint(entry)) {
		bpf_map_delete_elem(map, &id);
	} else if (find_share(&id, entry->sharers, 0) == SHARERS_MAX) {
		ledger_drop(&id, entry);
	}
	return 0;
}

static long reclaim_grant(void *map, struct pk_grant_key *key, struct pk_grant *entry, __u64 *now)
{
	struct pk_slot *slot = slot_if_present(entry->slot, key->life);

	for (int i = 0; slot && i < PK_GRANT_SETS; i++)
		if (entry->expires[i] > *now)
			return 0;
	for (__u32 i = 0; i < PK_GRANT_SETS; i++)
		bpf_map_delete_elem(&grant_names, &(struct grant_place){*key, i});
	if (bpf_map_delete_elem(map, key) == 0 && slot)
		__sync_fetch_and_sub(&slot->grants, 1);
	return 0;
}

static long reclaim_spent(void *map, struct pk_spent_key *key, struct pk_spent *entry,
			  void *context)
{
	if (!slot_if_present(entry->slot, key->life))
		bpf_map_delete_elem(map, key);
	return 0;
}

static __always_inline int reclaim(void)
{
	__u64 now = bpf_ktime_get_ns();

	shared.reclaim_by = 0;
	bpf_for_each_map_elem(&ledger, reclaim_file, NULL, 0);
	bpf_for_each_map_elem(&grants, reclaim_grant, &now, 0);
	if (settings.budgets)
		bpf_for_each_map_elem(&spent, reclaim_spent, NULL, 0);
	return 0;
}

/* Run by userspace. */
SEC("raw_tp")
int ask_reclaim(void *call)
{
	return reclaim();
}

/*
 * When no daemon has done so, a sandbox pays for it, just before it could need the room. The hook
 * at a cgroup's removal could not: it runs with interrupts off.
 */
SEC("tp_btf/sched_process_exec")
int reclaim_overdue(void *context)
{
	__u64 due = shared.reclaim_by;

	return due && in_force() && bpf_ktime_get_ns() > due && current_slot() ? reclaim() : 0;
}
