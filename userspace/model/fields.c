#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/text.h"
#include "model/acts.h"
#include "model/field.h"

static bool text(struct pk_value *value, const char *string)
{
	value->text = string;
	return string;
}

static bool get_event(struct pk_view *view, struct pk_value *value)
{
	value->number = view->event->kind;
	return true;
}

static bool get_exe(struct pk_view *view, struct pk_value *value)
{
	return text(value, pk_view_program(view).exe);
}

static bool get_command(struct pk_view *view, struct pk_value *value)
{
	return text(value, pk_view_program(view).command);
}

static bool get_script(struct pk_view *view, struct pk_value *value)
{
	return text(value, pk_view_program(view).script);
}

static bool get_argv(struct pk_view *view, struct pk_value *value)
{
	struct pk_invocation program = pk_view_program(view);
	size_t len = MIN(program.argv_len, PK_LINE_MAX - 1);

	if (!len)
		return false;
	for (size_t i = 0; i < len; i++)
		view->line[i] = (char)(program.argv[i] ?: ' ');
	view->line[len - !program.argv[len - 1]] = '\0';
	return text(value, view->line);
}

static bool get_arg(struct pk_view *view, struct pk_value *value)
{
	struct pk_invocation program = pk_view_program(view);
	size_t len;

	if (value->number >= program.argv_len)
		return false;
	len = strnlen(program.argv + value->number,
		      MIN(program.argv_len - value->number, PK_LINE_MAX - 1));
	memcpy(view->line, program.argv + value->number, len);
	view->line[len] = '\0';
	value->number += len + 1;
	return text(value, view->line);
}

static bool next_part(struct pk_view *view, struct pk_value *value, const char *list, char between)
{
	const char *start = value->cursor ?: list, *end;

	if (!start || !*start)
		return false;
	end = strchrnul(start, between);
	value->cursor = end + (*end != '\0');
	pk_text_copy(view->line, MIN((size_t)(end - start) + 1, PK_LINE_MAX), start);
	return text(value, view->line);
}

static bool get_set(struct pk_view *view, struct pk_value *value)
{
	return next_part(view, value, view->event->act.sets, ' ');
}

static bool get_env(struct pk_view *view, struct pk_value *value)
{
	return next_part(view, value, view->event->exec.env, '\n');
}

static bool get_feeder_command(struct pk_view *view, struct pk_value *value)
{
	return text(value, view->event->pipe.feeder_command);
}

static bool get_mode(struct pk_view *view, struct pk_value *value)
{
	snprintf(view->line, PK_LINE_MAX, "%04o", view->event->act.mode);
	return text(value, view->line);
}

#define PREDICATE(name, holds)                                               \
	static bool get_##name(struct pk_view *view, struct pk_value *value) \
	{                                                                    \
		value->number = !!(view->event->holds);                      \
		return true;                                                 \
	}
PREDICATE(novel, novelty)
PREDICATE(piped, exec.input_pipe)
PREDICATE(setuid, act.mode &S_ISUID)
PREDICATE(setgid, act.mode &S_ISGID)
PREDICATE(executable, act.mode &(S_IXUSR | S_IXGRP | S_IXOTH))

static const struct pk_image *next_ancestor(struct pk_view *view, struct pk_value *value)
{
	const struct pk_image *last = value->cursor;

	value->cursor = last ? last->parent : pk_view_parent(view);
	return value->cursor;
}

static bool get_ancestor(struct pk_view *view, struct pk_value *value)
{
	const struct pk_image *image = next_ancestor(view, value);

	return image && text(value, image->program.name ?: "");
}

static bool get_ancestor_exe(struct pk_view *view, struct pk_value *value)
{
	const struct pk_image *image = next_ancestor(view, value);

	return image && text(value, image->program.exe ?: "");
}

static bool get_ancestor_script(struct pk_view *view, struct pk_value *value)
{
	const struct pk_image *image;

	do
		image = next_ancestor(view, value);
	while (image && !image->program.script);
	return image && text(value, image->program.script);
}

