/* The numbers and the captions here are those of OCSF_VERSION. */
#include "exporters/lib/ocsf.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "exporters/lib/truncate.h"
#include "journal/format.h"

#define OCSF_VERSION "1.9.0"
#define OTHER 99
#define OUTBOUND 2

/* A value of an enum. */
struct caption {
	unsigned int id;
	const char *name;
};

struct class
{
	struct caption is;
	const char *category;
	const char *needs[2]; /* fields of the record, without which the class would be invalid */
	void (*write)(const cJSON *record, const char *host, struct pk_buf *out);
};

static void put_caption(struct pk_buf *out, const char *id_key, const char *name_key,
			struct caption caption)
{
	pk_json_uint(out, id_key, caption.id);
	pk_json_string(out, name_key, caption.name);
}

static void copy_text(struct pk_buf *out, const char *key, const cJSON *from, const char *path)
{
	if (*pk_get_text(from, path))
		pk_json_string(out, key, pk_get_text(from, path));
}

static void copy_count(struct pk_buf *out, const char *key, const cJSON *from, const char *path)
{
	if (cJSON_IsNumber(pk_get(from, path)))
		pk_json_uint(out, key, pk_get_count(from, path));
}

static bool has(const cJSON *record, const char *path)
{
	return *pk_get_text(record, path) || pk_get_count(record, path);
}

static bool is_event(const cJSON *record, const char *kind)
{
	return pk_streq(pk_get_text(record, "event"), kind);
}

static void put_file(struct pk_buf *out, const char *path)
{
	pk_json_object(out, "file");
	pk_json_string(out, "name", pk_text_basename(path));
	pk_json_string(out, "path", path);
	put_caption(out, "type_id", "type", (struct caption){0, "Unknown"});
	pk_json_object_end(out);
}

static void put_process_entity(struct pk_buf *out, const cJSON *process)
{
	const cJSON *argv = pk_get(process, "argv");
	__autobuf struct pk_buf line = {};
	const cJSON *arg;

	pk_json_uint(out, "pid", pk_get_count(process, "pid"));
	copy_text(out, "name", process, "program");
	copy_text(out, "path", process, "exe");
	cJSON_ArrayForEach(arg, argv)
		pk_buf_printf(&line, "%s%s", arg == argv->child ? "" : " ", pk_get_text(arg, ""));
	pk_json_string(out, "cmd_line", pk_buf_str(&line));
}

static void put_parent(struct pk_buf *out, const char *key, const cJSON *process)
{
	pk_json_object(out, key);
	pk_json_uint(out, "pid", pk_get_count(process, "ppid"));
	pk_json_object_end(out);
}

static void put_process(struct pk_buf *out, const cJSON *record)
{
	const cJSON *process = pk_get(record, "process");
	const cJSON *ancestors = pk_get(process, "ancestors");
	const cJSON *ancestor;

	pk_json_object(out, "process");
	put_process_entity(out, process);
	copy_text(out, "sandbox", record, "sandbox.name");
	if (has(process, "exe"))
		put_file(out, pk_get_text(process, "exe"));
	if (has(process, "ppid"))
		put_parent(out, "parent_process", process);
	if (cJSON_IsNumber(pk_get(process, "uid")))
		pk_buf_printf(out, ",\"user\":{\"uid\":\"%" PRIu64 "\"}",
			      pk_get_count(process, "uid"));
	if (cJSON_GetArraySize(ancestors)) {
		pk_json_array(out, "ancestry");
		cJSON_ArrayForEach(ancestor, ancestors) {
			pk_json_object(out, NULL);
			put_process_entity(out, ancestor);
			pk_json_object_end(out);
		}
		pk_json_array_end(out);
	}
	pk_json_object_end(out);
}

static void put_actor(struct pk_buf *out, const cJSON *record)
{
	if (!has(record, "process.pid"))
		return;
	pk_json_object(out, "actor");
	put_process(out, record);
	pk_json_object_end(out);
}

static void write_other(const cJSON *record, const char *host __maybe_unused, struct pk_buf *out)
{
	put_actor(out, record);
}

