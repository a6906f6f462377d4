/* What userspace asks about tool calls. None of these is attached to anything. */
#include "bpf/lib/exec.h"
#include "bpf/lib/tool_call_life.h"

/* Makes a process, which stands still and is yet to run the command, the first of a call. */
SEC("raw_tp")
int ask_call_begin(struct bpf_raw_tracepoint_args *call)
{
	__u32 pid = (__u32)call->args[1];
	__u32 number = (__u32)call->args[2];
	struct pk_slot *slot = slot_at((__u32)call->args[0]);
	struct pk_wire_process *process = slot ? process_in(slot, pid) : NULL;
	int r;

	if (!process)
		return -ESRCH;
	r = process->call == number ? 0 : begin_tool_call(slot, pid, number, true);
	if (r < 0)
		return r;
	process->preparing = true;
	enter_new_tools(slot, process, (__u32)(call->args[2] >> 32));
	return 0;
}

SEC("raw_tp")
int ask_call_kill(struct bpf_raw_tracepoint_args *call)
{
	struct pk_wire_tool_call *found = tool_call_at(call->args[1], (__u32)call->args[2]);

	if (!found)
		return -ESRCH;
	contain_tool_call(found);
	return 0;
}
