/* Gives back the table entries of ended sandboxes, of files that went unseen, and of expired
 * grants. */
#include "bpf/lib/access.h"
#include "bpf/lib/disk.h"

static long reclaim_file(void *map, struct pk_file_id *key, struct ledger_entry *entry,
			 void *context)
{
	struct pk_file_id id = *key;
	if (!slot_if_living(entry->slot, entry->life))
		bpf_map_delete_elem(map, &id);
	else if (entry->in_memory && !entry->charged)
		ledger_refresh(&id);
	return 0;
}

static long reclaim_grant(void *map, struct pk_grant_key *key, struct pk_grant *entry, __u64 *now)
{
	struct pk_slot *slot = slot_if_living(entry->slot, key->life);

	for (int i = 0; slot && i < PK_GRANT_SETS; i++)
		if (entry->expires[i] > *now)
			return 0;
	if (bpf_map_delete_elem(map, key) == 0 && slot)
		__sync_fetch_and_sub(&slot->grants, 1);
	return 0;
}

/* Run by userspace. */
SEC("raw_tp")
int ask_reclaim(void *call)
{
	__u64 now = bpf_ktime_get_ns();

	bpf_for_each_map_elem(&ledger, reclaim_file, NULL, 0);
	bpf_for_each_map_elem(&grants, reclaim_grant, &now, 0);
	return 0;
}