static void write_finding(const cJSON *record, const char *host __maybe_unused, struct pk_buf *out)
{
	pk_json_bool(out, "is_alert", true);
	put_caption(out, "status_id", "status", (struct caption){1, "New"});
	copy_count(out, "risk_score", record, "score");

	pk_json_object(out, "finding_info");
	copy_text(out, "uid", record, "id");
	copy_text(out, "title", record, "rule");
	copy_text(out, "desc", record, "reason");
	pk_json_object(out, "analytic");
	copy_text(out, "uid", record, "rule");
	copy_text(out, "name", record, "rule");
	put_caption(out, "type_id", "type", (struct caption){1, "Rule"});
	pk_buf_puts(out, "}}");

	if (has(record, "sandbox.id")) {
		pk_json_array(out, "resources");
		pk_json_object(out, NULL);
		pk_json_string(out, "type", "sandbox");
		copy_text(out, "uid", record, "sandbox.id");
		copy_text(out, "name", record, "sandbox.name");
		copy_text(out, "namespace", record, "sandbox.namespace");
		pk_buf_puts(out, "}]");
	}
	if (has(record, "process.pid")) {
		pk_json_array(out, "evidences");
		pk_json_object(out, NULL);
		put_process(out, record);
		pk_buf_puts(out, "}]");
	}
}

static void write_process(const cJSON *record, const char *host __maybe_unused, struct pk_buf *out)
{
	put_process(out, record);
	copy_count(out, "exit_code", record, "exit_code");
	if (is_event(record, "exit")) {
		put_actor(out, record);
		return;
	}
	pk_json_object(out, "actor");
	put_parent(out, "process", pk_get(record, "process"));
	pk_json_object_end(out);
}

static void write_file(const cJSON *record, const char *host __maybe_unused, struct pk_buf *out)
{
	put_actor(out, record);
	put_file(out, pk_get_text(record, "path"));
}

static void write_kernel(const cJSON *record, const char *host __maybe_unused, struct pk_buf *out)
{
	put_actor(out, record);
	pk_json_object(out, "kernel");
	copy_text(out, "name", record, "syscall");
	put_caption(out, "type_id", "type", (struct caption){2, "System Call"});
	pk_json_object_end(out);
}

static void put_source(struct pk_buf *out, const cJSON *record, const char *host)
{
	put_actor(out, record);
	pk_json_object(out, "src_endpoint");
	pk_json_string(out, "hostname", host);
	if (is_event(record, "listen")) {
		copy_text(out, "ip", record, "addr");
		copy_count(out, "port", record, "port");
	}
	pk_json_object_end(out);
}

static void put_destination(struct pk_buf *out, const cJSON *record, bool named)
{
	if (!has(record, "addr") && !(named && has(record, "name")))
		return;
	pk_json_object(out, "dst_endpoint");
	copy_text(out, "ip", record, "addr");
	copy_count(out, "port", record, "port");
	if (named)
		copy_text(out, "hostname", record, "name");
	pk_json_object_end(out);

	pk_json_object(out, "connection_info");
	put_caption(out, "direction_id", "direction", (struct caption){OUTBOUND, "Outbound"});
	copy_text(out, "protocol_name", record, "protocol");
	pk_json_object_end(out);
}

static void write_network(const cJSON *record, const char *host, struct pk_buf *out)
{
	put_source(out, record, host);
	if (!is_event(record, "listen"))
		put_destination(out, record, true);
}

/* A lookup's address is the resolver's, and an answer's is what the name stands for. */
static void write_dns(const cJSON *record, const char *host, struct pk_buf *out)
{
	put_source(out, record, host);
	pk_json_object(out, "query");
	copy_text(out, "hostname", record, "name");
	pk_json_object_end(out);
	if (is_event(record, "lookup")) {
		put_destination(out, record, false);
	} else if (has(record, "addr")) {
		pk_json_array(out, "answers");
		pk_json_object(out, NULL);
		copy_text(out, "rdata", record, "addr");
		copy_count(out, "ttl", record, "ttl");
		pk_buf_puts(out, "}]");
	}
}

/* clang-format off */
static const struct class
	base_event = {{0, "Base Event"}, "Uncategorized", {}, write_other},
	file = {{1001, "File System Activity"}, "System Activity", {"process.pid", "path"}, write_file},
	kernel = {{1003, "Kernel Activity"}, "System Activity", {"process.pid", "syscall"}, write_kernel},
	process = {{1007, "Process Activity"}, "System Activity", {"process.pid"}, write_process},
	finding = {{2004, "Detection Finding"}, "Findings", {"id", "rule"}, write_finding},
	network = {{4001, "Network Activity"}, "Network Activity", {}, write_network},
	dns = {{4003, "DNS Activity"}, "Network Activity", {"name"}, write_dns};

