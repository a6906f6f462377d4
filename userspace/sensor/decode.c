#include "sensor/decode.h"

#include <ctype.h>

#include "base/syscalls.h"
#include "base/text.h"
#include "model/mask.h"

struct pk_endpoint pk_decode_peer(const struct pk_peer *peer)
{
	struct pk_endpoint endpoint = {.port = peer->port};

	memcpy(&endpoint.addr, peer->addr, sizeof(endpoint.addr));
	return endpoint;
}

void pk_encode_resolvers(const struct pk_endpoint *endpoints, size_t count,
			 struct pk_resolvers *resolvers)
{
	for (size_t i = 0; i < count; i++) {
		memcpy(resolvers->peers[i].addr, &endpoints[i].addr, sizeof(endpoints[i].addr));
		resolvers->peers[i].port = endpoints[i].port;
	}
	__atomic_store_n(&resolvers->count, (uint32_t)count, __ATOMIC_RELEASE);
}

static const char *unless_empty(const char *text)
{
	return *text ? text : NULL;
}

/* A value that looks like a secret goes no further than this. */
static const char *decode_variables(const char *variables, size_t len, char lines[PK_ENV_MAX])
{
	__autobuf struct pk_buf masked = {};

	pk_mask_argv(variables, len, PK_ENV_MAX, &masked);
	for (size_t i = 0; i + 1 < masked.len; i++)
		masked.data[i] = (char)(masked.data[i] == '\n' ? ' ' : masked.data[i] ?: '\n');
	pk_text_copy(lines, PK_ENV_MAX, pk_buf_str(&masked));
	return lines;
}

static bool decode_exec(const struct pk_exec_record *record, size_t size,
			struct pk_decoded *decoded)
{
	size_t exe_len = record->head.fact.exec.exe_len;
	uint32_t argv_len = record->head.fact.exec.argv_len;
	size_t env_len = record->head.fact.exec.env_len;
	struct pk_event *event = &decoded->event;

	if (!exe_len || argv_len > PK_ARGV_MAX ||
	    size < offsetof(struct pk_exec_record, text) + exe_len + argv_len + env_len)
		return false;
	if (env_len)
		event->exec.env =
			decode_variables(record->text + exe_len + argv_len, env_len, decoded->env);
	event->exec.input_pipe = record->head.fact.exec.input_pipe;
	event->exec.output_pipe = record->head.fact.exec.output_pipe;
	/* An argv that was cut ends in the middle of a word. */
	memcpy(decoded->text, record->text + exe_len, argv_len);
	if (argv_len && decoded->text[argv_len - 1])
		decoded->text[argv_len++] = '\0';

	event->exec.exe = record->text;
	event->exec.command = unless_empty(record->command);
	event->exec.script = unless_empty(record->script);
	event->exec.argv = decoded->text;
	event->exec.argv_len = argv_len;
	return true;
}

