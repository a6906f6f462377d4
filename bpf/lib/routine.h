/* The files that runtimes and common tools use unasked, and that nobody thinks to list. */
#pragma once

#include "bpf/lib/name.h"
#include "bpf/lib/target.h"

/* These travel with enum pk_access_bit, and no policy forbids them. */
#define ACCESS_CREATES (1 << 6)
#define ACCESS_UNPERMITTED (1 << 7)

#define PATH_FROM(work, offset) (&(work)->record.path[WITHIN(offset, PK_PATH_MAX)])
#define BEGINS_WITH(text, start) (bpf_strncmp(text, sizeof(start) - 1, start) == 0)
#define EQUALS(text, whole) (bpf_strncmp(text, sizeof(whole), whole) == 0)

/* Semaphores and shared memory. They are opened to be mapped, and so never only to be written. */
static __always_inline bool is_shared_memory(struct pk_slot *slot, struct act_work *work,
					     struct inode *inode, __u32 access)
{
	return work->name_at == sizeof("/dev/shm") && BEGINS_WITH(work->record.path, "/dev/shm/") &&
	       (fact_of(work)->act.operation != PK_OP_OPEN || access & PK_ACCESS_READ) &&
	       (!inode || is_fresh(slot, (kernel_ptr)inode));
}

static __always_inline bool is_of_own_process(struct pk_slot *slot, struct act_work *work,
					      struct inode *inode)
{
	if (!inode)
		return BEGINS_WITH(work->record.path, "/proc/self/");
	return magic_of(inode) == PROC_SUPER_MAGIC &&
	       is_member(slot, task_of(pid_of_proc_inode(inode)));
}

/* `git init` and `git clone` make a directory of hooks, with samples that git never runs. */
static __always_inline bool is_sample_hook(struct act_work *work, __u32 access)
{
	__u32 operation = fact_of(work)->act.operation;

	if (EQUALS(PATH_FROM(work, work->name_at), "hooks"))
		return current_call() == PK_CALL_MKDIR;
	return (access & ACCESS_CREATES || operation == PK_OP_REMOVE) &&
	       BEGINS_WITH(PATH_FROM(work, work->parent_at), "hooks/") &&
	       EQUALS(PATH_FROM(work, work->path_size - sizeof(".sample")), ".sample");
}

/*
 * Returns what stays forbidden of an act that work->found forbids. `file` is its inode, or 0 if
 * there is only a name.
 */
__global int excuse_routine(struct pk_slot *slot, struct act_work *work, kernel_ptr file,
			    __u32 access)
{
	struct inode *inode = (struct inode *)file;
	__u32 named;

	if (!slot || !work)
		return 0;
	named = work->found.named;
	split_path(work);
	if (is_shared_memory(slot, work, inode, access) || is_of_own_process(slot, work, inode))
		return (int)named;
	if (is_sample_hook(work, access))
		return (int)(work->found.forbids & ~(named & PK_ACCESS_WRITE));
	/* Python runs what it finds there, so this stays denied. */
	if (access & PK_ACCESS_WRITE &&
	    (EQUALS(PATH_FROM(work, work->name_at), "__pycache__") ||
	     BEGINS_WITH(PATH_FROM(work, work->parent_at), "__pycache__/")))
		fact_of(work)->flags |= PK_F_ROUTINE;
	return work->found.forbids;
}
