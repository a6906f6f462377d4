#include "gvisor/note.h"

#include <netinet/in.h>

#include "base/text.h"
#include "gvisor/calls.h"
#include "model/mask.h"

#define VARIABLES_MAX 2048

/* The flags that a note may have. Whatever a policy decides, the daemon does. */
static const uint32_t facts[PK_EVENT_KINDS] = {
	[PK_EVENT_EXEC] = PK_F_TRUNCATED | PK_F_MEMFD | PK_F_DELETED | PK_F_SOCKET_STDIO |
			  PK_F_FRESH | PK_F_WRITTEN,
	[PK_EVENT_SOCKET] = PK_F_PACKET,
	[PK_EVENT_SYSCALL] = PK_F_ESCAPE | PK_F_FAILED | PK_F_CONFINED,
	[PK_EVENT_FILE] = PK_F_TRUNCATED | PK_F_FAILED | PK_F_UNPERMITTED | PK_F_WRITE |
			  PK_F_SENSITIVE | PK_F_ROUTINE,
};

static bool is_terminated(const char *text, size_t len)
{
	return !len || !text[len - 1];
}

static bool is_whole(const struct pk_trace_note *note, size_t size)
{
	return size >= offsetof(struct pk_trace_note, text) && size == pk_trace_note_size(note) &&
	       note->path_len <= PK_NOTE_PATH_MAX && note->argv_len <= PK_NOTE_ARGV_MAX &&
	       note->env_len <= PK_NOTE_ENV_MAX && is_terminated(note->text, note->path_len) &&
	       is_terminated(note->text + note->path_len, note->argv_len) &&
	       is_terminated(note->text + note->path_len + note->argv_len, note->env_len) &&
	       is_terminated(note->program, sizeof(note->program)) &&
	       is_terminated(note->command, sizeof(note->command)) &&
	       is_terminated(note->script, sizeof(note->script));
}

static const char *unless_empty(const char *text)
{
	return *text ? text : NULL;
}

static bool decode_act(const struct pk_trace_note *note, struct pk_event *event)
{
	event->error = note->error;
	event->act.syscall = pk_traced_call_name(note->call);
	event->act.path = note->path_len ? note->text : NULL;
	memcpy(event->act.args, note->args, sizeof(event->act.args));
	event->act.result = note->result;
	event->act.target = note->target;
	event->act.bits = 64;
	event->act.operation = note->operation;
	event->act.door = note->door;
	event->act.namespaces = note->namespaces;
	return event->act.syscall && note->error < 4096 && note->operation <= PK_OP_BPF &&
	       note->door <= PK_DOOR_RUNTIME_SOCKET &&
	       (event->act.path || event->kind != PK_EVENT_FILE);
}

bool pk_trace_note_decode(const struct pk_trace_note *note, size_t size, struct pk_event *event)
{
	if (!is_whole(note, size) || note->kind >= PK_EVENT_KINDS ||
	    note->flags & ~facts[note->kind] || !note->pid != (note->kind == PK_EVENT_LOSS))
		return false;
	*event = (struct pk_event){.kind = (enum pk_event_kind)note->kind,
				   .flags = note->flags,
				   .count = 1,
				   .pid = note->pid,
				   .ppid = note->ppid,
				   .uid = note->uid,
				   .image = note->image,
				   .program = unless_empty(note->program),
				   .traced = true};

	switch (event->kind) {
	case PK_EVENT_FORK:
		return true;
	case PK_EVENT_EXEC:
		event->exec.exe = note->path_len ? note->text : NULL;
		event->exec.command = unless_empty(note->command);
		event->exec.script = unless_empty(note->script);
		event->exec.argv = note->text + note->path_len;
		event->exec.argv_len = note->argv_len;
		event->exec.input_pipe = note->pipes[0];
		event->exec.output_pipe = note->pipes[1];
		return true;
	case PK_EVENT_EXIT:
		event->exit.status = note->status;
		return true;
	case PK_EVENT_CONNECT:
	case PK_EVENT_LISTEN:
		event->net.dest = note->dest;
		event->net.protocol = note->protocol;
		return true;
	case PK_EVENT_SOCKET:
		event->net.family = AF_PACKET;
		return true;
	case PK_EVENT_SYSCALL:
	case PK_EVENT_FILE:
		return decode_act(note, event);
	case PK_EVENT_PRIVILEGE:
		event->act.gain = note->gain;
		return note->gain == PK_GAIN_SETUID || note->gain == PK_GAIN_SETGID;
	case PK_EVENT_LOSS:
		event->count = note->lost;
		return note->lost;
	default:
		return false;
	}
}

static bool is_wanted(const char *variable, const struct pk_wanted_signals *wanted)
{
	for (size_t i = 0; i < wanted->variable_count; i++)
		if (pk_text_after(variable, wanted->variables[i]))
			return true;
	return false;
}

void pk_trace_note_variables(const struct pk_trace_note *note,
			     const struct pk_wanted_signals *wanted, struct pk_buf *lines)
{
	const char *env = note->text + note->path_len + note->argv_len;
	__autobuf struct pk_buf chosen = {};

	for (size_t at = 0; wanted->variable_count && at < note->env_len;
	     at += strlen(env + at) + 1)
		if (is_wanted(env + at, wanted))
			pk_buf_append(&chosen, env + at, strlen(env + at) + 1);
	if (!chosen.len)
		return;
	pk_mask_argv(chosen.data, chosen.len, VARIABLES_MAX, lines);
	if (!lines->len)
		return;
	pk_buf_truncate(lines, MIN(lines->len - 1, VARIABLES_MAX - 1));
	for (size_t i = 0; i < lines->len; i++)
		lines->data[i] = (char)(lines->data[i] == '\n' ? ' ' : lines->data[i] ?: '\n');
}
