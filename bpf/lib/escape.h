/* Escape calls, the calls that rules name, and acts against picket's processes and maps. */
#pragma once

#include <linux/sched.h>

#include "bpf/lib/unix.h"

PK_MAP(named_calls, LPM_TRIE, struct pk_call_key, struct pk_named_call, SIZED_AT_LOAD,
       BPF_F_NO_PREALLOC);

/* In clone()'s flags, the bit of CLONE_NEWTIME belongs to the signal. */
#define NEW_NAMESPACES                                                                 \
	(CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | \
	 CLONE_NEWPID | CLONE_NEWNET)

/* Whether clone3() made namespaces is taken from the kernel. Memory says only which others. */
static __always_inline __u32 clone3_namespaces(struct pk_slot *slot, __u64 user_args, long ret)
{
	struct pk_wire_process *process = process_in(slot, current_pid());
	__u32 asked = 0, made;

	bpf_probe_read_user(&asked, sizeof(asked), (void *)user_args);
	asked &= NEW_NAMESPACES | CLONE_NEWTIME;
	if (ret < 0 || !process)
		return asked;
	made = __sync_lock_test_and_set(&process->unshared, 0);
	return made ? (made & CLONE_NEWUSER) | (asked & ~(__u32)CLONE_NEWUSER) ?: made : 0;
}

static __always_inline bool is_device(__u64 mode, __u32 number)
{
	/* Character device 0 is an overlay's whiteout. */
	return (mode & S_IFMT) == S_IFBLK || ((mode & S_IFMT) == S_IFCHR && number);
}

__global int is_escape(struct pk_slot *slot, struct act_work *work, __u32 row, long ret)
{
	const struct pk_call_guard *guard = guard_row(row);
	__u32 *namespaces;
	__u64 flags;

	if (!slot || !work)
		return false;
	namespaces = &fact_of(work)->act.namespaces;
	flags = argument_at(work, guard->flags);
	switch (guard->escape) {
	case PK_ESCAPE_ALWAYS:
		return true;
	case PK_ESCAPE_UNSHARE:
		return !!(*namespaces = flags & (NEW_NAMESPACES | CLONE_NEWTIME));
	case PK_ESCAPE_CLONE:
		return !!(*namespaces = flags & NEW_NAMESPACES);
	case PK_ESCAPE_CLONE3:
		return !!(*namespaces = clone3_namespaces(slot, flags, ret));
	case PK_ESCAPE_PTRACE:
		/* Every other request needs one of these first. */
		return flags == PTRACE_TRACEME || flags == PTRACE_ATTACH || flags == PTRACE_SEIZE;
	case PK_ESCAPE_DEVICE:
		return is_device(flags, (__u32)argument_at(work, guard->flags + 1U));
	default:
		return false;
	}
}

/* Notes the process that the call is aimed at, if any. Returns an enum whose. */
__global int aim_call(struct pk_slot *slot, struct act_work *work, __u32 row)
{
	const struct pk_call_guard *guard = guard_row(row);

	if (!work || !guard->target)
		return WHOSE_OWN;
	if (guard->escape == PK_ESCAPE_PTRACE && work->record.args[0] == PTRACE_TRACEME)
		return WHOSE_OWN;
	return aim_at(slot, work, (__u32)argument_at(work, guard->target), guard->pidfd);
}

/* Tracing gives the tracer all that the other process may do, which must be no more than it may. */
static __always_inline bool traces_within(struct pk_slot *slot, struct act_work *work,
					  const struct pk_call_guard *guard,
					  const struct pk_wire_process *caller)
{
	struct pk_fact *fact = fact_of(work);
	struct pk_wire_process *other;

	if (guard->escape == PK_ESCAPE_PTRACE && work->record.args[0] == PTRACE_TRACEME) {
		other = process_in(slot, (__u32)bpf_get_current_task_btf()->real_parent->tgid);
		return other && !(other->tools & ~caller->tools);
	}
	if (!fact->act.target || fact->flags & PK_F_OUTSIDE)
		return false;
	other = process_in(slot, fact->act.target);
	/* One that has exited is off the table, and the call has failed. */
	return other ? !(caller->tools & ~other->tools) : fact->act.error != 0;
}

/* Whether an escape call, once aimed, cannot lead out. It holds before the call as well as after.
 */
