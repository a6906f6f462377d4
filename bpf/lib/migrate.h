/*
 * A process that leaves its sandbox's cgroup is out of reach of cgroup.kill. If the sandbox has to
 * die for that, the process stays on file, marked as migrated, to be killed by itself.
 */
#pragma once

#include "bpf/lib/act.h"

static __always_inline void mark_migrated(struct pk_slot *slot, struct pk_wire_process *process)
{
	if (!process || __sync_lock_test_and_set(&process->migrated, true))
		return;
	__sync_fetch_and_add(&shared.contained, 1);
	__sync_fetch_and_add(&slot->migrations, 1);
}

/* The process `pid` of the sandbox has come to be outside it. Returns whether it is marked. */
__global int process_left(struct pk_slot *slot, __u32 pid, kernel_ptr cgroup)
{
	struct pk_wire_process *process = slot ? process_in(slot, pid) : NULL;
	struct cgroup *to = (struct cgroup *)cgroup;
	struct act_work *work;
	long size;

	if (!process || is_excused(process))
		return false;
	if (process->migrated)
		return true;

	/* The mark comes first, since userspace looks for it as soon as it has the record. */
	work = act_begin(slot);
	if (!work)
		return false;
	fact_of(work)->kind = PK_EVENT_MIGRATE;
	fact_of(work)->pid = pid;
	size = bpf_probe_read_kernel_str(work->record.path, PK_TEXT_MAX,
					 BPF_CORE_READ(to, kn, name));
	work->path_size = (__u32)max(size, 0);
	tripwire_test(slot, fact_of(work));
	if (slot->contained)
		mark_migrated(slot, process);
	act_report(slot, work);
	act_end(work);
	return process->migrated != 0;
}
