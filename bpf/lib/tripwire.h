/* Rules that kill on one occurrence are tested in the hook, and need no daemon. */
#pragma once

#include "bpf/lib/tool_call.h"

/* From a program's name to a bit for each tripwire that names it. */
PK_MAP(trip_programs, LPM_TRIE, struct pk_program_key, __u32, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);

/* A process that the table had no room for is still known by its file, while it is running. */
static __always_inline void read_program(const struct pk_wire_process *process, __u32 pid,
					 char *name)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();

	name[0] = '\0';
	if (process)
		bpf_probe_read_kernel(name, PK_PROGRAM_MAX, process->program);
	else if (pid && pid == (__u32)BPF_CORE_READ(task, tgid))
		bpf_probe_read_kernel_str(
			name, PK_PROGRAM_MAX,
			BPF_CORE_READ(task, mm, exe_file, f_path.dentry, d_name.name));
}

static __always_inline __u32 lowest_bit(__u32 mask)
{
	__u32 below = ~mask & (mask - 1);

	below -= below >> 1 & 0x55555555;
	below = (below & 0x33333333) + (below >> 2 & 0x33333333);
	return ((below + (below >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;
}

/* Contains the sandbox, or a tool call, if the fact trips a wire. Says whether that is news. */
__global int tripwire_test(struct pk_slot *slot, struct pk_fact *fact)
{
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	struct pk_wire_tripwires *wires;
	struct pk_program_key key = {};
	struct pk_wire_tool_call *call;
	struct pk_wire_process *process;
	__u32 *found, named = 0, tripped;

	if (!policy || !fact || fact->kind >= PK_EVENT_KINDS)
		return false;
	wires = &policy->tripwires;
	tripped = wires->by_kind[AT_MOST(fact->kind, PK_EVENT_KINDS - 1)];
	for (__u32 i = 0; i < 8; i++)
		tripped &= wires->by_flags[i][WITHIN(fact->flags >> 4 * i, 16)];
	if (fact->kind == PK_EVENT_LIMIT)
		tripped &= wires->by_resource[WITHIN(fact->limit.resource, 8)];
	if (fact->kind == PK_EVENT_SYSCALL)
		tripped &= ~wires->need_call | fact->act.tripwires;
	if (!tripped)
		return false;

	key.bits = (sizeof(key) - sizeof(key.bits)) * 8;
	key.policy = (__u16)slot->policy;
	process = process_in(slot, fact->pid);
	if (process && process->command[0]) {
		bpf_probe_read_kernel(key.text, PK_PROGRAM_MAX, process->command);
		found = bpf_map_lookup_elem(&trip_programs, &key);
		named = found ? *found : 0;
	}
	read_program(process, fact->pid, key.text);
	found = bpf_map_lookup_elem(&trip_programs, &key);
	named |= found ? *found : 0;
	tripped &= ~(wires->need_program & ~named);
	tripped &= ~(wires->shun_program & (key.text[0] ? named : ~0U));

	call = tripped ? tool_call_of(process) : NULL;
	if (call && !(tripped & ~wires->call_only)) {
		if (!contain_tool_call(call))
			return false;
		bpf_probe_read_kernel(call->rule, PK_RULE_ID_MAX,
				      wires->rules[WITHIN(lowest_bit(tripped), PK_TRIPWIRES_MAX)]);
		return true;
	}
	if (call)
		tripped &= ~wires->call_only;
	if (!tripped || bpf_ktime_get_ns() < shared.no_kills_until || !contain(slot))
		return false;

	bpf_probe_read_kernel(slot->cause.rule, PK_RULE_ID_MAX,
			      wires->rules[WITHIN(lowest_bit(tripped), PK_TRIPWIRES_MAX)]);
	bpf_probe_read_kernel(slot->cause.program, PK_PROGRAM_MAX, key.text);
	slot->cause.life = slot->life;
	slot->cause.pid = fact->pid;
	slot->cause.time = bpf_ktime_get_ns();
	return true;
}
