#include "tools/scenario/step.h"

#include <inttypes.h>
#include <netinet/in.h>

#include "base/text.h"
#include "policy/rules.h"
#include "policy/sections.h"

#define REPEAT_MAX 100000
#define DEFAULT_PID 100
#define COUNTER "{n}"

/* A copy of a text with each "{n}" replaced. Any other value is copied as it is. */
static int fill_in(struct pk_doc_reader *reader, const struct pk_node *node, uint64_t n,
		   struct pk_node *copy)
{
	__autobuf struct pk_buf text = {};
	const char *rest = node->text;
	const char *mark;

	*copy = *node;
	if (node->type != PK_NODE_STRING)
		return 0;
	for (; (mark = strstr(rest, COUNTER)); rest = mark + strlen(COUNTER))
		pk_buf_printf(&text, "%.*s%" PRIu64, (int)(mark - rest), rest, n);
	pk_buf_puts(&text, rest);
	copy->text = pk_arena_strdup(reader->arena, pk_buf_str(&text));
	return copy->text && !text.failed ? 0 : pk_read_no_memory(reader);
}

static int read_dest(struct pk_doc_reader *reader, const struct pk_node *node,
		     struct pk_event *event)
{
	struct pk_dest dest;
	int r = pk_read_dest(reader, node, &dest);

	if (r < 0)
		return r;
	if (dest.wildcard || (!dest.name && dest.cidr.bits != 128) ||
	    (dest.first_port && dest.first_port != dest.last_port))
		return pk_read_mismatch(reader, node, "one address or name, with one port");
	event->net.dest = (struct pk_endpoint){dest.cidr.addr, dest.first_port};
	event->net.name = dest.name ?: event->net.name;
	return 0;
}

static int read_tool(struct pk_doc_reader *reader, const struct pk_node *node,
		     struct pk_event *event)
{
	const char *names[PK_TOOLS_MAX];
	int r;

	if (event->kind != PK_EVENT_SAMPLE && event->kind != PK_EVENT_LIMIT)
		return pk_read_fail(reader, node,
				    "a process enters a tool by an \"exec\" of one of its entries");
	for (size_t i = 0; i < reader->policy->tool_count; i++)
		names[i] = reader->policy->tools[i].name;
	r = pk_read_choice(reader, node, "tool", names, reader->policy->tool_count);
	event->tools = r < 0 ? 0 : 1U << r;
	return MIN(r, 0);
}

static int read_argv(struct pk_doc_reader *reader, const struct pk_node *node,
		     struct pk_event *event)
{
	__autobuf struct pk_buf argv = {};
	struct pk_strings args = {};
	int r = pk_read_expect(reader, node, PK_NODE_LIST);

	r = r ?: pk_read_strings(reader, node, &args);
	if (r < 0)
		return r;
	for (size_t i = 0; i < args.count; i++)
		pk_buf_append(&argv, args.items[i], strlen(args.items[i]) + 1);
	event->exec.argv = pk_arena_strndup(reader->arena, pk_buf_str(&argv), argv.len);
	event->exec.argv_len = (uint32_t)argv.len;
	return event->exec.argv && !argv.failed ? 0 : pk_read_no_memory(reader);
}

static int read_field(struct pk_doc_reader *reader, const struct pk_node *node,
		      struct pk_step *step)
{
	struct pk_event *event = &step->event;
	const struct pk_field *field;
	uint64_t number = 0;
	int r = pk_read_field(reader, &node->key_place, node->key, PK_KIND(event->kind), &field);

	if (r < 0)
		return r;
	if (pk_streq(field->name, "dest"))
		return read_dest(reader, node, event);
	if (pk_streq(field->name, "tool"))
		return read_tool(reader, node, event);
	if (!pk_field_is_stored(field, event->kind))
		return pk_doc_fail(reader->error, &node->key_place,
				   "\"%s\" cannot be given: it follows from other fields or events",
				   field->name);

	switch (field->storage) {
	case PK_STORED_TEXT:
		return pk_read_string(reader, node, pk_field_at(field, event));
	case PK_STORED_ARGV:
		return read_argv(reader, node, event);
	case PK_STORED_ADDR:
		if (node->type != PK_NODE_STRING ||
		    pk_addr_parse(node->text, pk_field_at(field, event)) < 0)
			return pk_read_mismatch(reader, node, "an address");
		return 0;
	default:
		step->stated |= field->flag;
		r = pk_read_number(reader, node, field, pk_field_type(field, event), &number);
		if (!r &&
		    (!pk_field_store(field, event, number) ||
		     (event->kind == PK_EVENT_LIMIT && event->limit.resource >= PK_RESOURCES)))
			return pk_read_fail(reader, node, "\"%s\" is too large", field->name);
		return r;
	}
}

/* Null takes the process out of the call that it would inherit. */
static int read_call(struct pk_doc_reader *reader, const struct pk_node *node,
		     struct pk_event *event)
{
	if (node->type == PK_NODE_NULL)
		return 0;
	if (node->type != PK_NODE_STRING || !*node->text || strlen(node->text) > PK_STEP_CALL_MAX)
		return pk_read_fail(reader, node, "\"call\" is null, or an id of 1 to %d bytes",
				    PK_STEP_CALL_MAX);
	event->call = node->text;
	return 0;
}

