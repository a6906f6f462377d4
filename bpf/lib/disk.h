/*
 * Net growth on disk. Bytes written say little, since most overwrite or are soon deleted. So a
 * ledger holds, for each file that a sandbox writes, the room that it took at first and the room
 * that it takes now. The sandbox is charged the difference until the inode is destroyed.
 */
#pragma once

#include "bpf/lib/account.h"
#include "bpf/lib/call.h"
#include "bpf/lib/inode.h"

struct ledger_entry {
	__u64 life;
	kernel_ptr inode; /* as last seen: it may have been freed since */
	__u64 base;
	__u64 charged;
	__u64 written_before; /* the slot's `written` when the entry was made */
	__u32 slot;
	__u16 tools;
	__u8 shared : 1;    /* inherited, or only appended to: others may well write to it too */
	__u8 in_memory : 1; /* on tmpfs, where an inode is freed only when it is deleted */
	__u8 swept;	    /* it is in `open_files` */
};

PK_MAP(ledger, HASH, struct pk_file_id, struct ledger_entry, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);

/*
 * Files that may still change with no call that we see: by a mapping, AIO or io_uring. A walk of a
 * queue costs what it holds, where that of a hash costs what it could hold.
 */
struct {
	__uint(type, BPF_MAP_TYPE_QUEUE);
	__uint(max_entries, SIZED_AT_LOAD);
	__type(value, struct pk_file_id);
} open_files __weak SEC(".maps");

__global int ledger_settle(struct ledger_entry *entry, __u64 room)
{
	struct pk_slot *slot = entry ? slot_if_living(entry->slot, entry->life) : NULL;
	__u64 growth;

	if (!slot)
		return 0;
	growth = room > entry->base ? room - entry->base : 0;
	/* Of a shared log, a sandbox cannot have added more than all that it has written. */
	if (entry->shared && !slot->asynchronous)
		growth = min(growth, slot->written - entry->written_before);
	if (growth != entry->charged)
		charge(slot, entry->tools, PK_RES_DISK,
		       (__s64)(growth - __sync_lock_test_and_set(&entry->charged, growth)));
	return 0;
}

/* Returns the sandbox that had the file, if this call was the one to remove it. */
static __always_inline struct pk_slot *ledger_drop(struct pk_file_id *id,
						   struct ledger_entry *entry)
{
	struct pk_slot *slot = slot_if_living(entry->slot, entry->life);

	ledger_settle(entry, 0);
	if (bpf_map_delete_elem(&ledger, id) < 0 || !slot)
		return NULL;
	__sync_fetch_and_sub(&slot->ledger_entries, 1);
	return slot;
}

__global int room_of(kernel_ptr inode, __u64 *room)
{
	if (room)
		*room = inode_room((struct inode *)inode);
	return 0;
}

static __always_inline void ledger_sweep_later(struct pk_file_id *id, struct ledger_entry *entry)
{
	if (!entry->swept)
		entry->swept = bpf_map_push_elem(&open_files, id, 0) == 0;
}

/* Measures a file again through its remembered address. Returns the inode's writers. */
__global int ledger_refresh(struct pk_file_id *file)
{
	struct pk_file_id id = file ? *file : (struct pk_file_id){};
	struct ledger_entry *entry = bpf_map_lookup_elem(&ledger, &id);
	struct pk_file_id found;
	struct inode *inode;
	__u64 room = 0;
	bool gone;

	if (!entry)
		return 0;
	inode = (struct inode *)entry->inode;
	identify_inode(inode, &found);
	gone = found.inode != id.inode || found.device != id.device ||
	       found.generation != id.generation ||
	       !(BPF_CORE_READ(inode, i_nlink) | (__u32)BPF_CORE_READ(inode, i_count.counter));
	if (gone) {
		/* No hook marks the end of a tmpfs file that has no pages. */
		if (entry->in_memory)
			ledger_drop(&id, entry);
		return 0;
	}
	if (is_mapped_for_writing(inode))
		entry->shared = false;
	room_of((kernel_ptr)inode, &room);
	ledger_settle(entry, room);
	return BPF_CORE_READ(inode, i_writecount.counter);
}

