/* How x86-64 passes a syscall's number and arguments, for 64-bit, x32 and 32-bit callers. */
#pragma once

#include "bpf/lib/common.h"

/* The functions that dispatch the calls of the other two ABIs. */
#define SYS_CALL_32 "ia32_sys_call"
#define SYS_CALL_X32 "x32_sys_call"

static __always_inline bool is_32_bit_call(void)
{
	return bpf_get_current_task_btf()->thread_info.status & TS_COMPAT;
}

static __always_inline __u32 syscall_number(struct pt_regs *regs)
{
	return (__u32)regs->orig_ax & ~(__u32)X32_SYSCALL_BIT;
}

static __always_inline long syscall_result(struct pt_regs *regs)
{
	return (long)regs->ax;
}

/* The registers still hold the arguments when the call returns. `n` is a constant. */
static __always_inline __u64 syscall_argument(struct pt_regs *regs, int n)
{
	__u64 wide = n == 0   ? regs->di
		     : n == 1 ? regs->si
		     : n == 2 ? regs->dx
		     : n == 3 ? regs->r10
		     : n == 4 ? regs->r8
			      : regs->r9;
	__u64 narrow = n == 0	? regs->bx
		       : n == 1 ? regs->cx
		       : n == 2 ? regs->dx
		       : n == 3 ? regs->si
		       : n == 4 ? regs->di
				: regs->bp;

	/* Keeps the compiler from choosing between two addresses, which the verifier forbids. */
	asm volatile("" : "+r"(wide), "+r"(narrow));
	return is_32_bit_call() ? (__u32)narrow : wide;
}

static __always_inline bool is_execveat(struct pt_regs *regs)
{
	__u32 number = syscall_number(regs);

	return is_32_bit_call() ? number == 358 : number == 322 || number == 545;
}

/*
 * A task's own seccomp filter can answer a call with success in place of the kernel. It cannot have
 * if the kernel has it on file that the filters always allow this call.
 */
static __always_inline bool is_beyond_seccomp(struct pt_regs *regs)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct seccomp_filter *filter = NULL;
	__u32 number = (__u32)regs->orig_ax;
	void *allowed;

	if (bpf_core_field_exists(task->seccomp.filter))
		filter = PEEK(task, seccomp.filter);
	if (!filter || number & X32_SYSCALL_BIT)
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
	return shared.calls[regs->orig_ax % PK_SYSCALLS].any;
}

/* x32 callers share most native functions, and 32-bit ones fork's, but each has its own hook. */
static __always_inline bool has_compat_hook(struct pt_regs *regs)
{
	return (is_32_bit_call() && call_of(regs) == PK_CALL_FORK) ||
	       regs->orig_ax & X32_SYSCALL_BIT;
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
