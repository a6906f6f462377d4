/*
 * Net growth on disk. Bytes written say little, since most overwrite or are soon deleted. So a
 * ledger holds, for each file that a sandbox writes, the room that it took at first and the room
 * that it takes now. The sandbox is charged the difference until the inode is destroyed.
 */
#pragma once

#include "bpf/lib/call.h"
#include "bpf/lib/ledger.h"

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
		charge_room(slot, entry, entry->tools,
			    (__s64)(growth - __sync_lock_test_and_set(&entry->charged, growth)));
	return 0;
}

/* Returns the sandbox that had the file, if this call was the one to remove it. */
static __always_inline struct pk_slot *ledger_drop(struct pk_file_id *id,
						   struct ledger_entry *entry)
{
	struct pk_slot *slot = slot_if_living(entry->slot, entry->life);

	if (is_joint(entry))
		shares_refund(id, entry, ANY_AMOUNT);
	ledger_settle(entry, 0);
	if (bpf_map_delete_elem(&ledger, id) < 0 || !slot)
		return NULL;
	__sync_fetch_and_sub(&slot->ledger_entries, 1);
	return slot;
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
	if (is_joint(entry)) {
		struct pk_slot *slot = slot_if_living(entry->slot, entry->life);
		bool unseen = slot && (slot->asynchronous || is_mapped_for_writing(inode));

		shares_settle(slot, &id, entry, unseen ? ANY_AMOUNT : 0);
	} else {
		room_of((kernel_ptr)inode, &room);
		ledger_settle(entry, room);
	}
	/* The kernel does not count the writers of those. */
	return entry->only_memory ?: BPF_CORE_READ(inode, i_writecount.counter);
}

enum touch {
	TOUCH_OPEN,
	TOUCH_OPEN_LOG, /* only to append */
	TOUCH_CREATE,	/* the open that made it */
	TOUCH_WRITE,	/* over what was there, or to a place unknown */
	TOUCH_APPEND,	/* all of `len` is new */
	TOUCH_MAPPED,
	TOUCH_COPY_UP, /* all of the file is new */
	TOUCH_OTHER,
};

/* A copy-up keeps the file's mtime. Where the copy is on tmpfs, no hook sees it being made. */
static __always_inline bool was_copied_up(struct pk_slot *slot, struct inode *seen,
					  struct inode *real)
{
	return seen != real && is_in_memory(real) &&
	       is_since_start(slot, INODE_TIME(real, ctime)) &&
	       !is_since_start(slot, INODE_TIME(real, mtime));
}

/* Opens the sandbox's page for a file, in place of any that an ended incarnation had. */
__global int ledger_claim(struct pk_slot *slot, struct pk_file_id *file, kernel_ptr file_inode,
			  __u32 how, __u64 len)
{
	struct inode *inode = real_inode((struct inode *)file_inode);
	struct ledger_entry entry = {.shared = how != TOUCH_COPY_UP};
	struct ledger_entry *old;
	struct pk_file_id id;

	if (!slot || !file || slot->ledger_entries >= PK_LEDGER_SHARE)
		return 0;
	id = *file;
	room_of((kernel_ptr)inode, &entry.base);
	if (how == TOUCH_COPY_UP || was_copied_up(slot, (struct inode *)file_inode, inode))
		entry.base = entry.shared = 0;
	else if (how == TOUCH_APPEND)
		entry.base -= min(len, entry.base);
	entry.life = slot->life;
	entry.slot = slot->index;
	entry.tools = (__u16)tools_of(slot, current_pid());
	entry.in_memory = is_in_memory(inode);
	entry.only_memory = !is_storage(inode);
	entry.written_before = slot->written - min(slot->written, len ? len + PAGE_SIZE : 0);

	old = bpf_map_lookup_elem(&ledger, &id);
	entry.swept = old && old->swept;
	if (bpf_map_update_elem(&ledger, &id, &entry, old ? BPF_ANY : BPF_NOEXIST) == 0)
		__sync_fetch_and_add(&slot->ledger_entries, 1);
	return 0;
}