static bool decode_name(const struct pk_dns_record *record, size_t size, struct pk_decoded *decoded)
{
	char *origin = decoded->text + PK_TEXT_MAX;
	size_t len;

	if (size < sizeof(*record))
		return false;
	len = strnlen(record->origin, PK_TEXT_MAX - 1);
	pk_text_copy(decoded->text, PK_TEXT_MAX, record->name);
	for (char *c = decoded->text; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	decoded->event.net.name = decoded->text;

	for (size_t i = 0; i < len; i++)
		origin[i] = record->origin[len - 1 - i];
	origin[len] = '\0';
	/* An address is open by the allowed name, whichever alias was asked for. */
	if (len)
		*(decoded->event.kind == PK_EVENT_ANSWER ? &decoded->event.net.name
							 : &decoded->event.net.alias_of) = origin;
	return true;
}

static void decode_net(const struct pk_fact *fact, struct pk_event *event)
{
	event->net.dest = pk_decode_peer(&fact->net.peer);
	event->net.protocol = (uint8_t)fact->net.protocol;
	if (fact->kind == PK_EVENT_CONNECT)
		event->net.hello = (uint8_t)fact->net.hello;
	else
		event->net.family = fact->net.family;
	if (fact->kind == PK_EVENT_FAILURE)
		event->error = (uint32_t)fact->net.detail;
	if (fact->kind == PK_EVENT_ANSWER)
		event->net.ttl = (uint32_t)fact->net.detail;
}

const char *pk_decode_path(const struct pk_wire_record *record, size_t size)
{
	if (size <= offsetof(struct pk_act_record, path) || ((const char *)record)[size - 1])
		return NULL;
	return ((const struct pk_act_record *)record)->path;
}

static bool decode_act(const struct pk_act_record *record, size_t size, struct pk_event *event)
{
	const struct pk_fact *fact = &record->head.fact;

	if (size < offsetof(struct pk_act_record, path))
		return false;
	event->act.path = pk_decode_path(&record->head, size);
	if (fact->kind != PK_EVENT_MIGRATE)
		event->act.syscall = pk_syscall_name(fact->act.abi, fact->act.call);
	memcpy(event->act.args, record->args, sizeof(event->act.args));
	event->act.result = fact->act.error ? 0 : (uint64_t)fact->act.result;
	event->act.target = fact->act.target;
	event->act.bits = fact->act.abi == PK_ABI_32 ? 32 : 64;
	event->act.operation = fact->act.operation;
	event->act.door = fact->act.door;
	event->act.forbidden = fact->act.forbidden;
	if (fact->kind == PK_EVENT_SYSCALL)
		event->act.namespaces = fact->act.namespaces;
	if (fact->kind == PK_EVENT_CHMOD)
		event->act.mode = fact->act.mode;
	event->error = fact->act.error;
	return true;
}

bool pk_decode_record(const struct pk_wire_record *record, size_t size, struct pk_decoded *decoded)
{
	const struct pk_fact *fact = &record->fact;
	struct pk_event *event = &decoded->event;

	pk_text_copy(decoded->program, sizeof(decoded->program), record->program);
	*event = (struct pk_event){
		.kind = (enum pk_event_kind)fact->kind,
		.flags = fact->flags,
		.time = record->time,
		.count = fact->count,
		.pid = fact->pid,
		.ppid = record->ppid,
		.uid = record->uid,
		.tools = record->tools,
		.image = record->image,
		.call_number = record->call,
		.program = unless_empty(decoded->program),
	};

	switch (fact->kind) {
	case PK_EVENT_FORK:
		return true;
	case PK_EVENT_EXEC:
		return decode_exec((const struct pk_exec_record *)record, size, decoded);
	case PK_EVENT_EXIT:
		event->exit.status = fact->exit.status;
		return true;
	case PK_EVENT_CONNECT:
	case PK_EVENT_FAILURE:
	case PK_EVENT_SOCKET:
	case PK_EVENT_LISTEN:
	case PK_EVENT_SEND:
		decode_net(fact, event);
		return event->net.hello != PK_HELLO_NAMED ||
		       decode_name((const struct pk_dns_record *)record, size, decoded);
	case PK_EVENT_LOOKUP:
	case PK_EVENT_ANSWER:
		decode_net(fact, event);
		return decode_name((const struct pk_dns_record *)record, size, decoded);
	case PK_EVENT_LIMIT:
		event->tools = fact->limit.tools;
		event->limit.resource = (enum pk_resource)fact->limit.resource;
		event->limit.used = (uint64_t)fact->limit.used;
		event->limit.limit = (uint64_t)fact->limit.limit;
		return true;
	case PK_EVENT_SYSCALL:
	case PK_EVENT_FILE:
	case PK_EVENT_MIGRATE:
	case PK_EVENT_TAMPER:
	case PK_EVENT_CHMOD:
	case PK_EVENT_DEVICE:
	case PK_EVENT_SCRIPT:
		return decode_act((const struct pk_act_record *)record, size, event);
	case PK_EVENT_PRIVILEGE:
		event->act.gain = fact->act.gain;
		return true;
	default:
		return false;
	}
}
