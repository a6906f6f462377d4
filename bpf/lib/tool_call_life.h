/* The beginning and the end of a tool call, and what userspace is told of them. */
#pragma once

#include "bpf/lib/act.h"

#define CALL_VARIABLE "PICKET_CALL="
#define TRACE_VARIABLE "TRACEPARENT="
#define VARIABLE_LEN (sizeof(CALL_VARIABLE) - 1)
/* So far into the environment a name is looked for; and into argv, for `env PICKET_CALL=ID CMD`. */
#define VARIABLES_MAX 1024
#define ARGUMENTS_MAX 8

/* The stack has no room for one. */
static const struct pk_wire_tool_call new_call = {.used[PK_RES_PROCESSES] = 1, .peak_processes = 1};

/* The process must be on file, and in no call. */
__global int begin_tool_call(struct pk_slot *slot, __u32 pid, __u32 number, __u32 launched)
{
	struct pk_wire_process *process = slot ? process_in(slot, pid) : NULL;
	struct pk_tool_call_key key = {.number = number};
	struct pk_wire_tool_call *call;

	if (!process || process->call)
		return -ESRCH;
	key.life = process->life;
	if (bpf_map_update_elem(&tool_calls, &key, &new_call, BPF_NOEXIST) < 0)
		return -ENOSPC;
	call = bpf_map_lookup_elem(&tool_calls, &key);
	if (!call)
		return -ENOSPC;
	call->used[PK_RES_TASKS] = call->peak_tasks = process->threads;
	call->launched = launched;
	process->call = number;
	return 0;
}

struct variable_scan {
	struct act_work *work;
	__u64 at;
	__u64 end;
};

static __always_inline void keep_first(char *to, __u32 size, const char *value)
{
	if (!to[0])
		bpf_probe_read_kernel_str(to, size, value);
}

/* A string that is longer than the buffer takes several steps. */
static long variable_step(__u32 i, struct variable_scan *scan)
{
	struct pk_tool_call_label *label = (void *)scan->work->record.path;
	char *text = scan->work->name.text;
	long size;

	if (scan->at >= scan->end)
		return 1;
	size = read_user_string(text, NAME_TEXT_MAX, (void *)scan->at);
	if (size <= 0)
		return 1;
	scan->at += (__u64)size - (size == NAME_TEXT_MAX);
	if (bpf_strncmp(text, VARIABLE_LEN, CALL_VARIABLE) == 0)
		keep_first(label->id, sizeof(label->id), text + VARIABLE_LEN);
	else if (bpf_strncmp(text, VARIABLE_LEN, TRACE_VARIABLE) == 0)
		keep_first(label->traceparent, sizeof(label->traceparent), text + VARIABLE_LEN);
	return label->id[0] && label->traceparent[0];
}

/*
 * At the first exec of a process that came from outside, whose new program has not run yet. In a
 * container each such process is a call. Elsewhere it takes a name, or picket's having launched it.
 */
__global int name_tool_call(struct pk_slot *slot, __u32 pid)
{
	struct mm_struct *mm = bpf_get_current_task_btf()->mm;
	struct pk_wire_process *process = slot ? process_in(slot, pid) : NULL;
	struct act_work *work = process ? act_begin(slot) : NULL;
	struct variable_scan scan = {work, mm->env_start, mm->env_end};
	struct pk_tool_call_label *label;
	struct pk_wire_tool_call *call;

	if (!work)
		return 0;
	label = (void *)work->record.path;
	__builtin_memset(label, 0, sizeof(*label));
	bpf_loop(VARIABLES_MAX, variable_step, &scan, 0);
	scan = (struct variable_scan){work, mm->arg_start, mm->arg_end};
	if (!process->call)
		bpf_loop(ARGUMENTS_MAX, variable_step, &scan, 0);

	if (!process->call && (label->id[0] || slot->kind == PK_SLOT_CONTAINER) &&
	    begin_tool_call(slot, pid, __sync_fetch_and_add(&slot->calls, 1) + 1, false) < 0)
		count_loss(slot);
	call = tool_call_of(process);
	if (call) {
		fact_of(work)->kind = PK_NOTE_CALL_BEGAN;
		fact_of(work)->tool_call.number = process->call;
		fact_of(work)->tool_call.launched = call->launched;
		send_long(slot, &work->record.head,
			  offsetof(struct pk_act_record, path) + sizeof(*label), URGENT);
	}
	act_end(work);
	return 0;
}

__global int report_call_gone(struct pk_slot *slot, __u32 number, __u32 was_contained)
{
	struct pk_wire_tool_call *call = slot ? tool_call_at(slot->life, number) : NULL;
	struct act_work *work = call ? act_begin(slot) : NULL;

	if (!work)
		return 0;
	fact_of(work)->kind = PK_NOTE_CALL_GONE;
	fact_of(work)->tool_call.number = number;
	fact_of(work)->tool_call.was_contained = was_contained;
	bpf_probe_read_kernel(work->record.path, sizeof(*call), call);
	send_long(slot, &work->record.head, offsetof(struct pk_act_record, path) + sizeof(*call),
		  URGENT);
	act_end(work);
	return 0;
}

/* One of the call's processes is off the file. `slot` is NULL if its sandbox is no more. */
static __always_inline void leave_tool_call(struct pk_slot *slot, __u64 life, __u32 number,
					    int threads)
{
	struct pk_tool_call_key key = {.life = life, .number = number};
	struct pk_wire_tool_call *call = tool_call_at(life, number);
	bool was_contained;

	if (!call)
		return;
	__sync_fetch_and_sub(&call->used[PK_RES_TASKS], threads);
	if (__sync_fetch_and_add(&call->used[PK_RES_PROCESSES], -1) > 1)
		return;
	was_contained =
		__sync_lock_test_and_set(&call->state, PK_TOOL_CALL_GONE) == PK_TOOL_CALL_CONTAINED;
	if (was_contained)
		__sync_fetch_and_sub(&shared.contained, 1);
	report_call_gone(slot, number, was_contained);
	bpf_map_delete_elem(&tool_calls, &key);
}
