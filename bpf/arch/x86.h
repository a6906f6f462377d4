/* How x86-64 passes a syscall's number and arguments, for 64-bit, x32 and 32-bit callers. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include "vmlinux/kernel.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs {
	unsigned long bx, cx, dx, si, di, bp, r8, r9, r10;
	unsigned long ax;
	unsigned long orig_ax;
};

struct thread_info___x86 {
	__u32 status;
};

struct task_struct___x86 {
	struct thread_info___x86 thread_info;
};

#pragma clang attribute pop

#define PAGE_SIZE 4096
#define O_DIRECTORY 0200000
#define TS_COMPAT 0x0002
#define X32_SYSCALL_BIT 0x40000000

/* The functions that dispatch the calls of the other two ABIs. */
#define SYS_CALL_32 "ia32_sys_call"
#define SYS_CALL_X32 "x32_sys_call"

static __always_inline bool is_32_bit_call(void)
{
	struct task_struct___x86 *task = (void *)bpf_get_current_task_btf();

	return task->thread_info.status & TS_COMPAT;
}

static __always_inline bool is_x32_call(struct pt_regs *regs)
{
	return regs->orig_ax & X32_SYSCALL_BIT;
}

static __always_inline __u32 syscall_number(struct pt_regs *regs)
{
	return (__u32)regs->orig_ax & ~(__u32)X32_SYSCALL_BIT;
}

static __always_inline __u32 number_as_called(struct pt_regs *regs)
{
	return syscall_number(regs);
}

static __always_inline long result_of_exit(long ret)
{
	return ret;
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
