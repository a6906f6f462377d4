/* The process that an act is aimed at: one of the sandbox's, an outsider, or picket itself. */
#pragma once

#include "bpf/lib/act.h"
#include "bpf/lib/inode.h"

/* picket's own processes, maps and programs. */
PK_MAP(guarded, HASH, struct pk_guarded, __u8, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);

static __always_inline bool is_guarded(__u32 kind, __u32 id)
{
	struct pk_guarded key = {kind, id};

	return (kind == PK_GUARDED_PROCESS && id && id == shared.monitor) ||
	       bpf_map_lookup_elem(&guarded, &key);
}

static __always_inline void set_guarded(__u32 pid, bool guard)
{
	struct pk_guarded key = {PK_GUARDED_PROCESS, pid};

	if (guard)
		bpf_map_update_elem(&guarded, &key, &guard, BPF_ANY);
	else if (bpf_map_lookup_elem(&guarded, &key))
		bpf_map_delete_elem(&guarded, &key);
}

#define XA_SLOTS 64
#define XA_LEVELS 4 /* enough for every pid */

/* As find_vpid(), which no hook may call on Linux 6.1: a walk down the namespace's radix tree. */
static __always_inline struct pid *pid_numbered(__u32 number)
{
	struct pid *own = bpf_get_current_task_btf()->thread_pid;
	struct pid_namespace *namespace;
	struct upid *innermost;
	kernel_ptr entry;

	innermost = (void *)(address_of(own) + bpf_core_field_offset(struct pid, numbers) +
			     (__u64)own->level * bpf_core_type_size(struct upid));
	namespace = BPF_CORE_READ(innermost, ns);
	entry = (kernel_ptr)BPF_CORE_READ(namespace, idr.idr_rt.xa_head);

	for (int i = 0; i < XA_LEVELS && (entry & 3) == 2; i++) {
		struct xa_node *node = (struct xa_node *)(entry - 2);
		__u32 shift = BPF_CORE_READ(node, shift) & 31;
		char *entries = (char *)node + bpf_core_field_offset(node->slots);

		if (number >> shift >= XA_SLOTS)
			return NULL;
		bpf_probe_read_kernel(&entry, sizeof(entry), (void **)entries + (number >> shift));
		number &= (1U << shift) - 1;
	}
	return number ? NULL : (struct pid *)entry;
}

static __always_inline struct pid *pid_of_proc_inode(struct inode *inode)
{
	struct proc_inode *proc = CONTAINER_OF(inode, struct proc_inode, vfs_inode);

	return BPF_CORE_READ(proc, pid);
}

/* A pidfd has had two forms, and a directory of /proc serves as one too. */
static __always_inline struct pid *pid_of_descriptor(__u32 fd)
{
	struct file *file = current_file(fd);
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	unsigned long magic = BPF_CORE_READ(inode, i_sb, s_magic);

	if (magic == PROC_SUPER_MAGIC)
		return pid_of_proc_inode(inode);
	if (magic == PIDFS_MAGIC)
		return BPF_CORE_READ(inode, i_private);
	return magic == ANON_INODE_FS_MAGIC ? BPF_CORE_READ(file, private_data) : NULL;
}

static __always_inline kernel_ptr task_of(struct pid *pid)
{
	kernel_ptr link = (kernel_ptr)BPF_CORE_READ(pid, tasks[0].first);

	return link ? link - bpf_core_field_offset(struct task_struct, pid_links) : 0;
}

static __always_inline bool is_member(const struct pk_slot *slot, kernel_ptr task)
{
	return task && find_cgroup((kernel_ptr)BPF_CORE_READ((struct task_struct *)task, cgroups,
							     dfl_cgrp)) == (int)slot->index;
}

enum whose {
	WHOSE_OWN, /* or nobody's */
	WHOSE_OUTSIDER,
	WHOSE_PICKET,
};

/* Notes the task as the target of the act, and returns an enum whose. */
__global int aim_at_task(struct pk_slot *slot, struct act_work *work, kernel_ptr target)
{
	struct task_struct *task = (struct task_struct *)target;
	__u32 pid = (__u32)BPF_CORE_READ(task, tgid);

	if (!slot || !work || !pid)
		return WHOSE_OWN;
	fact_of(work)->act.target = pid;
	if (is_member(slot, target))
		return WHOSE_OWN;
	fact_of(work)->flags |= PK_F_OUTSIDE;
	return is_guarded(PK_GUARDED_PROCESS, pid) ? WHOSE_PICKET : WHOSE_OUTSIDER;
}

__global kernel_ptr find_task(__u32 number, __u32 is_pidfd)
{
	return task_of(is_pidfd ? pid_of_descriptor(number) : pid_numbered(number));
}

/* The same for a pid, as the current task numbers it, or for a pidfd. */
static __always_inline int aim_at(struct pk_slot *slot, struct act_work *work, __u32 number,
				  __u32 is_pidfd)
{
	return aim_at_task(slot, work, find_task(number, is_pidfd));
}