/* Makes the sandbox the last writer of a file that another has written. */
__global int ledger_join(struct pk_slot *slot, struct pk_file_id *id, struct ledger_entry *entry)
{
	struct pk_slot *last = entry ? slot_if_living(entry->slot, entry->life) : NULL;

	if (!slot || !entry)
		return 0;
	if (!entry->sharers) {
		__u64 charged = __sync_lock_test_and_set(&entry->charged, 0);

		__sync_fetch_and_add(&entry->base, charged);
		add_share(id, entry, charged);
	}
	if (last)
		__sync_fetch_and_sub(&last->ledger_entries, 1);
	__sync_fetch_and_add(&slot->ledger_entries, 1);
	entry->created = false;
	entry->call = 0;
	entry->life = slot->life;
	entry->slot = slot->index;
	entry->tools = (__u16)tools_of(slot, current_pid());
	return add_share(id, entry, 0);
}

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
	if (!entry || entry->life != slot->life) {
		if (!is_storage(inode) && !is_in_memory(inode))
			return 0;
		if (settings.reloads && entry &&
		    (entry->sharers || slot_if_living(entry->slot, entry->life)))
			ledger_join(slot, &id, entry);
		else
			ledger_claim(slot, &id, file_inode, how, len);
		entry = bpf_map_lookup_elem(&ledger, &id);
	}
	if (!entry || (entry->life != slot->life && !is_joint(entry))) {
		/* With no room in the ledger, all that is written counts, and for good. */
		if (is_storage(inode))
			charge(slot, 0, call_number_of(slot, current_pid()), PK_RES_DISK,
			       (__s64)len);
		return 0;
	}

	entry->inode = (kernel_ptr)inode;
	entry->call = call_number_of(slot, current_pid()) ?: entry->call;
	if (how == TOUCH_CREATE) {
		entry->created = true;
		how = TOUCH_OPEN;
	}
	if (how == TOUCH_OPEN || how == TOUCH_MAPPED)
		entry->shared = false;
	if (how == TOUCH_OPEN || how == TOUCH_OPEN_LOG)
		slot->last_opened = id;
	ledger_sweep_later(&id, entry);
	if (is_joint(entry))
		return shares_settle(slot, &id, entry,
				     how == TOUCH_MAPPED ? ANY_AMOUNT
				     : len		 ? len + PAGE_SIZE
							 : 0);
	room_of((kernel_ptr)inode, &room);
	return ledger_settle(entry, room);
}

/* No hook sees a directory's inode, so each counts as the block that it takes on ext4. */
__global int count_directories(struct pk_slot *slot, int change)
{
	if (!slot || whole(slot)->directories + change < 0)
		return 0;
	__sync_fetch_and_add(&whole(slot)->directories, change);
	charge_current(slot, PK_RES_DISK, (__s64)change * PAGE_SIZE);
	return 0;
}

/* Names made less names removed, and never below zero. */
__global int count_names(struct pk_slot *slot, int change)
{
	if (slot && whole(slot)->used[PK_RES_FILES] + change >= 0)
		charge_current(slot, PK_RES_FILES, change);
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

/* The current task has opened a file. */
__global int disk_opened(struct pk_slot *slot, __u32 fd)
{
	struct file *file = current_file(fd);
	__u32 mode = PEEK(file, f_mode);
	struct inode *inode;

	if (!slot || !(mode & (FMODE_WRITE | FMODE_CREATED)))
		return 0;
	inode = PEEK(file, f_inode);
	if ((PEEK(inode, i_mode) & S_IFMT) != S_IFREG)
		return 0;
	if (mode & FMODE_CREATED)
		count_names(slot, 1);
	/* Keeps up with a writer of many files whose writes we do not see. */
	ledger_refresh(&slot->last_opened);
	if (!(mode & FMODE_READ) && PEEK(file, f_flags) & O_APPEND)
		return disk_touch(slot, (kernel_ptr)inode, TOUCH_OPEN_LOG, 0);
	return disk_touch(slot, (kernel_ptr)inode, mode & FMODE_CREATED ? TOUCH_CREATE : TOUCH_OPEN,
			  0);
}
