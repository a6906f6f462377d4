/* Each record is a LogRecord: a sentence or OCSF for its body, and each field as an attribute. */
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "exporters/lib/otlp.h"
#include "exporters/sinks/sinks.h"
#include "journal/format.h"

#define ATTRIBUTES 6
#define TRACE_DIGITS 32
#define SPAN_DIGITS 16

struct logs {
	struct pk_sink sink;
	struct pk_otlp otlp;
};

/* The fields that OpenTelemetry's semantic conventions name. Any other is "picket.PATH". */
static const char *const conventions[][2] = {
	{"process.pid", "process.pid"},
	{"process.ppid", "process.parent_pid"},
	{"process.uid", "process.user.id"},
	{"process.exe", "process.executable.path"},
	{"process.program", "process.executable.name"},
	{"process.argv", "process.command_args"},
	{"sandbox.cgroup", "process.linux.cgroup"},
	{"sandbox.runtime", "container.runtime.name"},
	{"sandbox.container_id", "container.id"},
	{"sandbox.image", "container.image.name"},
	{"sandbox.pod", "k8s.pod.name"},
	{"sandbox.namespace", "k8s.namespace.name"},
	{"rule", "security_rule.name"},
	{"addr", "destination.address"},
	{"port", "destination.port"},
	{"protocol", "network.transport"},
};

static int prepare(struct pk_sink *sink, struct pk_error *error)
{
	return pk_otlp_prepare(&((struct logs *)sink)->otlp, sink->settings, PK_OTLP_LOGS, error);
}

static void release(struct pk_sink *sink)
{
	pk_otlp_release(&((struct logs *)sink)->otlp);
}

static void put_field(struct pk_proto *proto, const char *parent, const cJSON *value)
{
	static const char prefix[] = "picket.";
	char own[128];
	const char *key = own;

	snprintf(own, sizeof(own), "%s%s%s%s", prefix, parent, *parent ? "." : "", value->string);
	for (size_t i = 0; i < ARRAY_SIZE(conventions); i++)
		if (pk_streq(own + strlen(prefix), conventions[i][0]))
			key = conventions[i][1];
	if (!cJSON_IsNull(value))
		pk_otlp_attribute(proto, ATTRIBUTES, key, value);
}

static void put_fields(struct pk_proto *proto, const cJSON *record)
{
	const cJSON *member;
	const cJSON *inner;

	cJSON_ArrayForEach(member, record) {
		if (cJSON_IsObject(member)) {
			cJSON_ArrayForEach(inner, member)
				put_field(proto, member->string, inner);
		} else if (!pk_streq(member->string, "time")) {
			put_field(proto, "", member);
		}
	}
}

/* Takes a part of a traceparent, and the dash after it. NULL if it is not so many hex digits. */
static const char *take_hex(const char **rest, size_t digits)
{
	const char *part = *rest;

	if (strspn(part, "0123456789abcdef") != digits)
		return NULL;
	*rest += digits + (part[digits] == '-');
	return part;
}

/* A collector refuses a whole batch for one bad id, so a damaged traceparent joins no trace. */
static void put_trace(struct pk_proto *proto, const char *traceparent)
{
	const char *version = take_hex(&traceparent, 2);
	const char *trace = take_hex(&traceparent, TRACE_DIGITS);
	const char *span = take_hex(&traceparent, SPAN_DIGITS);
	const char *flags = take_hex(&traceparent, 2);

	if (!version || !trace || !span || !flags || strspn(trace, "0") == TRACE_DIGITS ||
	    strspn(span, "0") == SPAN_DIGITS)
		return;
	pk_proto_fixed32(proto, 8, "flags", (uint32_t)strtoul(flags, NULL, 16));
	pk_proto_id(proto, 9, "traceId", trace, TRACE_DIGITS);
	pk_proto_id(proto, 10, "spanId", span, SPAN_DIGITS);
}

static void put_sentence(struct pk_buf *out, const struct pk_record *record)
{
	const char *sandbox = pk_get_text(record->json, "sandbox.name");

	pk_buf_printf(out, "%s%s", pk_record_type_name(record->type), *sandbox ? " " : "");
	pk_text_display(out, sandbox);
	pk_buf_puts(out, ": ");
	pk_format_record(out, record);
}

static void encode(struct pk_sink *sink, const struct pk_record *record, struct pk_buf *out)
{
	static const struct {
		unsigned int number;
		const char *text;
	} levels[PK_SEVERITIES] = {{9, "INFO"}, {13, "WARN"}, {17, "ERROR"}, {20, "ERROR4"}};
	struct pk_proto proto = {.out = out, .json = ((struct logs *)sink)->otlp.json};
	const char *type = pk_record_type_name(record->type);
	enum pk_severity severity = pk_record_severity(record);
	__autobuf struct pk_buf body = {};
	char text[64];

	if (sink->ocsf)
		pk_sink_put_record(sink, record, &body);
	else
		put_sentence(&body, record);
	out->failed |= body.failed;

	pk_proto_begin(&proto, 2, NULL);
	pk_proto_fixed64(&proto, 1, "timeUnixNano", record->time);
	pk_proto_fixed64(&proto, 11, "observedTimeUnixNano", pk_clock_read(CLOCK_REALTIME));
	pk_proto_enum(&proto, 2, "severityNumber", levels[severity].number);
	pk_proto_string(&proto, 3, "severityText", levels[severity].text);
	snprintf(text, sizeof(text), "picket.%s", type);
	pk_proto_string(&proto, 12, "eventName", text);
	pk_proto_begin(&proto, 5, "body");
	pk_proto_string(&proto, 1, "stringValue", pk_buf_str(&body));
	pk_proto_end(&proto);

	pk_proto_list(&proto, "attributes");
	snprintf(text, sizeof(text), "%ju-%ju", (uintmax_t)record->time, (uintmax_t)record->seq);
	pk_otlp_attribute_text(&proto, ATTRIBUTES, "log.record.uid", text);
	put_fields(&proto, record->json);
	pk_proto_list_end(&proto);
	put_trace(&proto, pk_get_text(record->json, "call.traceparent"));
	pk_proto_end(&proto);
}

static void send_logs(struct pk_sink *sink, const char *pieces, size_t len,
		      struct pk_result *result)
{
	pk_otlp_export(&((struct logs *)sink)->otlp, PK_OTLP_LOGS, pieces, len, result);
}

const struct pk_sink_class pk_sink_otlp_logs = {
	.size = sizeof(struct logs),
	.batch_records = 512,
	.batch_bytes = 1000000,
	.prepare = prepare,
	.release = release,
	.encode = encode,
	.send = send_logs,
};
