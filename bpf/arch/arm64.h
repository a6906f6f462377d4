/* How arm64 passes a syscall's number and arguments, for 64-bit and 32-bit callers. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "vmlinux/kernel.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs {
	__u64 regs[31];
	__u64 orig_x0;
	__s32 syscallno;
};

struct thread_info___arm64 {
	unsigned long flags;
};

struct task_struct___arm64 {
	struct thread_info___arm64 thread_info;
};

struct bpf_ringbuf {
	unsigned long consumer_pos, producer_pos;
};

#pragma clang attribute pop

#define PAGE_SIZES (4096 | 16384 | 65536)

/* A ring buffer gives each of these two a page, for userspace to map. */
#define PAGE_SIZE                                                         \
	((int)(bpf_core_field_offset(struct bpf_ringbuf, producer_pos) -  \
	       bpf_core_field_offset(struct bpf_ringbuf, consumer_pos)) & \
	 PAGE_SIZES)

#define O_DIRECTORY 040000
#define TIF_32BIT 22

#define EXECVE_64 221
#define EXECVEAT_64 281
#define EXECVE_32 11
#define EXECVEAT_32 387

/* There are no narrow hooks here, so these two programs are never loaded. */
#define SYS_CALL_32 "none"
#define SYS_CALL_X32 "none"

static __always_inline bool is_32_bit_call(void)
{
	struct task_struct___arm64 *task = (void *)bpf_get_current_task_btf();

	return task->thread_info.flags >> TIF_32BIT & 1;
}

static __always_inline bool is_x32_call(struct pt_regs *regs)
{
	return false;
}

static __always_inline __u32 number_as_called(struct pt_regs *regs)
{
	return (__u32)regs->syscallno;
}

/*
 * An exec of a program of the other width returns in the new ABI with the old one's number. It
 * differs from a call of that number in that the registers have been cleared.
 */
static __always_inline __u32 syscall_number(struct pt_regs *regs)
{
	__u32 number = number_as_called(regs);

	if (regs->orig_x0 | regs->regs[1] | regs->regs[7] | regs->regs[8])
		return number;
	if (is_32_bit_call())
		return number == EXECVE_64     ? EXECVE_32
		       : number == EXECVEAT_64 ? EXECVEAT_32
					       : number;
	return number == EXECVE_32 ? EXECVE_64 : number == EXECVEAT_32 ? EXECVEAT_64 : number;
}

/* The kernel extends the sign of a 32-bit result, which makes a high address look like an error. */
static __always_inline long result_of_exit(long ret)
{
	return ret < -MAX_ERRNO && is_32_bit_call() ? (__u32)ret : ret;
}

static __always_inline long syscall_result(struct pt_regs *regs)
{
	return result_of_exit(is_32_bit_call() ? (__s32)regs->regs[0] : (long)regs->regs[0]);
}

/* The result takes the place of the first argument, which the kernel saves. `n` is a constant. */
static __always_inline __u64 syscall_argument(struct pt_regs *regs, int n)
{
	__u64 value = n == 0   ? regs->orig_x0
		      : n == 1 ? regs->regs[1]
		      : n == 2 ? regs->regs[2]
		      : n == 3 ? regs->regs[3]
		      : n == 4 ? regs->regs[4]
			       : regs->regs[5];

	/* Keeps the compiler from choosing between two addresses, which the verifier forbids. */
	asm volatile("" : "+r"(value));
	return is_32_bit_call() ? (__u32)value : value;
}

static __always_inline bool is_execveat(struct pt_regs *regs)
{
	return number_as_called(regs) == (is_32_bit_call() ? EXECVEAT_32 : EXECVEAT_64);
}
