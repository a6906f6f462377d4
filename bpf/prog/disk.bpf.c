/* Changes to the size of a file that no syscall's return shows. */
#include "bpf/lib/disk.h"

static __always_inline bool is_being_destroyed(struct inode *inode)
{
	return !inode->i_nlink && !inode->i_count.counter;
}

/* No tracepoint marks the end of an inode on every filesystem, but losing its pages does. */
SEC("tp_btf/mm_filemap_delete_from_page_cache")
int BPF_PROG(page_dropped, struct folio *folio)
{
	struct inode *inode = folio->mapping->host;
	struct ledger_entry *entry;
	struct pk_file_id id;

	if (!in_force())
		return 0;
	if (is_being_destroyed(inode)) {
		ledger_forget(address_of(inode));
	} else if (folio->index * PAGE_SIZE >= (__u64)inode->i_size) {
		/* A truncation, perhaps by path, after which we get no descriptor. */
		identify_inode(inode, &id);
		entry = bpf_map_lookup_elem(&ledger, &id);
		if (entry)
			ledger_sweep_later(&id, entry);
	}
	return 0;
}

/* For files with no pages. Attached by name, to whichever filesystems are loaded. */
static __always_inline int inode_evicted(struct inode *inode)
{
	if (in_force() && !BPF_CORE_READ(inode, i_nlink))
		ledger_forget((kernel_ptr)inode);
	return 0;
}

SEC("raw_tp")
int inode_evict(struct bpf_raw_tracepoint_args *hook)
{
	return inode_evicted((struct inode *)hook->args[0]);
}

SEC("raw_tp")
int xfs_inode_evict(struct bpf_raw_tracepoint_args *hook)
{
	if (!bpf_core_type_exists(struct xfs_inode))
		return 0;
	return inode_evicted(
		(void *)(hook->args[0] + bpf_core_field_offset(struct xfs_inode, i_vnode)));
}

/* An overlay copies with its mounter's credentials, into a file that lacks a name or a mode. */
static __always_inline bool is_copying_up(struct inode *inode)
{
	struct task_struct *task = bpf_get_current_task_btf();

	return task->cred != task->real_cred && (inode->i_mode == S_IFREG || !inode->i_nlink) &&
	       current_call() != PK_CALL_WRITE && current_call() != PK_CALL_COPY;
}

SEC("tp_btf/writeback_dirty_folio")
int BPF_PROG(page_dirtied, struct folio *folio, struct address_space *mapping)
{
	struct pk_slot *slot;
	__u32 how = TOUCH_MAPPED;

	if (!mapping || !in_force())
		return 0;
	if (mapping->i_mmap_writable.counter <= 0) {
		if (!is_copying_up(mapping->host))
			return 0;
		how = TOUCH_COPY_UP;
	}
	slot = current_slot();
	if (slot && (mapping->host->i_mode & S_IFMT) == S_IFREG) {
		disk_touch(slot, address_of(mapping->host), how, PAGE_SIZE);
		check_limits(slot, current_pid());
	}
	return 0;
}

/* Takes the first file, and puts it back last if it may still change. Ends at the lap's mark. */
static long sweep_open_file(__u32 index, __u32 *mapped)
{
	struct ledger_entry *entry;
	struct pk_file_id id = {};
	int writers;

	if (bpf_map_pop_elem(&open_files, &id) < 0 || !(id.inode | id.device))
		return 1;
	writers = ledger_refresh(&id);
	entry = bpf_map_lookup_elem(&ledger, &id);
	if (!entry)
		return 0;
	entry->swept = writers > 0 && bpf_map_push_elem(&open_files, &id, 0) == 0;
	check_limits(slot_if_living(entry->slot, entry->life), 0);
	/* On tmpfs not even the dirtying of a page shows. */
	if (writers > 0 && entry->in_memory && is_mapped_for_writing((struct inode *)entry->inode))
		*mapped = true;
	return 0;
}

/*
 * Run by userspace, with the queue's size. Returns whether some file can grow quickly with only
 * this to see it. A queue with no room for the mark is full, and its size is then one lap.
 */
SEC("raw_tp")
int ask_measure(struct bpf_raw_tracepoint_args *call)
{
	struct pk_file_id mark = {};
	__u32 mapped = false;

	bpf_map_push_elem(&open_files, &mark, 0);
	bpf_loop((__u32)call->args[1], sweep_open_file, &mapped, 0);
	return (int)mapped;
}
