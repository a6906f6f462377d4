/*
 * A tool call is a process that was put in a sandbox from outside, with all its descendants. It
 * lasts for as long as any of them does, has an account of its own, and can be killed alone.
 */
#pragma once

#include "bpf/lib/sandbox.h"

PK_MAP(tool_calls, HASH, struct pk_tool_call_key, struct pk_wire_tool_call, SIZED_AT_LOAD,
       BPF_F_NO_PREALLOC);

static __always_inline struct pk_wire_tool_call *tool_call_at(__u64 life, __u32 number)
{
	struct pk_tool_call_key key = {.life = life, .number = number};

	return settings.fleet && number ? bpf_map_lookup_elem(&tool_calls, &key) : NULL;
}

static __always_inline struct pk_wire_tool_call *tool_call_of(const struct pk_wire_process *process)
{
	return process ? tool_call_at(process->life, process->call) : NULL;
}

static __always_inline __u32 call_number_of(const struct pk_slot *slot, __u32 pid)
{
	struct pk_wire_process *process =
		settings.fleet && slot->calls ? process_in(slot, pid) : NULL;

	return process ? process->call : 0;
}

__global int charge_tool_call(struct pk_slot *slot, __u32 number, __u32 resource_index,
			      __s64 amount)
{
	struct pk_wire_tool_call *call = slot ? tool_call_at(slot->life, number) : NULL;
	__u64 resource = AT_MOST(resource_index, PK_COUNTED - 1);
	__s64 used;

	if (!call)
		return 0;
	used = __sync_fetch_and_add(&call->used[resource], amount) + amount;
	if (resource == PK_RES_PROCESSES)
		call->peak_processes = max(call->peak_processes, used);
	else if (resource == PK_RES_TASKS)
		call->peak_tasks = max(call->peak_tasks, used);
	return 0;
}

/* From here on, each of its tasks dies as its next syscall returns. */
static __always_inline bool contain_tool_call(struct pk_wire_tool_call *call)
{
	if (__sync_val_compare_and_swap(&call->state, PK_TOOL_CALL_LIVE, PK_TOOL_CALL_CONTAINED) !=
	    PK_TOOL_CALL_LIVE)
		return false;
	__sync_fetch_and_add(&shared.contained, 1);
	return true;
}

static __always_inline bool is_in_contained_call(const struct pk_wire_process *process)
{
	struct pk_wire_tool_call *call = tool_call_of(process);

	return call && call->state == PK_TOOL_CALL_CONTAINED;
}
