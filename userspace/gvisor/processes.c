#include "gvisor/processes.h"

#include <linux/sched.h>
#include <sys/ptrace.h>
#include <sys/stat.h>

#include "gvisor/calls.h"
#include "gvisor/descriptors.h"
#include "gvisor/execs.h"

#define NEW_NAMESPACES                                                                 \
	(CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | \
	 CLONE_NEWPID | CLONE_NEWNET)

static bool is_refusal(uint32_t error)
{
	return error == EPERM || error == EACCES || error == ENOSYS;
}

/* gVisor does not say what capabilities a process has, so a user namespace always confines. */
static uint32_t flags_in_namespaces(const struct pk_point *point, const struct pk_trace_note *note)
{
	bool confined = point->process->life.has_own_users || note->namespaces & CLONE_NEWUSER;

	return PK_F_ESCAPE | (confined && !is_refusal(note->error) ? PK_F_CONFINED : 0);
}

/* The call's own point has the flags only if it is not clone3(). */
static void tell_namespaces(const struct pk_point *point, const Pk__Point__Clone *clone)
{
	struct pk_trace_note *note = pk_point_begin(point, PK_EVENT_SYSCALL);

	note->call = (uint32_t)pk_traced_call_number("clone");
	note->args[0] = clone->flags;
	note->result = (uint32_t)clone->thread;
	note->namespaces = clone->flags & NEW_NAMESPACES;
	note->flags = flags_in_namespaces(point, note);
	pk_point_tell(point);
}

void pk_on_clone(const struct pk_point *point, void *message)
{
	const Pk__Point__Clone *clone = message;
	struct pk_point child = *point;

	if (clone->flags & NEW_NAMESPACES)
		tell_namespaces(point, clone);
	if ((uint32_t)clone->pid == point->process->pid)
		return;
	child.process = pk_reader_process(point->reader, (uint32_t)clone->pid);
	if (!child.process) {
		pk_reader_tell_loss(point->reader, 1);
		return;
	}
	*child.process = (struct pk_traced_process){.hh = child.process->hh,
						    .pid = child.process->pid,
						    .ppid = point->process->pid,
						    .life = point->process->life};
	child.process->life.has_own_users |= !!(clone->flags & CLONE_NEWUSER);
	pk_point_begin(&child, PK_EVENT_FORK);
	pk_point_tell(&child);
}

void pk_on_exit(const struct pk_point *point, void *message)
{
	const Pk__Point__Exit *exit = message;

	pk_point_begin(point, PK_EVENT_EXIT)->status = (uint32_t)exit->status;
	pk_point_tell(point);
	HASH_DEL(point->reader->processes, point->process);
	free(point->process);
}

static uint32_t flags_of_mknod(const uint64_t mode_and_device[2])
{
	uint64_t type = mode_and_device[0] & S_IFMT;

	/* Character device 0 is an overlay's whiteout. */
	return type == S_IFBLK || (type == S_IFCHR && mode_and_device[1]) ? PK_F_ESCAPE : 0;
}

/* No process outside has a number in there. */
static uint32_t flags_of_tracing(struct pk_trace_note *note, uint64_t target)
{
	note->operation = PK_OP_TRACE;
	note->target = (uint32_t)target;
	return PK_F_ESCAPE | (is_refusal(note->error) ? 0 : PK_F_CONFINED);
}

static uint32_t flags_of_call(const struct pk_point *point, enum pk_traced_role role,
			      struct pk_trace_note *note)
{
	const uint64_t *args = note->args;

	switch (role) {
	case PK_TRACED_ESCAPE:
		return PK_F_ESCAPE;
	case PK_TRACED_MOUNT:
		return flags_in_namespaces(point, note);
	case PK_TRACED_UNSHARE:
	case PK_TRACED_CLONE:
		note->namespaces =
			(uint32_t)args[0] &
			(NEW_NAMESPACES | (role == PK_TRACED_UNSHARE ? CLONE_NEWTIME : 0));
		return note->namespaces ? flags_in_namespaces(point, note) : 0;
	case PK_TRACED_PEEK:
		/* A debugger reads its process's memory all the time. */
		return !is_refusal(note->error) && PK_TAKE(point->process->has_peeked, true)
			       ? 0
			       : flags_of_tracing(note, args[0]);
	case PK_TRACED_PTRACE:
		return args[0] == PTRACE_TRACEME || args[0] == PTRACE_ATTACH ||
				       args[0] == PTRACE_SEIZE
			       ? flags_of_tracing(note, args[0] == PTRACE_TRACEME ? 0 : args[1])
			       : 0;
	case PK_TRACED_MKNOD:
		return flags_of_mknod(args + 1);
	case PK_TRACED_MKNODAT:
		return flags_of_mknod(args + 2);
	default:
		return 0;
	}
}

/* The daemon keeps it if it is an escape call, or one that a rule names. */
static void tell_call(const struct pk_point *point, const Pk__Point__Call *call,
		      const struct pk_traced_call *known)
{
	const uint64_t args[] = {call->arg1, call->arg2, call->arg3,
				 call->arg4, call->arg5, call->arg6};
	struct pk_trace_note *note = pk_point_begin(point, PK_EVENT_SYSCALL);

	note->call = (uint32_t)call->number;
	memcpy(note->args, args, sizeof(args));
	note->error = pk_result_error(call->result);
	note->result = note->error ? 0 : (uint64_t)call->result->value;
	note->flags = (known ? flags_of_call(point, known->role, note) : 0) |
		      (note->error ? PK_F_FAILED : 0);
	if (known && known->role == PK_TRACED_CLONE && note->namespaces && !note->error)
		return;
	if (note->namespaces & CLONE_NEWUSER && !note->error)
		point->process->life.has_own_users = true;
	pk_point_tell(point);
}

void pk_on_call(const struct pk_point *point, void *message)
{
	const Pk__Point__Call *call = message;
	const struct pk_traced_call *known = pk_traced_call_find(call->number);

	if (known && known->role == PK_TRACED_LIBC_INIT)
		pk_execs_name_late(point);
	if (known && known->role == PK_TRACED_EXEC)
		pk_execs_follow_call(point, call->result);
	if (!call->result || !pk_traced_call_name(call->number))
		return;
	if (known && known->role == PK_TRACED_LISTEN && !call->result->error)
		pk_descriptors_listen(point, (int32_t)call->arg1);
	tell_call(point, call, known);
}