/* The first row that fits a record is its own. */
static const struct mapping {
	const char *kind;      /* of an event, and else the record's type */
	const char *operation; /* NULL for any */
	const struct class *class;
	struct caption activity; /* OTHER takes its name from the record */
} mappings[] = {
	{"alert",   NULL,       &finding, {1, "Create"}},
	{"freeze",  NULL,       &finding, {1, "Create"}},
	{"kill",    NULL,       &finding, {1, "Create"}},
	{"fork",    NULL,       &process, {1, "Launch"}},
	{"exec",    NULL,       &process, {1, "Launch"}},
	{"exit",    NULL,       &process, {2, "Terminate"}},
	{"file",    "create",   &file,    {1, "Create"}},
	{"file",    "truncate", &file,    {3, "Update"}},
	{"file",    "remove",   &file,    {4, "Delete"}},
	{"file",    "rename",   &file,    {5, "Rename"}},
	{"file",    "open",     &file,    {14, "Open"}},
	{"file",    NULL,       &file,    {.id = OTHER}},
	{"chmod",   NULL,       &file,    {7, "Set Security"}},
	{"syscall", NULL,       &kernel,  {4, "Invoke"}},
	{"connect", NULL,       &network, {1, "Open"}},
	{"failure", NULL,       &network, {4, "Fail"}},
	{"send",    NULL,       &network, {6, "Traffic"}},
	{"listen",  NULL,       &network, {7, "Listen"}},
	{"lookup",  NULL,       &dns,     {1, "Query"}},
	{"answer",  NULL,       &dns,     {2, "Response"}},
};
/* clang-format on */

static bool fits(const struct mapping *row, const char *kind, const cJSON *record)
{
	for (size_t i = 0; i < ARRAY_SIZE(row->class->needs); i++)
		if (row->class->needs[i] && !has(record, row->class->needs[i]))
			return false;
	return pk_streq(row->kind, kind) &&
	       (!row->operation || pk_streq(row->operation, pk_get_text(record, "operation")));
}

static struct mapping mapping_of(const struct pk_record *record)
{
	const cJSON *json = record->json;
	bool has_kind = record->type == PK_RECORD_EVENT && has(json, "event");
	const char *kind = pk_get_text(json, has_kind ? "event" : "type");

	for (size_t i = 0; i < ARRAY_SIZE(mappings); i++) {
		struct mapping row = mappings[i];

		if (!fits(&row, kind, json))
			continue;
		if (row.activity.id == OTHER)
			row.activity.name =
				has(json, "operation") ? pk_get_text(json, "operation") : kind;
		return row;
	}
	return (struct mapping){kind, NULL, &base_event, {OTHER, kind}};
}

static void put_classification(struct pk_buf *out, const struct mapping *mapping)
{
	const struct class *class = mapping->class;
	struct caption activity = mapping->activity;
	char type[64];

	snprintf(type, sizeof(type), "%s: %s", class->is.name,
		 activity.id == OTHER ? "Other" : activity.name);
	put_caption(out, "category_uid", "category_name",
		    (struct caption){class->is.id / 1000, class->category});
	put_caption(out, "class_uid", "class_name", class->is);
	put_caption(out, "activity_id", "activity_name", activity);
	put_caption(out, "type_uid", "type_name",
		    (struct caption){class->is.id * 100 + activity.id, type});
}

/* What picket did about it. `denied` alone says that the policy forbids it, and not that it failed.
 */
static void put_control(struct pk_buf *out, const struct pk_record *record)
{
	struct caption disposition = {17, "Logged"};
	struct caption action = {3, "Observed"};

	if (record->type == PK_RECORD_ALERT) {
		disposition = (struct caption){19, "Alert"};
	} else if (pk_record_is_verdict(record) ||
		   cJSON_IsTrue(pk_get(record->json, "prevented"))) {
		action = (struct caption){2, "Denied"};
		disposition = record->type == PK_RECORD_FREEZE ? (struct caption){4, "Isolated"}
							       : (struct caption){2, "Blocked"};
	}
	put_caption(out, "action_id", "action", action);
	put_caption(out, "disposition_id", "disposition", disposition);
}

