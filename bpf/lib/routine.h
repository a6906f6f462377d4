/* The files that runtimes and common tools use unasked, and that nobody thinks to list. */
#pragma once

#include "bpf/lib/ledger.h"
#include "bpf/lib/name.h"
#include "bpf/lib/target.h"

/* These travel with enum pk_access_bit, and no policy forbids them. */
#define ACCESS_CREATES (1 << 6)
#define ACCESS_UNPERMITTED (1 << 7)
#define ACCESS_LISTS (1 << 8)  /* it only reads a directory */
#define ACCESS_UNSEEN (1 << 9) /* no hook will see it once it is done */

#define PATH_FROM(work, offset) (&(work)->record.path[WITHIN(offset, PK_PATH_MAX)])
#define BEGINS_WITH(text, start) (bpf_strncmp(text, sizeof(start) - 1, start) == 0)
#define COMES_BEFORE(work, end, part) \
	((end) >= sizeof(part) - 1 && \
	 BEGINS_WITH(PATH_FROM(work, (end) - (sizeof(part) - 1)), part))
#define ENDS_WITH(work, part) COMES_BEFORE(work, (work)->path_size - 1, part)

#define NUMBER_DIGITS_MAX 20

/* Semaphores and shared memory. They are opened to be mapped, and so never only to be written. */
static __always_inline bool is_shared_memory(struct pk_slot *slot, struct act_work *work,
					     struct inode *inode, __u32 access)
{
	if (work->name_at != sizeof("/dev/shm") || !BEGINS_WITH(work->record.path, "/dev/shm/"))
		return false;
	if (fact_of(work)->act.operation != PK_OP_OPEN)
		return !inode || is_fresh(slot, (kernel_ptr)inode);
	/* O_TMPFILE does not say that it made the file. */
	return inode && access & PK_ACCESS_READ &&
	       (access & ACCESS_CREATES || !PEEK(inode, i_nlink) ||
		was_created_by(slot, (kernel_ptr)inode));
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

	if (ENDS_WITH(work, ".git/hooks"))
		return current_call() == PK_CALL_MKDIR;
	return (access & ACCESS_CREATES || operation == PK_OP_REMOVE) &&
	       COMES_BEFORE(work, work->name_at, ".git/hooks/") && ENDS_WITH(work, ".sample");
}

/* Where the digits that end the path begin. */
__global int find_final_number(struct act_work *work)
{
	__u32 at = work ? work->path_size - 1 : 0;

	for (int i = 0; work && i < NUMBER_DIGITS_MAX; i++, at--)
		if ((__u32)*PATH_FROM(work, at - 1) - '0' > 9)
			break;
	return (int)at;
}

/* Python writes NAME.pyc.NUMBER, and renames it. */
static __always_inline bool is_bytecode_cache(struct act_work *work)
{
	__u32 number;

	if (ENDS_WITH(work, "/__pycache__"))
		return current_call() == PK_CALL_MKDIR;
	if (!COMES_BEFORE(work, work->name_at, "/__pycache__/"))
		return false;
	number = (__u32)find_final_number(work);
	return ENDS_WITH(work, ".pyc") || COMES_BEFORE(work, number, ".pyc.");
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
	if (access & PK_ACCESS_WRITE && is_bytecode_cache(work))
		fact_of(work)->flags |= PK_F_ROUTINE;
	return work->found.forbids;
}
