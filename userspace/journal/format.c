#include "journal/format.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

static bool ends_with(const char *text, const char *suffix)
{
	size_t len = strlen(text);

	return len >= strlen(suffix) && pk_streq(text + len - strlen(suffix), suffix);
}

void pk_format_time(struct pk_buf *out, uint64_t time)
{
	time_t seconds = (time_t)(time / PK_SEC);
	char text[PK_TIME_TEXT];
	struct tm parts;

	strftime(text, sizeof(text), "%Y-%m-%d %H:%M:%S", localtime_r(&seconds, &parts));
	pk_buf_printf(out, "%s.%03" PRIu64, text, time % PK_SEC / PK_MSEC);
}

void pk_format_amount(struct pk_buf *out, const char *key, double value)
{
	char text[PK_UNITS_TEXT];

	if (value >= 0 && value < 1e18 && ends_with(key, "_bytes"))
		pk_buf_puts(out, pk_units_size((uint64_t)value, text));
	else if (value > 0 && value < 1e9 && ends_with(key, "_seconds"))
		pk_buf_puts(out, pk_units_duration((uint64_t)(value * PK_SEC), text));
	else
		pk_buf_printf(out, "%.15g", value);
}

void pk_format_value(struct pk_buf *out, const cJSON *value)
{
	__autofree char *text = NULL;

	if (cJSON_IsString(value)) {
		pk_text_display(out, value->valuestring);
	} else if (cJSON_IsNumber(value)) {
		pk_format_amount(out, value->string ? value->string : "", value->valuedouble);
	} else {
		text = cJSON_PrintUnformatted(value);
		pk_text_display(out, text ? text : "");
	}
}

static void put_word(struct pk_buf *out, const char *text)
{
	const char *quote = !*text || strchr(text, ' ') ? "'" : "";

	pk_buf_puts(out, quote);
	pk_text_display(out, text);
	pk_buf_puts(out, quote);
}

void pk_format_call(struct pk_buf *out, const cJSON *call)
{
	put_word(out, pk_get_text(call, "id"));
	if (!*pk_get_text(call, "tool"))
		return;
	pk_buf_puts(out, " (");
	put_word(out, pk_get_text(call, "tool"));
	pk_buf_putc(out, ')');
}

void pk_format_command(struct pk_buf *out, const cJSON *process)
{
	const cJSON *argv = pk_get(process, "argv");
	const char *exe = pk_get_text(process, "exe");
	const cJSON *word;

	if (!cJSON_GetArraySize(argv))
		pk_text_display(out, *exe ? exe : pk_get_text(process, "program"));
	cJSON_ArrayForEach(word, argv) {
		pk_buf_puts(out, word == argv->child ? "" : " ");
		put_word(out, pk_get_text(word, ""));
	}
}

static void describe_process(struct pk_buf *out, const cJSON *process)
{
	const char *program = pk_get_text(process, "program");

	if (!pk_get_count(process, "pid"))
		return;
	pk_buf_puts(out, " [");
	pk_text_display(out, *program ? program : pk_text_basename(pk_get_text(process, "exe")));
	pk_buf_printf(out, ", pid %" PRIu64 "]", pk_get_count(process, "pid"));
}

static bool is_said_elsewhere(const char *key)
{
	static const char *const keys[] = {"v", "seq", "time", "type", "event", "summary"};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (pk_streq(key, keys[i]))
			return true;
	return false;
}

/* KEY=VALUE for each member, so that a field that is new needs no code here. */
static void describe_members(struct pk_buf *out, const cJSON *object)
{
	const cJSON *member;

	cJSON_ArrayForEach(member, object) {
		if (is_said_elsewhere(member->string) || cJSON_IsFalse(member) ||
		    cJSON_IsNull(member) || cJSON_IsObject(member))
			continue;
		pk_buf_putc(out, ' ');
		pk_text_display(out, member->string);
		if (cJSON_IsTrue(member))
			continue;
		pk_buf_putc(out, '=');
		pk_format_value(out, member);
	}
}

static void format_event(struct pk_buf *out, const cJSON *event)
{
	const char *summary = pk_get_text(event, "summary");
	const char *kind = pk_get_text(event, "event");
	const cJSON *process = pk_get(event, "process");

	if (pk_streq(kind, "exec")) {
		pk_buf_printf(out, "process %" PRIu64 " ran ", pk_get_count(process, "pid"));
		pk_format_command(out, process);
	} else if (*summary) {
		pk_text_display(out, summary);
	} else {
		pk_text_display(out, kind);
		describe_members(out, event);
		describe_process(out, process);
		return;
	}
	if (cJSON_IsTrue(pk_get(event, "denied")))
		pk_buf_puts(out, cJSON_IsTrue(pk_get(event, "prevented"))
					 ? " (denied)"
					 : " (forbidden, only seen)");
	if (pk_get_count(event, "count") > 1)
		pk_buf_printf(out, ", %" PRIu64 " times", pk_get_count(event, "count"));
}

