/*
 * A container runtime's own work scores nothing. A process is the runtime's from when it is put in
 * the container from outside until it runs the workload, and so are the children that it makes by
 * then. No name or file counts for anything. Some runtimes run the workload with no exec, so the
 * pardon also ends by itself.
 */
#pragma once

#include "bpf/lib/sandbox.h"

/* A runtime has no business on the network, and its use counts like any other. */
#define UNPARDONED                                                               \
	(1U << PK_EVENT_EXIT | 1U << PK_EVENT_CONNECT | 1U << PK_EVENT_FAILURE | \
	 1U << PK_EVENT_LOOKUP | 1U << PK_EVENT_ANSWER | 1U << PK_EVENT_LIMIT |  \
	 1U << PK_EVENT_TAMPER)

static __always_inline bool is_preparing(const struct pk_wire_process *process)
{
	return process && process->preparing &&
	       (!process->pardon_ends || bpf_ktime_get_ns() < process->pardon_ends);
}

__global int is_pardoned(struct pk_slot *slot, struct pk_fact *fact)
{
	if (!slot || !fact || slot->kind == PK_SLOT_PLAIN || fact->kind >= PK_EVENT_KINDS ||
	    UNPARDONED >> fact->kind & 1)
		return false;
	return slot->kind == PK_SLOT_OPAQUE || is_preparing(process_in(slot, fact->pid));
}

/* With the table full, a process of the sandbox's own could pass for a newcomer. */
static __always_inline bool newcomer_is_runtime(const struct pk_slot *slot)
{
	return slot->kind == PK_SLOT_OPAQUE ||
	       (slot->kind == PK_SLOT_CONTAINER && !slot->untracked);
}

/*
 * runc and crun run a sealed copy of themselves, by its descriptor. They do that first of all: as
 * the child of a process outside the container, whose mounts they still share.
 */
static __always_inline bool is_runtimes_exec(const struct pk_slot *slot, struct task_struct *task,
					     const char *invoked)
{
	struct pk_wire_process *process = process_in(slot, (__u32)task->tgid);

	if (slot->kind != PK_SLOT_CONTAINER)
		return slot->kind == PK_SLOT_OPAQUE;
	return is_preparing(process) && !process_in(slot, (__u32)task->real_parent->tgid) &&
	       BPF_CORE_READ(task, nsproxy, mnt_ns) ==
		       BPF_CORE_READ(task, real_parent, nsproxy, mnt_ns) &&
	       (bpf_strncmp(invoked, sizeof("/proc/self/") - 1, "/proc/self/") == 0 ||
		bpf_strncmp(invoked, sizeof("/dev/fd/") - 1, "/dev/fd/") == 0);
}
