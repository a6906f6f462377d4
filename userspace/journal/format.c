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

void pk_format_command(struct pk_buf *out, const cJSON *process)
{
	const cJSON *argv = pk_get(process, "argv");
	const char *exe = pk_get_text(process, "exe");
	const cJSON *word;

	if (!cJSON_GetArraySize(argv))
		pk_text_display(out, *exe ? exe : pk_get_text(process, "program"));
	cJSON_ArrayForEach(word, argv) {
		const char *text = cJSON_IsString(word) ? word->valuestring : "";
		const char *quote = !*text || strchr(text, ' ') ? "'" : "";

		pk_buf_printf(out, "%s%s", word == argv->child ? "" : " ", quote);
		pk_text_display(out, text);
		pk_buf_puts(out, quote);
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
	}
	if (cJSON_IsFalse(pk_get(json, "confirmed")))
		pk_buf_puts(out, "; not confirmed");
}

static void describe_end(struct pk_buf *out, const cJSON *json)
{
	static const char *const shown[][2] = {
		{"wall_seconds", " after "},	  {"cpu_seconds", ", CPU "},
		{"disk_bytes", ", disk "},	  {"egress_bytes", ", sent "},
		{"ingress_bytes", ", received "},
	};

	pk_text_display(out, pk_get_text(json, "outcome"));
	for (size_t i = 0; i < ARRAY_SIZE(shown); i++) {
		double value = pk_get_number(pk_get(json, "usage"), shown[i][0]);

		if (value > 0) {
			pk_buf_puts(out, shown[i][1]);
			pk_format_amount(out, shown[i][0], value);
		}
	}
}

void pk_format_record(struct pk_buf *out, const struct pk_record *record)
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
		pk_buf_puts(out, ", cgroup ");
		pk_text_display(out, pk_get_text(json, "sandbox.cgroup"));
		break;
	case PK_RECORD_END:
		describe_end(out, json);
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