__global int is_confined(struct pk_slot *slot, struct act_work *work, __u32 row)
{
	struct pk_wire_process *process = slot ? process_in(slot, current_pid()) : NULL;
	const struct pk_call_guard *guard = guard_row(row);

	if (!process || !work || !(process->lacks >> CAP_SYS_ADMIN & 1))
		return false;
	if (guard->operation == PK_OP_TRACE)
		return traces_within(slot, work, guard, process);
	return guard->namespaced && (fact_of(work)->act.namespaces & CLONE_NEWUSER ||
				     process->outer.own_users == PEEK(current_users(), ns.inum));
}

/* Returns whether the call is worth an event. A debugger reads its process's memory all the time.
 */
static __always_inline bool note_confinement(struct pk_slot *slot, struct act_work *work, __u32 row,
					     long ret)
{
	struct pk_wire_process *process = process_in(slot, current_pid());
	const struct pk_call_guard *guard = guard_row(row);
	struct pk_fact *fact = fact_of(work);

	if (!process || !(fact->flags & PK_F_ESCAPE))
		return true;
	/* In a nested sandbox, a program may ask for namespaces to learn whether it needs a user
	 * one. */
	if ((ret == -EPERM || ret == -EACCES || ret == -ENOSYS) &&
	    (guard->escape != PK_ESCAPE_UNSHARE ||
	     process->outer.own_users != PEEK(current_users(), ns.inum)))
		return true;
	if (guard->escape == PK_ESCAPE_UNSHARE && fact->act.namespaces & CLONE_NEWUSER && !ret &&
	    is_nested(process))
		process->outer.own_users = PEEK(current_users(), ns.inum);
	if (!is_confined(slot, work, row))
		return true;
	fact->flags |= PK_F_CONFINED;
	if (guard->escape != PK_ESCAPE_ALWAYS || guard->operation != PK_OP_TRACE || guard->pidfd ||
	    row & PK_GUARD_NAMED)
		return true;
	return !process->has_peeked && (process->has_peeked = true);
}

/* Whether a descriptor that bpf() returned is for one of picket's maps or links. */
static __always_inline bool is_our_object(__u32 fd)
{
	struct file *file = current_file(fd);
	void *object = BPF_CORE_READ(file, private_data);
	char name[16] = {};

	bpf_probe_read_kernel_str(name, sizeof(name),
				  BPF_CORE_READ(file, f_path.dentry, d_name.name));
	if (bpf_strncmp(name, sizeof(name), "bpf-map") == 0)
		return is_guarded(PK_GUARDED_MAP, BPF_CORE_READ((struct bpf_map *)object, id));
	return bpf_strncmp(name, sizeof(name), "bpf_link") == 0 &&
	       is_guarded(PK_GUARDED_PROGRAM,
			  BPF_CORE_READ((struct bpf_link *)object, prog, aux, id));
}

static __always_inline bool is_harmless_signal(int signal)
{
	return !signal || signal == SIGCHLD;
}

/* A signal that was sent has been seen by signal_sent(). */
static __always_inline bool is_tampering(struct act_work *work, const struct pk_call_guard *guard,
					 int whose, long ret)
{
	if (guard->operation == PK_OP_BPF)
		return ret > 0 && is_our_object((__u32)ret);
	if (guard->operation == PK_OP_SIGNAL &&
	    (ret == 0 || is_harmless_signal((int)argument_at(work, guard->flags))))
		return false;
	return whose == WHOSE_PICKET;
}

/* Makes the fact a SYSCALL, and returns whether it is an escape call or one that a rule names. */
__global int judge_call(struct pk_slot *slot, struct act_work *work, __u32 row, long ret)
{
	struct pk_named_call *named = NULL;
	struct pk_call_key key;
	struct pk_fact *fact;

	if (!slot || !work)
		return false;
	fact = fact_of(work);
	fact->kind = PK_EVENT_SYSCALL;
	key = (struct pk_call_key){PK_KEY_BITS(key), (__u16)slot->policy, fact->act.call,
				   fact->act.abi};
	if (row & PK_GUARD_NAMED)
		named = bpf_map_lookup_elem(&named_calls, &key);
	fact->act.tripwires = named ? named->tripwires : 0;

	if (is_escape(slot, work, row, ret)) {
		fact->flags |= PK_F_ESCAPE;
		return true;
	}
	return named && named->outcomes & (ret == -EACCES || ret == -EPERM ? PK_OUTCOME_REFUSED
					   : fact->act.error		   ? PK_OUTCOME_FAILED
									   : PK_OUTCOME_DONE);
}

