/* What the tables say of the syscall that a task is in. */
#pragma once

#include "bpf/lib/common.h"

/*
 * A task's own seccomp filter can answer a call with success in place of the kernel. It cannot have
 * if the kernel has it on file that the filters always allow this call.
 */
static __always_inline bool is_beyond_seccomp(struct pt_regs *regs)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct seccomp_filter *filter = NULL;
	__u32 number = syscall_number(regs);
	void *allowed;

	if (bpf_core_field_exists(task->seccomp.filter))
		filter = PEEK(task, seccomp.filter);
	if (!filter || is_x32_call(regs))
		return !filter;
	allowed = filter->cache.allow_native;
	if (bpf_core_field_exists(filter->cache.allow_compat) && is_32_bit_call())
		allowed = filter->cache.allow_compat;
	return word_at((__u64 *)allowed + number / 64) >> number % 64 & 1;
}

/* Returns an enum pk_call. */
static __always_inline __u32 call_of(struct pt_regs *regs)
{
	__u32 number = syscall_number(regs);

	if (number >= PK_SYSCALLS)
		return PK_CALL_NONE;
	return shared.calls[WITHIN(number, PK_SYSCALLS)].by_abi[WITHIN(is_32_bit_call(), 2)];
}

/* Nonzero if the number is of interest in any ABI. Every call on the host pays for this test. */
static __always_inline __u32 is_call_of_interest(struct pt_regs *regs)
{
	return shared.calls[number_as_called(regs) % PK_SYSCALLS].any;
}

/* x32 callers share most native functions, and 32-bit ones fork's, but each has its own hook. */
static __always_inline bool has_compat_hook(struct pt_regs *regs)
{
	return (is_32_bit_call() && call_of(regs) == PK_CALL_FORK) || is_x32_call(regs);
}

/* Returns a row of shared.guards, perhaps with PK_GUARD_NAMED. */
static __always_inline __u32 guard_of(struct pt_regs *regs)
{
	__u32 number = syscall_number(regs);

	if (number >= PK_SYSCALLS)
		return 0;
	return shared.calls[WITHIN(number, PK_SYSCALLS)].guard[WITHIN(is_32_bit_call(), 2)];
}

static __always_inline __u32 current_call(void)
{
	return call_of((struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf()));
}