static void describe_verdict(struct pk_buf *out, const cJSON *json)
{
	const char *would = pk_get_text(json, "would");

	pk_text_display(out, pk_get_text(json, "rule"));
	pk_buf_puts(out, ": ");
	pk_text_display(out, pk_get_text(json, "reason"));
	describe_process(out, pk_get(json, "process"));
	if (*would) {
		pk_buf_puts(out, "; would ");
		pk_text_display(out, would);
		pk_buf_puts(out, pk_verdict_is_on_call(json) ? " the call" : "");
	}
	if (cJSON_IsFalse(pk_get(json, "confirmed")))
		pk_buf_puts(out, "; not confirmed");
}

static void describe_usage(struct pk_buf *out, const cJSON *json)
{
	static const char *const shown[][2] = {
		{"wall_seconds", " after "},	  {"cpu_seconds", ", CPU "},
		{"disk_bytes", ", disk "},	  {"egress_bytes", ", sent "},
		{"ingress_bytes", ", received "},
	};

	for (size_t i = 0; i < ARRAY_SIZE(shown); i++) {
		double value = pk_get_number(pk_get(json, "usage"), shown[i][0]);

		if (value > 0) {
			pk_buf_puts(out, shown[i][1]);
			pk_format_amount(out, shown[i][0], value);
		}
	}
}

static void put_count(struct pk_buf *out, uint64_t count, const char *what)
{
	if (count)
		pk_buf_printf(out, ", %" PRIu64 " %s", count, what);
}

static void describe_call(struct pk_buf *out, const cJSON *json)
{
	const char *outcome = pk_get_text(json, "outcome");
	uint64_t denied = pk_get_count(json, "denied_omitted");
	const cJSON *denials = pk_get(json, "denied");
	const cJSON *denial;

	pk_text_display(out, pk_streq(outcome, "timeout") ? "timed out" : outcome);
	if (pk_streq(outcome, "exited") && cJSON_IsNumber(pk_get(json, "exit_code")))
		pk_buf_printf(out, " with %" PRIu64, pk_get_count(json, "exit_code"));
	if (pk_streq(pk_get_text(json, "scope"), "sandbox"))
		pk_buf_puts(out, " with its sandbox");
	if (*pk_get_text(json, "killed_for")) {
		pk_buf_puts(out, " for ");
		pk_text_display(out, pk_get_text(json, "killed_for"));
	}
	describe_usage(out, json);
	cJSON_ArrayForEach(denial, denials)
		denied += pk_get_count(denial, "count");
	put_count(out, denied, "denied");
	put_count(out, pk_get_count(json, "left_running"), "left running");
}

static void put_phase(struct pk_buf *out, const char *phase)
{
	if (*phase)
		put_word(out, phase);
	else
		pk_buf_puts(out, "no phase");
}

static void describe_phase(struct pk_buf *out, const cJSON *json)
{
	const char *previous = pk_get_text(json, "previous");
	const char *phase = pk_get_text(json, "phase");

	if (!pk_streq(previous, phase)) {
		put_phase(out, previous);
		pk_buf_puts(out, " -> ");
	}
	put_phase(out, phase);
	pk_buf_puts(out, ", policy ");
	pk_text_display(out, pk_get_text(json, "policy"));
}

void pk_format_within_call(struct pk_buf *out, const struct pk_record *record)
{
	const cJSON *json = record->json;

	switch (record->type) {
	case PK_RECORD_ALERT:
	case PK_RECORD_FREEZE:
	case PK_RECORD_KILL:
		describe_verdict(out, json);
		break;
	case PK_RECORD_START:
		pk_buf_puts(out, "policy ");
		pk_text_display(out, pk_get_text(json, "sandbox.policy"));
		if (*pk_get_text(json, "sandbox.phase")) {
			pk_buf_puts(out, ", phase ");
			put_phase(out, pk_get_text(json, "sandbox.phase"));
		}
		pk_buf_puts(out, ", cgroup ");
		pk_text_display(out, pk_get_text(json, "sandbox.cgroup"));
		break;
	case PK_RECORD_END:
		pk_text_display(out, pk_get_text(json, "outcome"));
		describe_usage(out, json);
		break;
	case PK_RECORD_CALL:
		describe_call(out, json);
		break;
	case PK_RECORD_PHASE:
		describe_phase(out, json);
		break;
	case PK_RECORD_THAW:
	case PK_RECORD_GAP:
		pk_text_display(out, pk_get_text(json, "reason"));
		if (pk_get_count(json, "lost"))
			pk_buf_printf(out, " (%" PRIu64 " lost)", pk_get_count(json, "lost"));
		break;
	default:
		format_event(out, json);
	}
}

void pk_format_record(struct pk_buf *out, const struct pk_record *record)
{
	const cJSON *call = pk_get(record->json, "call");

	if (cJSON_IsObject(call)) {
		if (record->type != PK_RECORD_CALL)
			pk_buf_puts(out,
				    pk_record_is_call_kill(record) ? "only call " : "in call ");
		pk_format_call(out, call);
		pk_buf_puts(out, ": ");
	}
	pk_format_within_call(out, record);
}
