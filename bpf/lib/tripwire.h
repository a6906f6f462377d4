/* Rules that kill on one occurrence are tested in the hook, and need no daemon. */
#pragma once

#include "bpf/lib/sequence.h"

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

static __always_inline __u32 content_with_sets(const struct pk_wire_tripwires *wires,
					       const struct pk_fact *fact)
{
	__u32 sets =
		fact->kind == PK_EVENT_FILE || fact->kind == PK_EVENT_CHMOD ? fact->act.sets : 0;
	__u32 content = ~wires->need_set;

	sets &= wires->seen_sets;
	if (fact->flags & PK_F_WATCHED && !sets)
		return 0;
	/* With no branch, so that the verifier has one path to follow. */
	for (__u32 i = 0; wires->need_set && i < PK_TRIPWIRES_MAX; i++) {
		__u64 any = wires->sets[i].any, shunned = sets & wires->sets[i].none;

		content |= (__u32)((((any - 1) | -(any & sets)) & (shunned - 1)) >> 63) << i;
	}
	return fact->flags & PK_F_WATCHED && !(sets & wires->own_sets) ? content & wires->sees_packs
								       : content;
}

static __always_inline __u32 content_with_lists(const struct pk_wire_tripwires *wires, __u64 lists)
{
	__u32 covered = 0;

	for (__u32 i = 0; i < PK_STEP_LISTS_MAX; i++)
		covered |= wires->by_list[i] * (__u32)(lists >> i & 1);
	return ~(wires->need_list & ~covered) & ~(wires->shun_list & covered);
}

/* Of these tripwires, those that are content with the program. */
__global int content_with_program(struct pk_slot *slot, __u32 pid, __u32 tripped, __u32 is_send)
{
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	struct pk_program_key key = {.bits = PK_KEY_BITS(key)};
	struct pk_wire_process *process;
	__u32 *found, named = 0;

	if (!policy ||
	    !(tripped & (policy->tripwires.need_program | policy->tripwires.shun_program)))
		return (int)tripped;
	key.policy = (__u16)slot->policy;
	process = process_in(slot, pid);
	if (process && process->command[0]) {
		bpf_probe_read_kernel(key.text, PK_PROGRAM_MAX, process->command);
		found = bpf_map_lookup_elem(&trip_programs, &key);
		named = found ? *found : 0;
	}
	read_program(process, pid, key.text);
	found = bpf_map_lookup_elem(&trip_programs, &key);
	named |= found ? *found : 0;
	tripped &= ~(policy->tripwires.need_program & ~named);
	/* Nobody dies for want of a name. But what a process leaves unsent is not thereby exempt.
	 */
	named = key.text[0] || is_send ? named : ~0U;
	return (int)(tripped & ~(policy->tripwires.shun_program & named));
}

__global int tripwires_met(struct pk_slot *slot, struct pk_fact *fact)
{
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	struct pk_wire_tripwires *wires;
	__u32 met;

	if (!policy || !fact || fact->kind >= PK_EVENT_KINDS)
		return 0;
	wires = &policy->tripwires;
	met = wires->by_kind[AT_MOST(fact->kind, PK_EVENT_KINDS - 1)];
	for (__u32 i = 0; i < 8; i++)
		met &= wires->by_flags[i][WITHIN(fact->flags >> 4 * i, 16)];
	if (fact->kind == PK_EVENT_LIMIT)
		met &= wires->by_resource[WITHIN(fact->limit.resource, 8)];
	if (fact->kind == PK_EVENT_SYSCALL)
		met &= ~wires->need_call | fact->act.tripwires;
	met &= met && settings.files ? content_with_sets(wires, fact)
				     : ~wires->need_set | wires->shuns_sets;
	if (settings.sequences && met & (wires->need_list | wires->shun_list))
		met &= content_with_lists(wires, fact->net.detail);
	return (int)met;
}

/* Contains the sandbox, or the process's tool call. Says whether that is news. */
__global int trip(struct pk_slot *slot, __u32 pid, __u32 tripped)
{
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	struct pk_wire_tripwires *wires;
	struct pk_wire_tool_call *call;
	struct pk_wire_process *process;

	if (!policy)
		return false;
	wires = &policy->tripwires;
	process = process_in(slot, pid);
	call = tool_call_of(process);
	if (call && !(tripped & ~wires->call_only)) {
		if (!contain_tool_call(call))
			return false;
		bpf_probe_read_kernel(call->rule, PK_RULE_ID_MAX,
				      wires->rules[WITHIN(lowest_bit(tripped), PK_TRIPWIRES_MAX)]);
		return true;
	}
	if (call)
		tripped &= ~wires->call_only;
	if (bpf_ktime_get_ns() < shared.no_kills_until || !contain(slot))
		return false;

	bpf_probe_read_kernel(slot->cause.rule, PK_RULE_ID_MAX,
			      wires->rules[WITHIN(lowest_bit(tripped), PK_TRIPWIRES_MAX)]);
	read_program(process, pid, slot->cause.program);
	slot->cause.life = slot->life;
	slot->cause.pid = pid;
	slot->cause.time = bpf_ktime_get_ns();
	return true;
}

/*
 * Advances the sequences, and sets the fact's `completes`. Says whether it has just contained the
 * sandbox or a call. It may be given the same fact again.
 */
__global int tripwire_test(struct pk_slot *slot, struct pk_fact *fact)
{
	__u32 met = (__u32)tripwires_met(slot, fact), completed = 0;
	struct pk_wire_policy *policy = met && slot ? policy_of(slot) : NULL;

	if (!policy || !fact)
		return false;
	met = (__u32)content_with_program(slot, fact->pid, met, fact->kind == PK_EVENT_SEND);
	if (settings.sequences && met & policy->tripwires.steps) {
		for (__u32 i = 0; i < PK_SEQUENCES_MAX && policy->sequences[i].rule; i++)
			completed |= sequence_advance(slot, fact, policy, i, met);
		met = (met & ~policy->tripwires.steps) | (completed & ~policy->tripwires.denying);
		if (completed)
			fact->completes = (__u8)(lowest_bit(met & completed ?: completed) + 1);
	}
	return met && !policy->observe && trip(slot, fact->pid, met);
}
