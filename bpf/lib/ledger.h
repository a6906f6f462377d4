/* The ledger's entries, and the shares of a file that several sandboxes write. */
#pragma once

#include "bpf/lib/account.h"
#include "bpf/lib/inode.h"

#define SHARERS_MAX 16
#define ANY_AMOUNT (~0ULL)

struct ledger_entry {
	__u64 life;
	kernel_ptr inode; /* as last seen: it may have been freed since */
	__u64 base;
	__u64 charged;
	__u64 written_before; /* the slot's `written` when the entry was made */
	__u32 slot;
	__u16 tools;
	__u8 shared : 1;      /* inherited, or only appended to: others may well write to it too */
	__u8 in_memory : 1;   /* on tmpfs, where an inode is freed only when it is deleted */
	__u8 only_memory : 1; /* a memfd or a System V segment, which is no disk */
	__u8 created : 1;     /* by this sandbox */
	__u8 swept;	      /* it is in `open_files` */
	/*
	 * Not 0 once a second sandbox has written to it. Each then has a share, `base` is the room
	 * that is accounted for, and the rest is about the last writer.
	 */
	__u32 sharers;
	__u32 call; /* that last wrote to it */
};

PK_MAP(ledger, HASH, struct pk_file_id, struct ledger_entry, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);

__global int was_created_by(struct pk_slot *slot, kernel_ptr inode)
{
	struct ledger_entry *entry;
	struct pk_file_id id;

	identify_inode((struct inode *)inode, &id);
	entry = bpf_map_lookup_elem(&ledger, &id);
	return slot && entry && entry->created && entry->life == slot->life;
}

struct share_key {
	struct pk_file_id file;
	__u64 index;
};

struct share {
	__u64 life;
	__u64 charged;
	__u32 slot;
	__u32 tools;
};

PK_MAP(shares, HASH, struct share_key, struct share, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);

__global int room_of(kernel_ptr inode, __u64 *room)
{
	if (room)
		*room = inode_room((struct inode *)inode);
	return 0;
}

static __always_inline void charge_room(struct pk_slot *slot, const struct ledger_entry *entry,
					__u32 tools, __s64 amount)
{
	if (entry->in_memory)
		__sync_fetch_and_add(&slot->shared_memory, amount);
	if (!entry->only_memory)
		charge(slot, tools, entry->life == slot->life ? entry->call : 0, PK_RES_DISK,
		       amount);
}

struct share_walk {
	struct share_key key;
	struct ledger_entry *entry;
	__u64 wanted; /* the life to find, or the amount that is still to be given back */
};

static long refund_step(__u32 index, struct share_walk *walk)
{
	struct pk_slot *slot;
	struct share *share;
	__u64 amount;

	walk->key.index = index;
	share = bpf_map_lookup_elem(&shares, &walk->key);
	if (!share)
		return 0;
	slot = slot_if_living(share->slot, share->life);
	amount = min(share->charged, walk->wanted);
	__sync_fetch_and_sub(&share->charged, amount);
	if (slot)
		charge_room(slot, walk->entry, share->tools, -(__s64)amount);
	if (walk->wanted != ANY_AMOUNT)
		walk->wanted -= amount;
	else
		bpf_map_delete_elem(&shares, &walk->key);
	return !walk->wanted;
}

/* The file has shrunk by so much; with ANY_AMOUNT it is gone, and its shares go too. */
static __always_inline void shares_refund(const struct pk_file_id *id, struct ledger_entry *entry,
					  __u64 amount)
{
	struct share_walk walk = {{*id, 0}, entry, amount};

	bpf_loop(min(entry->sharers, SHARERS_MAX), refund_step, &walk, 0);
}

/* Finds the share of one incarnation, or with a life of 0, of any that has not ended. */
static long find_share_step(__u32 index, struct share_walk *walk)
{
	struct share *share;

	walk->key.index = index;
	share = bpf_map_lookup_elem(&shares, &walk->key);
	if (share && (walk->wanted ? share->life == walk->wanted
				   : slot_if_living(share->slot, share->life) != NULL))
		return 1;
	walk->key.index = SHARERS_MAX;
	return 0;
}

/* Returns its index, or SHARERS_MAX. */
__global int find_share(struct pk_file_id *id, __u32 sharers, __u64 life)
{
	struct share_walk walk = {.key.index = SHARERS_MAX, .wanted = life};

	if (!id)
		return SHARERS_MAX;
	walk.key.file = *id;
	bpf_loop(min(sharers, SHARERS_MAX), find_share_step, &walk, 0);
	return (int)walk.key.index;
}

/* Gives the entry's last writer a share, unless it has one. `charged` is what that starts with. */
__global int add_share(struct pk_file_id *id, struct ledger_entry *entry, __u64 charged)
{
	struct share_key key;
	struct share share;

	if (!id || !entry || entry->sharers >= SHARERS_MAX ||
	    find_share(id, entry->sharers, entry->life) < SHARERS_MAX)
		return 0;
	share = (struct share){entry->life, charged, entry->slot, entry->tools};
	key = (struct share_key){*id, __sync_fetch_and_add(&entry->sharers, 1)};
	if (key.index < SHARERS_MAX)
		bpf_map_update_elem(&shares, &key, &share, BPF_NOEXIST);
	return 0;
}

/*
 * Charges a sandbox for at most `most` of what the file has grown by, and leaves the rest to its
 * other writers. One for which there was no share is charged for good.
 */
__global int shares_settle(struct pk_slot *slot, struct pk_file_id *id, struct ledger_entry *entry,
			   __u64 most)
{
	struct share_key key;
	struct share *share;
	__u64 before, room = 0;
	int tries = 4;

	if (!slot || !id || !entry)
		return 0;
	/* In this order, a measurement that is out of date cannot win. */
	do {
		if (!tries--)
			return 0;
		before = *(volatile __u64 *)&entry->base;
		room_of(entry->inode, &room);
		if (room > before && room - before > most)
			room = before + most;
	} while (__sync_val_compare_and_swap(&entry->base, before, room) != before);

	if (room < before)
		shares_refund(id, entry, before - room);
	if (room <= before)
		return 0;
	key = (struct share_key){*id, (__u32)find_share(id, entry->sharers, slot->life)};
	share = bpf_map_lookup_elem(&shares, &key);
	if (share)
		__sync_fetch_and_add(&share->charged, room - before);
	charge_room(slot, entry, share ? share->tools : 0, (__s64)(room - before));
	return 0;
}

static __always_inline bool is_joint(const struct ledger_entry *entry)
{
	return settings.reloads && entry->sharers;
}