static bool get_tool(struct pk_view *view, struct pk_value *value)
{
	while (value->number < PK_TOOLS_MAX)
		if (view->event->tools >> value->number++ & 1)
			return text(value, view->tool_names[value->number - 1]);
	return false;
}

static bool get_exit_code(struct pk_view *view, struct pk_value *value)
{
	value->number = WEXITSTATUS(view->event->exit.status);
	return WIFEXITED(view->event->exit.status);
}

static bool get_signal(struct pk_view *view, struct pk_value *value)
{
	value->number = WTERMSIG(view->event->exit.status);
	return value->number;
}

static bool get_name(struct pk_view *view, struct pk_value *value)
{
	return text(value, view->name);
}

static bool get_dest(struct pk_view *view, struct pk_value *value)
{
	value->endpoint = view->event->net.dest;
	value->text = view->event->kind == PK_EVENT_LOOKUP ? NULL : view->name;
	return true;
}

static bool get_host(struct pk_view *view, struct pk_value *value)
{
	get_dest(view, value);
	value->endpoint.port = 0;
	return true;
}

static bool get_measure(struct pk_view *view, struct pk_value *value)
{
	if (!view->event->limit.budget)
		return text(value, pk_resources[view->event->limit.resource].measure);
	snprintf(view->line, PK_LINE_MAX, "sent to %s", view->event->limit.budget);
	return text(value, view->line);
}

static bool get_hello(struct pk_view *view, struct pk_value *value)
{
	value->number = view->event->net.hello;
	return value->number;
}

static bool get_error(struct pk_view *view, struct pk_value *value)
{
	value->number = view->event->error;
	return value->number;
}

#define GROWTH(name, resource)                                               \
	static bool get_##name(struct pk_view *view, struct pk_value *value) \
	{                                                                    \
		value->number = view->event->growth.of[resource];            \
		return true;                                                 \
	}
GROWTH(process_growth, PK_RES_PROCESSES)
GROWTH(memory_growth, PK_RES_MEMORY)
GROWTH(disk_growth, PK_RES_DISK)

#define WORD(words, number) ((number) < ARRAY_SIZE(words) ? (words)[number] : NULL)

static const char *kind_word(uint64_t number)
{
	return number < PK_EVENT_KINDS ? pk_kinds[number].name : NULL;
}

static const char *resource_word(uint64_t number)
{
	return number < PK_RESOURCES ? pk_resources[number].name : NULL;
}

static const char *protocol_word(uint64_t number)
{
	static const char *const words[] = {
		[IPPROTO_ICMP] = "icmp",     [IPPROTO_TCP] = "tcp",   [IPPROTO_UDP] = "udp",
		[IPPROTO_ICMPV6] = "icmpv6", [IPPROTO_SCTP] = "sctp", [IPPROTO_UDPLITE] = "udplite",
		[IPPROTO_RAW] = "raw",
	};

	return WORD(words, number);
}

static const char *family_word(uint64_t number)
{
	static const char *const words[] = {
		[AF_INET] = "inet",   [AF_INET6] = "inet6", [AF_PACKET] = "packet",
		[AF_VSOCK] = "vsock", [AF_XDP] = "xdp",
	};

	return WORD(words, number);
}

static const char *hello_word(uint64_t number)
{
	static const char *const words[] = {
		[PK_HELLO_NAMED] = "named",
		[PK_HELLO_NAMELESS] = "nameless",
		[PK_HELLO_UNREADABLE] = "unreadable",
	};

	return WORD(words, number);
}

static const char *error_word(uint64_t number)
{
	return number && number <= INT16_MAX ? strerrorname_np((int)number) : NULL;
}

static const char *signal_word(uint64_t number)
{
	return number && number < NSIG ? sigabbrev_np((int)number) : NULL;
}

