/*
 * The hooks at the return of a syscall. The wide one runs for every call on the host. The narrow
 * ones run only for the calls that matter; userspace/sensor/narrow.c says when they replace it.
 */
#include "bpf/lib/syscall.h"

SEC("tp_btf/sys_exit")
int BPF_PROG(syscall_exit, struct pt_regs *regs, long ret)
{
	if (!(is_call_of_interest(regs) | shared.contained) || shared.narrow)
		return 0;
	return handle_syscall(regs, result_of_exit(ret));
}

static __always_inline int native_returned(long ret)
{
	struct pt_regs *regs = current_regs();

	if (!in_force() && current_pid() == settings.loader)
		shared.narrow_proof = settings.generation;
	if (!in_force() || !shared.narrow)
		return 0;
	if (has_compat_hook(regs))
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

SEC("?fexit/" SYS_CALL_32)
int BPF_PROG(narrow_ia32, struct pt_regs *regs, __u32 number, long ret)
{
	return call_returned(ret);
}

SEC("?fexit/" SYS_CALL_X32)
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
	return (int)skipped == -1 ? call_returned(syscall_result(current_regs()))
				  : kill_if_contained();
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

/*
 * By the time that kill() returns, a picket that it killed may be gone without trace. A signal to a
 * whole group reaches picket too, but is not aimed at it.
 */
SEC("tp_btf/signal_generate")
int BPF_PROG(signal_sent, int signal, struct kernel_siginfo *info, struct task_struct *to)
{
	const struct pk_call_guard *guard;
	struct act_work *work;
	struct pk_slot *slot;

	if (is_harmless_signal(signal) || !in_force() ||
	    !is_guarded(PK_GUARDED_PROCESS, (__u32)to->tgid))
		return 0;
	slot = current_slot();
	guard = current_guard();
	work = slot && guard->operation == PK_OP_SIGNAL ? act_begin(slot) : NULL;
	if (!work)
		return 0;

	act_read_call(work);
	if ((int)argument_at(work, guard->flags) == signal &&
	    (guard->pidfd || (int)argument_at(work, guard->target) > 0)) {
		fact_of(work)->kind = PK_EVENT_TAMPER;
		fact_of(work)->flags = PK_F_OUTSIDE;
		fact_of(work)->act.operation = PK_OP_SIGNAL;
		fact_of(work)->act.target = (__u32)to->tgid;
		act_report(slot, work);
	}
	act_end(work);
	return 0;
}