static void put_metadata(struct pk_buf *out, const struct pk_record *record, bool cut)
{
	char uid[48];

	snprintf(uid, sizeof(uid), "%" PRIu64 "-%" PRIu64, record->time, record->seq);
	pk_json_object(out, "metadata");
	pk_json_string(out, "version", OCSF_VERSION);
	pk_json_raw(out, "product",
		    "{\"name\":\"picket\",\"vendor_name\":\"picket\",\"version\":\"" PK_VERSION
		    "\"}");
	pk_json_raw(out, "profiles", "[\"container\",\"host\",\"security_control\"]");
	pk_json_string(out, "uid", uid);
	pk_json_uint(out, "sequence", record->seq);
	pk_json_string(out, "event_code",
		       pk_record_is_call_kill(record) ? "call-kill"
						      : pk_record_type_name(record->type));
	copy_text(out, "correlation_uid", record->json, "sandbox.id");
	if (cut)
		pk_json_bool(out, "is_truncated", true);
	pk_json_object_end(out);
}

static void put_device(struct pk_buf *out, const cJSON *sandbox, const char *host)
{
	pk_json_object(out, "device");
	pk_json_string(out, "hostname", host);
	put_caption(out, "type_id", "type", (struct caption){0, "Unknown"});
	if (has(sandbox, "container_id")) {
		pk_json_object(out, "container");
		copy_text(out, "uid", sandbox, "container_id");
		copy_text(out, "name", sandbox, "name");
		copy_text(out, "runtime", sandbox, "runtime");
		pk_json_object_end(out);
	}
	pk_json_object_end(out);
}

static void write_event(const struct pk_record *record, const char *host, bool cut,
			struct pk_buf *out)
{
	static const struct caption severities[PK_SEVERITIES] = {
		{1, "Informational"}, {3, "Medium"}, {4, "High"}, {5, "Critical"}};
	struct mapping mapping = mapping_of(record);
	__autobuf struct pk_buf message = {};

	pk_format_record(&message, record);
	pk_buf_putc(out, '{');
	put_classification(out, &mapping);
	pk_json_uint(out, "time", record->time / PK_MSEC);
	put_caption(out, "severity_id", "severity", severities[pk_record_severity(record)]);
	pk_json_string(out, "message", pk_buf_str(&message));
	copy_count(out, "count", record->json, "count");
	put_control(out, record);
	put_metadata(out, record, cut);
	put_device(out, pk_get(record->json, "sandbox"), host);
	mapping.class->write(record->json, host, out);
	pk_buf_puts(out, ",\"unmapped\":");
	pk_buf_append(out, record->line, record->len);
	pk_json_object_end(out);
}

void pk_ocsf_write(const struct pk_record *record, const char *host, struct pk_buf *out)
{
	write_event(record, host, false, out);
}

/* Appends the event of `line`, unless that would take more than `max` bytes. */
static bool try_line(const char *line, size_t len, bool cut, const char *host, size_t max,
		     struct pk_buf *out)
{
	__cleanup(pk_record_release) struct pk_record record = {};
	__autobuf struct pk_buf event = {};
	size_t start = out->len;

	if (pk_record_parse(line, len, &record) < 0)
		return false;
	write_event(&record, host, cut, &event);
	pk_put_ascii(out, event.data, event.len);
	if (!event.failed && out->len - start <= max)
		return true;
	pk_buf_truncate(out, start);
	return false;
}

/* It is the record that is cut, and not the event, which so keeps all that its class requires. */
void pk_ocsf_write_within(const struct pk_record *record, const char *host, size_t max,
			  struct pk_buf *out)
{
	__autobuf struct pk_buf line = {};

	if (try_line(record->line, record->len, false, host, max, out))
		return;
	for (size_t room = max / 2; room >= PK_TRUNCATE_MIN; room -= room / 4) {
		pk_truncate_record(record, room, &line);
		if (try_line(line.data, line.len, true, host, max, out))
			return;
		pk_buf_reset(&line);
	}
	pk_record_write(&line, record->seq, record->time, pk_record_type_name(record->type),
			pk_record_is_call_kill(record) ? "\"scope\":\"call\"" : "");
	if (line.failed || !try_line(line.data, line.len - 1, true, host, max, out))
		out->failed = true;
}