#define ON(kind) PK_KIND(PK_EVENT_##kind)
#define ALL PK_ALL_KINDS
#define NET (ON(CONNECT) | ON(FAILURE) | ON(LOOKUP) | ON(ANSWER) | ON(LISTEN) | ON(SEND))
#define GATED (ON(CONNECT) | ON(LOOKUP))

#define CALLED (ON(SYSCALL) | ON(FILE) | ON(TAMPER))

#define AT(how, member) .storage = (how), .offset = offsetof(struct pk_event, member)
#define NUMBER(member) AT(PK_STORED_NUMBER, member), .size = sizeof((struct pk_event){}.member)
#define TEXT(member) AT(PK_STORED_TEXT, member)
#define FLAG(name, kinds, bit, help)                                                      \
	{                                                                                 \
		name, kinds, PK_TYPE_BOOL, help, .storage = PK_STORED_FLAG, .flag = (bit) \
	}
#define USE(name, type, resource, help)                                   \
	{                                                                 \
		name, ON(SAMPLE), type, help, NUMBER(sample.of[resource]) \
	}
#define ARGUMENT(n)                                                                    \
	{                                                                              \
		"arg" #n, ON(SYSCALL), PK_TYPE_COUNT, "Argument " #n ", as a number.", \
			NUMBER(act.args[n])                                            \
	}

