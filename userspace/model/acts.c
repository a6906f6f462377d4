#include "model/acts.h"

#include <linux/sched.h>
#include <stdio.h>

#include "base/text.h"

static const struct operation {
	const char *word;
	const char *done;
	const char *tried;
} operations[] = {
	[PK_OP_NONE] = {NULL, "used", "tried to use"},
	[PK_OP_OPEN] = {"open", "opened", "tried to open"},
	[PK_OP_CREATE] = {"create", "made", "tried to make"},
	[PK_OP_REMOVE] = {"remove", "removed", "tried to remove"},
	[PK_OP_RENAME] = {"rename", "renamed to or from", "tried to rename to or from"},
	[PK_OP_LINK] = {"link", "linked", "tried to link"},
	[PK_OP_TRUNCATE] = {"truncate", "truncated", "tried to truncate"},
	[PK_OP_CONNECT] = {"connect", "connected to", "tried to connect to"},
	[PK_OP_SIGNAL] = {"signal", "signalled", "tried to signal"},
	[PK_OP_TRACE] = {"trace", "traced", "tried to trace"},
	[PK_OP_BPF] = {"bpf", "took hold of", "tried to take hold of"},
};

const char *pk_operation_word(uint64_t number)
{
	return number < ARRAY_SIZE(operations) ? operations[number].word : NULL;
}

const char *pk_door_word(uint64_t number)
{
	static const char *const words[] = {
		[PK_DOOR_RUNTIME_SOCKET] = "runtime_socket",
		[PK_DOOR_KERNEL_HELPER] = "kernel_helper",
		[PK_DOOR_SYSRQ] = "sysrq",
		[PK_DOOR_BLOCK_DEVICE] = "block_device",
		[PK_DOOR_PROCESS_ROOT] = "process_root",
		[PK_DOOR_PROCESS_MEMORY] = "process_memory",
		[PK_DOOR_PROCESS_ENVIRONMENT] = "process_environment",
	};

	return number < ARRAY_SIZE(words) ? words[number] : NULL;
}

const char *pk_gain_word(uint64_t number)
{
	static const char *const words[] = {
		[PK_GAIN_SETUID] = "setuid",
		[PK_GAIN_SETGID] = "setgid",
		[PK_GAIN_CAPABILITIES] = "capabilities",
		[PK_GAIN_UNEXPLAINED] = "unexplained",
	};

	return number < ARRAY_SIZE(words) ? words[number] : NULL;
}

const char *pk_access_word(uint64_t number)
{
	static const char *const words[] = {
		[PK_ACCESS_READ] = "read",
		[PK_ACCESS_WRITE] = "write",
		[PK_ACCESS_READ | PK_ACCESS_WRITE] = "read_write",
		[PK_ACCESS_MOVE] = "move",
	};

	return number < ARRAY_SIZE(words) ? words[number] : NULL;
}

bool pk_act_forbidden(struct pk_view *view, struct pk_value *value)
{
	uint8_t forbidden = view->event->act.forbidden;

	value->number = forbidden & (PK_ACCESS_READ | PK_ACCESS_WRITE) ?: forbidden;
	return value->number;
}

bool pk_act_namespaces(struct pk_view *view, struct pk_value *value)
{
	value->number = view->event->act.namespaces;
	return value->number;
}

bool pk_act_target(struct pk_view *view, struct pk_value *value)
{
	value->number = view->event->act.target;
	return value->number;
}

bool pk_act_door(struct pk_view *view, struct pk_value *value)
{
	value->number = view->event->act.door;
	return value->number;
}

bool pk_act_call(struct pk_view *view, struct pk_value *value)
{
	const struct pk_event *event = view->event;
	const char *error = event->error ? strerrorname_np((int)(event->error & INT16_MAX)) : NULL;
	char process[32] = "";

	if (event->act.target)
		snprintf(process, sizeof(process), " on process %u", event->act.target);
	snprintf(view->line, PK_LINE_MAX, "%s%s%s%s%s%s", event->act.syscall ?: "a syscall",
		 process, event->act.path ? " on " : "", event->act.path ?: "",
		 error ? ", which failed with " : "", error ?: "");
	value->text = view->line;
	return true;
}

static void describe_namespaces(const struct pk_event *event, struct pk_buf *out)
{
	static const struct {
		uint32_t flag;
		const char *name;
	} kinds[] = {{CLONE_NEWUSER, "user"},	  {CLONE_NEWNS, "mount"}, {CLONE_NEWPID, "PID"},
		     {CLONE_NEWNET, "network"},	  {CLONE_NEWIPC, "IPC"},  {CLONE_NEWUTS, "UTS"},
		     {CLONE_NEWCGROUP, "cgroup"}, {CLONE_NEWTIME, "time"}};
	uint32_t left = event->act.namespaces;
	bool one = !(left & (left - 1));

	pk_buf_printf(out, "%s %snew", event->flags & PK_F_FAILED ? "tried to make" : "made",
		      one ? "a " : "");
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (!(left & kinds[i].flag))
			continue;
		left &= ~kinds[i].flag;
		pk_buf_printf(out, " %s%s", kinds[i].name,
			      !left		  ? ""
			      : left & (left - 1) ? ","
						  : " and");
	}
	pk_buf_puts(out, one ? " namespace by" : " namespaces by");
}

/* The names of these calls do not say what they were used for. */
static bool describe_call(struct pk_view *view, struct pk_value *value)
{
	const struct pk_event *event = view->event;
	const char *call = event->act.syscall ?: "";
	bool failed = event->flags & PK_F_FAILED;
	__autobuf struct pk_buf text = {};

	if (event->act.namespaces)
		describe_namespaces(event, &text);
	else if (pk_streq(call, "setns"))
		pk_buf_printf(&text, "%s a namespace by", failed ? "tried to enter" : "entered");
	else if (pk_streq(call, "ptrace") && event->flags & PK_F_ESCAPE && !event->act.args[0] &&
		 !event->act.target)
		pk_buf_puts(&text, "asked its parent to trace it, by");
	else if (pk_streq(call, "ptrace") && event->flags & PK_F_ESCAPE)
		pk_buf_printf(&text, "%s a trace by", failed ? "tried to begin" : "began");
	else
		pk_buf_puts(&text, "called");
	pk_act_call(view, value);
	pk_buf_printf(&text, " %s", value->text);
	pk_text_copy(view->line, PK_LINE_MAX, pk_buf_str(&text));
	return true;
}

bool pk_act_deed(struct pk_view *view, struct pk_value *value)
{
	static const struct operation writing = {NULL, "opened, to write,", "tried to write"};
	const struct pk_event *event = view->event;
	const struct operation *operation =
		&operations[event->act.operation < ARRAY_SIZE(operations) ? event->act.operation
									  : 0];

	if (event->kind == PK_EVENT_SYSCALL)
		return describe_call(view, value);
	if (event->act.operation == PK_OP_OPEN && event->flags & PK_F_WRITE)
		operation = &writing;
	value->text = event->flags & PK_F_FAILED ? operation->tried : operation->done;
	return true;
}

bool pk_act_asset(struct pk_view *view, struct pk_value *value)
{
	const struct pk_event *event = view->event;

	if (event->act.path)
		snprintf(view->line, PK_LINE_MAX, "file %s", event->act.path);
	else if (event->act.target)
		snprintf(view->line, PK_LINE_MAX, "process %u", event->act.target);
	else
		snprintf(view->line, PK_LINE_MAX, "maps or links");
	value->text = view->line;
	return true;
}