static int read_member(struct pk_doc_reader *reader, const struct pk_node *node,
		       struct pk_step *step)
{
	uint64_t count = 1;
	int r;

	if (pk_streq(node->key, "event"))
		return 0;
	if (pk_streq(node->key, "call") || pk_streq(node->key, "call_id"))
		return read_call(reader, node, &step->event);
	if (pk_streq(node->key, "phase"))
		return pk_doc_fail(reader->error, &node->key_place,
				   "a change of phase is a step of its own, with no \"event\"");
	if (pk_streq(node->key, "after"))
		return pk_read_duration(reader, node, &step->after);
	if (pk_streq(node->key, "every"))
		return pk_read_duration(reader, node, &step->every);
	if (pk_streq(node->key, "repeat"))
		return pk_read_range(reader, node, 1, REPEAT_MAX, &step->repeat);
	if (!pk_streq(node->key, "count"))
		return read_field(reader, node, step);
	r = pk_read_range(reader, node, 1, UINT32_MAX, &count);
	step->event.count = (uint32_t)count;
	return r;
}

static struct pk_known_process *find_process(struct pk_known_processes *known, uint32_t pid)
{
	for (size_t i = 0; i < known->count; i++)
		if (known->processes[i].pid == pid)
			return &known->processes[i];
	return NULL;
}

static int complete_exec(struct pk_doc_reader *reader, const struct pk_node *node,
			 struct pk_event *exec)
{
	__autobuf struct pk_buf path = {};

	if (!exec->program && !exec->exec.exe)
		return pk_read_fail(reader, node, "an exec needs its \"program\" or its \"exe\"");
	exec->program = exec->program ?: pk_text_basename(exec->exec.exe);
	pk_buf_printf(&path, "/usr/bin/%s", exec->program);
	exec->exec.exe = exec->exec.exe ?: pk_arena_strdup(reader->arena, pk_buf_str(&path));
	return 0;
}

/* Fills in what the process's earlier events, or its parent's, have said. */
static int known_process(struct pk_doc_reader *reader, const struct pk_node *node,
			 struct pk_known_processes *known, struct pk_event *event)
{
	struct pk_known_process *process = find_process(known, event->pid);

	if (!process && known->count == PK_KNOWN_PROCESSES_MAX)
		return pk_read_fail(reader, node, "a scenario may have at most %d processes",
				    PK_KNOWN_PROCESSES_MAX);
	if (!process || event->kind == PK_EVENT_FORK) {
		const struct pk_known_process *parent = find_process(known, event->ppid);

		process = process ?: &known->processes[known->count++];
		*process = parent ? *parent : (struct pk_known_process){};
		process->pid = event->pid;
		process->ppid = event->ppid;
	}
	if (event->kind == PK_EVENT_EXEC)
		process->image = ++known->images;
	if (event->program)
		pk_text_copy(process->program, sizeof(process->program), event->program);
	if (pk_node_get(node, "uid"))
		process->uid = event->uid;
	if (pk_node_get(node, "call") || pk_node_get(node, "call_id"))
		pk_text_copy(process->call, sizeof(process->call), event->call ?: "");

	event->ppid = process->ppid;
	event->uid = process->uid;
	event->image = process->image;
	event->call = *process->call ? process->call : NULL;
	event->program = *process->program ? process->program : NULL;
	return 0;
}

static int start_event(struct pk_doc_reader *reader, const struct pk_node *node,
		       struct pk_event *event)
{
	const uint32_t of_nobody =
		PK_KIND(PK_EVENT_SAMPLE) | PK_KIND(PK_EVENT_LIMIT) | PK_KIND(PK_EVENT_LOSS);
	const struct pk_node *kind = pk_node_get(node, "event");
	uint64_t number = 0;
	int r;

	if (!kind || kind->type != PK_NODE_STRING)
		return pk_read_fail(reader, node,
				    "an event is an object with its kind in \"event\"");
	r = pk_read_number(reader, kind, pk_field_find("event"), PK_TYPE_WORD, &number);
	memset(event, 0, sizeof(*event));
	event->kind = (enum pk_event_kind)number;
	event->count = 1;
	event->pid = of_nobody & PK_KIND(event->kind) ? 0 : DEFAULT_PID;
	if (event->kind == PK_EVENT_CONNECT || event->kind == PK_EVENT_FAILURE)
		event->net.protocol = IPPROTO_TCP;
	return r;
}

int pk_step_read(struct pk_doc_reader *reader, const struct pk_node *node, uint64_t n,
		 struct pk_known_processes *known, struct pk_step *step)
{
	const struct pk_node *resource = pk_node_get(node, "resource");
	struct pk_event *event = &step->event;
	int r;

	*step = (struct pk_step){.repeat = 1};
	r = start_event(reader, node, event);
	/* It gives the unit of the amounts. */
	if (!r && resource)
		r = read_field(reader, resource, step);
	pk_node_for_each(member, node) {
		struct pk_node filled;

		r = r ?: fill_in(reader, member, n, &filled);
		r = r ?: read_member(reader, &filled, step);
	}
	if (!r && event->kind == PK_EVENT_EXEC)
		r = complete_exec(reader, node, event);
	return r || !event->pid ? r : known_process(reader, node, known, event);
}