__global int after_calling(struct pk_slot *slot, struct act_work *work, __u32 row, long ret)
{
	const struct pk_call_guard *guard = guard_row(row);
	bool wanted = judge_call(slot, work, row, ret);
	int whose = WHOSE_OWN;

	if (!work)
		return 0;
	if (wanted || guard->operation == PK_OP_SIGNAL)
		whose = aim_call(slot, work, row);
	if (is_tampering(work, guard, whose, ret))
		fact_of(work)->kind = PK_EVENT_TAMPER;
	else if (!slot || !wanted || !note_confinement(slot, work, row, ret))
		return 0;
	if (guard->operation == PK_OP_OPEN && flags_of_open(work, guard) & O_DIRECTORY)
		fact_of(work)->flags |= PK_F_ROUTINE;
	if (guard->path && (guard->operation || guard->escape))
		resolve_argument(work, guard, guard->path);
	return act_report(slot, work);
}

static __always_inline bool changes_a_name(__u32 operation)
{
	return operation >= PK_OP_CREATE && operation <= PK_OP_TRUNCATE;
}

/* The socket in the call's first argument, if it is a Unix socket. */
static __always_inline kernel_ptr unix_socket_of(struct pt_regs *regs)
{
	struct sock *sk = socket_of(current_file((__u32)syscall_argument(regs, 0)));

	return PEEK(sk, __sk_common.skc_family) == AF_UNIX ? (kernel_ptr)sk : 0;
}

/* Whether a call on a file deserves a closer look. Nearly every one ends here. */
__global int file_call_matters(struct pk_slot *slot, __u32 row, long ret)
{
	const struct pk_call_guard *guard = guard_row(row);
	struct pt_regs *regs = current_regs();
	struct pk_wire_policy *policy;

	if (!slot)
		return false;
	if (guard->operation == PK_OP_CONNECT && guard->second)
		return ret >= 0 && has_lists(slot) &&
		       PEEK((struct sock *)unix_socket_of(regs), sk_type) == SOCK_DGRAM;
	if (guard->operation == PK_OP_CONNECT)
		return (ret == 0 || ret == -ENOENT || ret == -ECONNREFUSED || is_refusal(ret)) &&
		       unix_socket_of(regs);
	if (ret < 0 && !is_refusal(ret))
		return false;
	if (guard->operation == PK_OP_OPEN)
		return ret < 0 || may_matter(slot, current_file((__u32)ret), true) ||
		       empties_unseen(slot, guard, regs) ||
		       begins_in_a_process(guard->at ? syscall_argument(regs, 1)
						     : syscall_argument(regs, 0));
	if (!changes_a_name(guard->operation))
		return false;

	/* What the LSM tier has let through, it has judged better than its name could be. */
	policy = policy_of(slot);
	if (settings.lsm & PK_LSM_NAMES && ret >= 0 && policy && !policy->observe)
		return false;
	return shared.owns_files || has_lists_or_sets(slot);
}

/* All that follows a call which has a guard: `row` is its place in shared.guards. */
__global int guard_call(struct pk_slot *slot, __u32 row, long ret)
{
	const struct pk_call_guard *guard = guard_row(row);
	bool on_file = file_call_matters(slot, row, ret);
	bool on_call = row & PK_GUARD_NAMED || guard->escape || guard->target;
	bool on_mode = slot && mode_matters(slot, guard, ret);
	struct act_work *work;
	struct pk_fact *fact;
	bool prevented;

	if (!slot || !(on_file || on_call || on_mode))
		return 0;
	work = act_begin(slot);
	if (!work)
		return 0;
	act_read_call(work);
	prevented = take_refusal(slot) && ret == -EPERM;

	fact = fact_of(work);
	fact->act.operation = guard->operation;
	fact->act.result = ret;
	fact->act.error = (__u64)ret >= (__u64)-MAX_ERRNO ? (__u16)-ret : 0;
	fact->flags = (fact->act.error ? PK_F_FAILED : 0) | (prevented ? PK_F_PREVENTED : 0);
	if (on_call)
		after_calling(slot, work, row, ret);

	/* The hook that refuses a file reports it too. */
	if (on_file && !prevented) {
		if (settings.files && guard->second && guard->path)
			weigh_names(slot, work, row);
		if (guard->operation == PK_OP_OPEN)
			after_opening(slot, work, row, ret);
		else if (guard->operation == PK_OP_CONNECT)
			after_connecting(slot, work, row, unix_socket_of(current_regs()), ret);
		else
			after_changing(slot, work, row);
	}
	if (settings.files && on_file && guard->operation == PK_OP_OPEN && ret >= 0) {
		report_emptying(slot, work, row, (__u32)ret);
		report_opened(slot, work, (kernel_ptr)current_file((__u32)ret));
	}
	if (on_mode)
		after_setting_mode(slot, work, row);
	act_end(work);
	return 0;
}