/* Opens the sandbox's page for a file, or takes over another sandbox's. */
static __always_inline void ledger_claim(struct pk_slot *slot, struct pk_file_id *id,
					 struct inode *inode, __u64 base, __u64 len)
{
	struct ledger_entry entry = {.base = base, .shared = true};
	struct ledger_entry *old;
	struct pk_slot *owner;

	if (slot->ledger_entries >= PK_LEDGER_SHARE)
		return;
	entry.life = slot->life;
	entry.slot = slot->index;
	entry.tools = (__u16)tools_of(slot, current_pid());
	entry.in_memory = is_in_memory(inode);
	entry.written_before = slot->written - min(slot->written, len ? len + PAGE_SIZE : 0);

	old = bpf_map_lookup_elem(&ledger, id);
	entry.swept = old && old->swept;
	owner = old ? slot_if_living(old->slot, old->life) : NULL;
	if (bpf_map_update_elem(&ledger, id, &entry, old ? BPF_ANY : BPF_NOEXIST) < 0)
		return;
	__sync_fetch_and_add(&slot->ledger_entries, 1);
	if (owner)
		__sync_fetch_and_sub(&owner->ledger_entries, 1);
}

enum touch {
	TOUCH_OPEN,
	TOUCH_OPEN_LOG, /* only to append */
	TOUCH_WRITE,	/* over what was there, or to a place unknown */
	TOUCH_APPEND,	/* all of `len` is new */
	TOUCH_MAPPED,
	TOUCH_OTHER,
};

/* The current task has done something to a regular file that may have changed its size. */
__global int disk_touch(struct pk_slot *slot, kernel_ptr file_inode, __u32 how, __u64 len)
{
	struct inode *inode = real_inode((struct inode *)file_inode);
	struct ledger_entry *entry;
	struct pk_file_id id;
	__u64 room = 0;

	if (!slot)
		return 0;
	identify_inode(inode, &id);
	entry = bpf_map_lookup_elem(&ledger, &id);
	room_of((kernel_ptr)inode, &room);

	if (!entry || entry->life != slot->life) {
		if (!is_storage(inode))
			return 0;
		ledger_claim(slot, &id, inode, room - (how == TOUCH_APPEND ? min(len, room) : 0),
			     len);
		entry = bpf_map_lookup_elem(&ledger, &id);
	}
	if (!entry || entry->life != slot->life) {
		/* With no room in the ledger, all that is written counts, and for good. */
		charge(slot, 0, PK_RES_DISK, (__s64)len);
		return 0;
	}

	entry->inode = (kernel_ptr)inode;
	if (how == TOUCH_OPEN || how == TOUCH_MAPPED)
		entry->shared = false;
	if (how == TOUCH_OPEN || how == TOUCH_OPEN_LOG)
		slot->last_opened = id;
	ledger_sweep_later(&id, entry);
	ledger_settle(entry, room);
	return 0;
}

/* Names made less names removed, and never below zero. */
__global int count_names(struct pk_slot *slot, int change)
{
	if (slot && whole(slot)->used[PK_RES_FILES] + change >= 0)
		charge(slot, tools_of(slot, current_pid()), PK_RES_FILES, change);
	return 0;
}

__global int ledger_forget(kernel_ptr inode)
{
	struct ledger_entry *entry;
	struct pk_slot *slot;
	struct pk_file_id id;

	identify_inode((struct inode *)inode, &id);
	entry = bpf_map_lookup_elem(&ledger, &id);
	slot = entry ? ledger_drop(&id, entry) : NULL;
	/* Only here does it show that a rename replaced a name. */
	if (slot && current_call() == PK_CALL_RENAME)
		count_names(slot, -1);
	return 0;
}
