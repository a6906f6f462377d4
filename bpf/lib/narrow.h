/*
 * The narrow hooks feed the handlers of syscall.h from the returns of the calls that matter, so
 * that the others cost nothing. userspace/sensor/narrow.c says when they stand in for sys_exit.
 */
#pragma once

#include "bpf/lib/syscall.h"

/* x32 callers share most of these functions and 32-bit ones fork's, but both have hooks of their
 * own. */
static __always_inline int native_returned(long ret)
{
	struct pt_regs *regs = current_regs();

	if (!in_force() && current_pid() == settings.loader)
		shared.narrow_proof = settings.generation;
	if (!in_force() || !shared.narrow)
		return 0;
	if ((is_32_bit_call() && call_of(regs) == PK_CALL_FORK) || regs->orig_ax & X32_SYSCALL_BIT)
		return kill_if_contained();
	return handle_syscall(regs, ret);
}

/*
 * A program can be attached to one function only, so each call has a stub that jumps to one of
 * these two. The kernel lets it jump only to a program for the same prototype, down to the name
 * of the parameter, and syscalls have two.
 */
SEC("?fexit")
int BPF_PROG(narrow_call, struct pt_regs *regs, long ret)
{
	return native_returned(ret);
}

SEC("?fexit")
int BPF_PROG(narrow_call_too, struct pt_regs *unused, long ret)
{
	return native_returned(ret);
}

static __always_inline int call_returned(long ret)
{
	return shared.narrow ? handle_syscall(current_regs(), ret) : 0;
}

SEC("?fexit/ia32_sys_call")
int BPF_PROG(narrow_ia32, struct pt_regs *regs, __u32 number, long ret)
{
	return call_returned(ret);
}

SEC("?fexit/x32_sys_call")
int BPF_PROG(narrow_x32, struct pt_regs *regs, __u32 number, long ret)
{
	return call_returned(ret);
}

/* A call that seccomp refuses never reaches its function. Only a filtered task comes here. */
SEC("?fexit/__secure_computing")
int narrow_seccomp(void *context)
{
	__u64 skipped = 0;

	bpf_get_func_ret(context, &skipped);
	return (int)skipped == -1 ? call_returned((long)current_regs()->ax) : kill_if_contained();
}

/* A new task leaves the kernel without returning from any call's function. */
SEC("?fexit/schedule_tail")
int narrow_newborn(void *context)
{
	return kill_if_contained();
}

/* While picket is down, nothing else would end a contained task that makes no hooked call. */
SEC("?tp_btf/sched_switch")
int narrow_switch(void *context)
{
	return kill_if_contained();
}