const struct pk_field pk_fields[] = {
	{"event", ALL, PK_TYPE_WORD, "The kind, for a rule that is on several.", .get = get_event,
	 .word = kind_word},
	{"pid", ALL, PK_TYPE_COUNT, "The process, as the host numbers it.", NUMBER(pid),
	 .process = true},
	{"ppid", ALL, PK_TYPE_COUNT, "Its parent.", NUMBER(ppid), .process = true},
	{"uid", ALL, PK_TYPE_COUNT, "Its user, as the host numbers it.", NUMBER(uid),
	 .process = true},
	{"call_id", ALL, PK_TYPE_TEXT, "The id of the tool call that it is part of.", TEXT(call),
	 .quiet = true},
	{"program", ALL, PK_TYPE_TEXT,
	 "The name of the file that it runs; for a multi-call binary, the applet's. A test also tries `command`.",
	 TEXT(program), .also = get_command, .naming = PK_NAMES_PROGRAM, .process = true},
	{"exe", ALL, PK_TYPE_TEXT, "The path of that file.", TEXT(exec.exe), .get = get_exe,
	 .naming = PK_NAMES_PROGRAM_PATH, .process = true},
	{"command", ALL, PK_TYPE_TEXT, "The name that it was run by, if in a system directory.",
	 TEXT(exec.command), .get = get_command, .process = true},
	{"script", ALL, PK_TYPE_TEXT, "The name of its script, or of the module of `python -m`.",
	 TEXT(exec.script), .get = get_script, .naming = PK_NAMES_PROGRAM, .process = true},
	{"argv", ALL, PK_TYPE_TEXT, "Its arguments, joined by spaces.",
	 AT(PK_STORED_ARGV, exec.argv), .get = get_argv, .process = true},
	{"arg", ALL, PK_TYPE_TEXT, "Any one of its arguments.", .get = get_arg, .many = true,
	 .process = true},
	{"parent", ALL, PK_TYPE_TEXT, "The program that started it.", .get = get_ancestor,
	 .naming = PK_NAMES_PROGRAM, .process = true},
	{"ancestor", ALL, PK_TYPE_TEXT, "Any program that led to it, ended or not.",
	 .get = get_ancestor, .naming = PK_NAMES_PROGRAM, .many = true, .process = true},
	{"ancestor_exe", ALL, PK_TYPE_TEXT, "The path of any such program.",
	 .get = get_ancestor_exe, .naming = PK_NAMES_PROGRAM_PATH, .many = true, .process = true},
	{"ancestor_script", ALL, PK_TYPE_TEXT, "The script of any such program.",
	 .get = get_ancestor_script, .naming = PK_NAMES_PROGRAM, .many = true, .process = true},
	{"tool", ALL, PK_TYPE_TEXT, "Any tool whose scope it is in.", .get = get_tool,
	 .many = true},

	FLAG("denied", ALL, PK_F_DENIED, "The policy forbids it, in observe mode too."),
	FLAG("prevented", ALL, PK_F_PREVENTED, "It was refused, and did not happen."),
	FLAG("truncated", ALL, PK_F_TRUNCATED, "A path, a name or the arguments were cut."),
	{"traced", ALL, PK_TYPE_BOOL,
	 "gVisor's trace told of it, or of who did it. Processes and users are then as gVisor numbers them.",
	 NUMBER(traced)},
	{"novel", ALL, PK_TYPE_BOOL, "The policy has a baseline, which has nothing like it.",
	 .get = get_novel, .quiet = true},
	{"novelty", ALL, PK_TYPE_TEXT, "What the baseline lacks, in words.", TEXT(novelty)},
	FLAG("tool_scope", ON(EXEC) | GATED, PK_F_TOOL_SCOPE, "It is outside a tool's lists."),

	FLAG("exec_scope", ON(EXEC), PK_F_EXEC_SCOPE, "It is outside `exec.allow`."),
	FLAG("memfd", ON(EXEC), PK_F_MEMFD, "The program is a memfd."),
	FLAG("deleted", ON(EXEC), PK_F_DELETED, "The program's file has no name left."),
	FLAG("shebang", ON(EXEC), PK_F_SHEBANG, "The kernel ran a script through its interpreter."),
	FLAG("fresh", ON(EXEC), PK_F_FRESH,
	     "The program's file was made or changed since the sandbox began."),
	FLAG("adopted", ON(EXEC), PK_F_ADOPTED, "The process was found running. No rule sees it."),
	FLAG("socket_stdio", ON(EXEC), PK_F_SOCKET_STDIO,
	     "Its input or output is an IP socket that the sandbox made."),
	FLAG("written", ON(EXEC) | ON(SCRIPT), PK_F_WRITTEN,
	     "This sandbox wrote the program's file, or on `script` the script's."),
	{"env", ON(EXEC), PK_TYPE_TEXT,
	 "Any variable of its environment that a rule names, as `NAME=VALUE`.", TEXT(exec.env),
	 .get = get_env, .many = true},
	{"piped", ON(EXEC), PK_TYPE_BOOL, "Its input is a pipe.", .get = get_piped, .quiet = true},
	{"input_pipe", ON(EXEC), PK_TYPE_COUNT, "That pipe's number.", NUMBER(exec.input_pipe),
	 .quiet = true},
	{"output_pipe", ON(EXEC), PK_TYPE_COUNT, "The number of the pipe that is its output.",
	 NUMBER(exec.output_pipe), .quiet = true},

	{"feeder", ON(PIPE), PK_TYPE_TEXT,
	 "The program that writes to it, directly or through others.", TEXT(pipe.feeder),
	 .also = get_feeder_command, .naming = PK_NAMES_PROGRAM},
	{"feeder_command", ON(PIPE), PK_TYPE_TEXT, "The name that that was run by.",
	 TEXT(pipe.feeder_command), .quiet = true},
	{"feeder_pid", ON(PIPE), PK_TYPE_COUNT, "Its process.", NUMBER(pipe.feeder_pid)},

	{"status", ON(EXIT), PK_TYPE_COUNT, "As `wait` gives it.", NUMBER(exit.status),
	 .quiet = true},
	{"exit_code", ON(EXIT), PK_TYPE_COUNT, "The code, if it exited.", .get = get_exit_code},
	{"signal", ON(EXIT), PK_TYPE_WORD, "The signal that ended it, such as `SEGV`.",
	 .get = get_signal, .word = signal_word},

	{"dest", NET, PK_TYPE_DEST, "Address and port. It takes the entries of `network.allow`.",
	 .get = get_dest},
	{"host", NET, PK_TYPE_DEST, "The destination without its port.", .get = get_host,
	 .quiet = true},
	{"addr", NET, PK_TYPE_ADDR, "The address.", AT(PK_STORED_ADDR, net.dest.addr)},
	{"port", NET, PK_TYPE_COUNT, "The port.", NUMBER(net.dest.port)},
	{"name", NET, PK_TYPE_NAME, "The name asked for, or the one that last gave the address.",
	 TEXT(net.name), .get = get_name},
	{"protocol", (NET & ~ON(ANSWER)) | ON(SOCKET), PK_TYPE_WORD,
	 "`tcp`, `udp`, `icmp` and so on.", NUMBER(net.protocol), .word = protocol_word},
	{"error", ON(FAILURE) | CALLED, PK_TYPE_WORD, "Why it failed, such as `ECONNREFUSED`.",
	 NUMBER(error), .get = get_error, .word = error_word},
	{"ttl", ON(ANSWER), PK_TYPE_COUNT, "How many seconds the answer holds.", NUMBER(net.ttl)},
	FLAG("metadata", NET, PK_F_METADATA, "To a cloud metadata address."),
	FLAG("loopback", NET, PK_F_LOOPBACK, "To a loopback address."),
	FLAG("own", NET, PK_F_OWN, "To a port of its own, on loopback or another local address."),
	FLAG("listed", NET, PK_F_LISTED, "Denied by `network.deny`, and not by default."),
	FLAG("resolver", NET, PK_F_RESOLVER, "To a DNS server, where each query is judged apart."),
	FLAG("proxy", NET, PK_F_PROXY, "Reported by a filtering proxy."),
	{"hello", ON(CONNECT), PK_TYPE_WORD,
	 "It is denied for its TLS hello or HTTP request, which is `named` for the host in `name`, `nameless` or `unreadable`.",
	 NUMBER(net.hello), .get = get_hello, .word = hello_word},
	FLAG("search", ON(LOOKUP), PK_F_SEARCH,
	     "An allowed name under the wrong search domain. No rule sees it."),
	{"alias_of", ON(LOOKUP), PK_TYPE_NAME, "The allowed name whose CNAME led to this one.",
	 TEXT(net.alias_of)},
	FLAG("routine", ON(LOOKUP) | ON(SYSCALL) | ON(FILE), PK_F_ROUTINE,
	     "Ordinary programs do it unasked: a listing of a directory, a write to `__pycache__`, or a side lookup about an allowed host, which no rule sees."),

	{"family", ON(SOCKET), PK_TYPE_WORD, "`packet`, `xdp`, `inet` and so on.",
	 NUMBER(net.family), .word = family_word},
	FLAG("packet", ON(SOCKET), PK_F_PACKET, "A socket below IP."),
	FLAG("foreign", ON(SOCKET), PK_F_FOREIGN, "An IP socket made outside the sandbox."),

	USE("processes", PK_TYPE_COUNT, PK_RES_PROCESSES, "Live processes."),
	USE("tasks", PK_TYPE_COUNT, PK_RES_TASKS, "Tasks, with threads and zombies."),
	USE("disk", PK_TYPE_SIZE, PK_RES_DISK, "Net disk growth."),
	USE("files", PK_TYPE_COUNT, PK_RES_FILES, "Net new files."),
	USE("egress", PK_TYPE_SIZE, PK_RES_EGRESS, "Bytes sent."),
	USE("ingress", PK_TYPE_SIZE, PK_RES_INGRESS, "Bytes received."),
	USE("memory", PK_TYPE_SIZE, PK_RES_MEMORY, "Memory in use."),
	USE("cpu", PK_TYPE_DURATION, PK_RES_CPU, "CPU time."),
	USE("wall", PK_TYPE_DURATION, PK_RES_WALL, "Time since the start."),
	USE("failed_forks", PK_TYPE_COUNT, PK_RES_FAILED_FORKS, "Forks refused at `pids.max`."),
	{"process_growth", ON(SAMPLE), PK_TYPE_COUNT,
	 "The rise in processes over the last 5 to 10 s.", .get = get_process_growth,
	 .quiet = true},
	{"memory_growth", ON(SAMPLE), PK_TYPE_SIZE, "The same for memory.",
	 .get = get_memory_growth, .quiet = true},
	{"disk_growth", ON(SAMPLE), PK_TYPE_SIZE, "The same for disk.", .get = get_disk_growth,
	 .quiet = true},

	{"resource", ON(LIMIT), PK_TYPE_WORD, "A key of `limits`.", NUMBER(limit.resource),
	 .word = resource_word},
	{"measure", ON(LIMIT), PK_TYPE_TEXT, "The resource in words, for a reason.",
	 .get = get_measure, .quiet = true},
	{"used", ON(LIMIT), PK_TYPE_AMOUNT, "The use. A test gives a count, bytes or nanoseconds.",
	 NUMBER(limit.used)},
	{"limit", ON(LIMIT), PK_TYPE_AMOUNT, "The limit that it passed.", NUMBER(limit.limit)},
	{"budget", ON(LIMIT), PK_TYPE_TEXT,
	 "The entry of `egress_to` that gives that limit, if one does.", TEXT(limit.budget)},

	{"syscall", CALLED, PK_TYPE_TEXT,
	 "The call's name. A rule on `syscall` that names one has it reported.", TEXT(act.syscall)},
	{"call", ON(SYSCALL), PK_TYPE_TEXT, "The call in words, for a reason.", .get = pk_act_call,
	 .quiet = true},
	{"bits", ON(SYSCALL), PK_TYPE_COUNT, "64, or 32 for a call in the 32-bit way.",
	 NUMBER(act.bits)},
	ARGUMENT(0),
	ARGUMENT(1),
	ARGUMENT(2),
	ARGUMENT(3),
	ARGUMENT(4),
	ARGUMENT(5),
	{"result", ON(SYSCALL), PK_TYPE_COUNT, "What it returned; 0 if it failed.",
	 NUMBER(act.result)},
	FLAG("escape", ON(SYSCALL), PK_F_ESCAPE, "It is one of the escape calls."),
	FLAG("confined", ON(SYSCALL), PK_F_CONFINED,
	     "It is an escape call that cannot lead out: tracing within the sandbox, or a namespace or a mount under a user namespace of its own."),
	{"namespaces", ON(SYSCALL), PK_TYPE_COUNT, "The `CLONE_NEW` flags that it asks for.",
	 NUMBER(act.namespaces), .get = pk_act_namespaces},
	FLAG("failed", CALLED | ON(PRIVILEGE), PK_F_FAILED,
	     "The kernel did not do what was asked."),
	{"target", CALLED, PK_TYPE_COUNT,
	 "The process that it is aimed at, as the host numbers it.", NUMBER(act.target),
	 .get = pk_act_target},
	FLAG("outside", CALLED, PK_F_OUTSIDE, "That process is outside the sandbox."),
	{"path", CALLED | ON(CHMOD) | ON(DEVICE) | ON(SCRIPT), PK_TYPE_TEXT,
	 "The file, as the sandbox sees it outside any nested sandbox.", TEXT(act.path),
	 .naming = PK_NAMES_FILE},
	{"operation", ON(FILE) | ON(TAMPER), PK_TYPE_WORD,
	 "`open`, `create`, `remove`, `rename`, `link`, `truncate` or `connect`; against picket, also `signal`, `trace` or `bpf`.",
	 NUMBER(act.operation), .word = pk_operation_word},
	{"deed", CALLED, PK_TYPE_TEXT, "The operation in words, for a reason.", .get = pk_act_deed,
	 .quiet = true},
	{"asset", ON(TAMPER), PK_TYPE_TEXT, "What of picket's it was aimed at, for a reason.",
	 .get = pk_act_asset, .quiet = true},
	FLAG("write", ON(FILE) | ON(TAMPER), PK_F_WRITE, "It changes the file, or could."),
	FLAG("unpermitted", ON(FILE), PK_F_UNPERMITTED,
	     "The file's own permissions, or a read-only mount, refuse it too."),
	{"forbidden", ON(FILE), PK_TYPE_WORD,
	 "What the lists deny of it: `read`, `write`, `read_write`, or `move` for a directory that holds a denied path.",
	 NUMBER(act.forbidden), .get = pk_act_forbidden, .word = pk_access_word},
	{"entry", ON(FILE), PK_TYPE_TEXT, "The `deny` entry or the canary that covers it.",
	 TEXT(act.entry)},
	{"mistake", ON(FILE), PK_TYPE_TEXT,
	 "What denied acts have in common if they are one mistake: the `entry`, or else a directory.",
	 TEXT(act.mistake)},
	{"exception", ON(FILE), PK_TYPE_TEXT,
	 "The `allow` entry that would let it through, in this run and the next.",
	 TEXT(act.exception), .quiet = true},
	{"set", ON(FILE) | ON(CHMOD), PK_TYPE_TEXT, "Any set of `files.watch` that the file is in.",
	 TEXT(act.sets), .get = get_set, .many = true},
	FLAG("watched", ON(FILE), PK_F_WATCHED,
	     "It is reported only as the file is in such a set."),
	{"permissions", ON(CHMOD), PK_TYPE_COUNT, "The new mode, as a number.", NUMBER(act.mode),
	 .quiet = true},
	{"mode", ON(CHMOD), PK_TYPE_TEXT, "The same in octal, such as `0755`.", .get = get_mode},
	{"setuid", ON(CHMOD), PK_TYPE_BOOL, "It has the setuid bit.", .get = get_setuid,
	 .quiet = true},
	{"setgid", ON(CHMOD), PK_TYPE_BOOL, "It has the setgid bit.", .get = get_setgid,
	 .quiet = true},
	{"executable", ON(CHMOD), PK_TYPE_BOOL, "Someone may run it.", .get = get_executable,
	 .quiet = true},
	FLAG("canary", ON(FILE), PK_F_CANARY, "The file is one of `files.canaries`."),
	FLAG("sensitive", ON(FILE), PK_F_SENSITIVE, "The file gives access to the host."),
	{"door", ON(FILE), PK_TYPE_WORD,
	 "Which: `runtime_socket`, `kernel_helper`, `sysrq`, `block_device`, `process_root`, `process_memory` or `process_environment`.",
	 NUMBER(act.door), .get = pk_act_door, .word = pk_door_word},
	FLAG("environment", ON(FILE), PK_F_ENVIRONMENT, "Its `door` is `process_environment`."),
	{"gain", ON(PRIVILEGE), PK_TYPE_WORD,
	 "`setuid`, `setgid`, `capabilities`, or `unexplained` if no program gave it.",
	 NUMBER(act.gain), .word = pk_gain_word},
	{"cgroup", ON(MIGRATE), PK_TYPE_TEXT,
	 "The name of the cgroup that it went to; empty for the root.", TEXT(act.path)},
	{"expected", ON(MISMATCH), PK_TYPE_TEXT, "A key of `expect`.", TEXT(mismatch.expected)},
	{"found", ON(MISMATCH), PK_TYPE_TEXT, "What was found instead, in words.",
	 TEXT(mismatch.found)},
	{},
};

bool pk_field_is_stored(const struct pk_field *field, enum pk_event_kind kind)
{
	/* Only an exec holds the program's details; other events have them from memory. */
	if (field->process && field->get)
		return field->storage && kind == PK_EVENT_EXEC;
	return field->storage && (field->kinds & PK_KIND(kind));
}
