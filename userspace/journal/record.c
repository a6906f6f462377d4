#include "journal/record.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"

#define SEQ_MAX (UINT64_C(1) << 53)

static const struct {
	const char *name;
	enum pk_severity severity;
} types[] = {
	[PK_RECORD_START] = {"start", PK_SEVERITY_INFO},
	[PK_RECORD_END] = {"end", PK_SEVERITY_INFO},
	[PK_RECORD_EVENT] = {"event", PK_SEVERITY_INFO},
	[PK_RECORD_ALERT] = {"alert", PK_SEVERITY_WARNING},
	[PK_RECORD_FREEZE] = {"freeze", PK_SEVERITY_ERROR},
	[PK_RECORD_THAW] = {"thaw", PK_SEVERITY_INFO},
	[PK_RECORD_KILL] = {"kill", PK_SEVERITY_CRITICAL},
	[PK_RECORD_GAP] = {"gap", PK_SEVERITY_WARNING},
	[PK_RECORD_CALL] = {"call", PK_SEVERITY_INFO},
	[PK_RECORD_PHASE] = {"phase", PK_SEVERITY_INFO},
	[PK_RECORD_OTHER] = {"other", PK_SEVERITY_INFO},
};

enum pk_record_type pk_record_type_of(const char *name)
{
	enum pk_record_type type = 0;

	while (type < PK_RECORD_OTHER && !pk_streq(types[type].name, name))
		type++;
	return type;
}

const char *pk_record_type_name(enum pk_record_type type)
{
	return types[type].name;
}

enum pk_severity pk_record_severity(const struct pk_record *record)
{
	return pk_record_is_call_kill(record) ? PK_SEVERITY_ERROR : types[record->type].severity;
}

const char *pk_severity_name(enum pk_severity severity)
{
	static const char *const names[PK_SEVERITIES] = {"info", "warning", "error", "critical"};

	return names[severity];
}

bool pk_record_is_verdict(const struct pk_record *record)
{
	return record->type == PK_RECORD_ALERT || record->type == PK_RECORD_FREEZE ||
	       record->type == PK_RECORD_KILL;
}

bool pk_record_is_call_kill(const struct pk_record *record)
{
	return record->type == PK_RECORD_KILL && pk_verdict_is_on_call(record->json);
}

static void begin(struct pk_buf *out, uint64_t seq, uint64_t time, const char *type)
{
	char text[PK_TIME_TEXT];

	pk_json_object(out, NULL);
	pk_json_uint(out, "v", 1);
	pk_json_uint(out, "seq", seq);
	pk_json_string(out, "time", pk_clock_format(time, text));
	pk_json_string(out, "type", type);
}

void pk_record_write(struct pk_buf *out, uint64_t seq, uint64_t time, const char *type,
		     const char *members)
{
	begin(out, seq, time, type);
	pk_json_raw(out, NULL, members);
	pk_buf_puts(out, "}\n");
}

void pk_record_write_gap(struct pk_buf *out, uint64_t seq, uint64_t time, const char *reason,
			 uint64_t lost)
{
	begin(out, seq, time, "gap");
	pk_json_string(out, "reason", reason);
	pk_json_uint(out, "lost", lost);
	pk_buf_puts(out, "}\n");
}

/* cJSON lets controls and stray bytes through, and a line goes to terminals and peers as it is. */
static bool is_clean(const char *line, size_t len)
{
	for (size_t at = 0; at < len;) {
		uint32_t character;
		size_t n;

		if (line[at] >= ' ' && line[at] < 0x7f) {
			at++;
			continue;
		}
		n = pk_utf8_decode(line + at, len - at, &character);
		if (!n || pk_text_is_control(character))
			return false;
		at += n;
	}
	return true;
}

int pk_record_parse(const char *line, size_t len, struct pk_record *record)
{
	__cleanup(cJSON_Deletep) cJSON *json = NULL;
	const char *end = NULL;
	const char *type;
	uint64_t time;
	uint64_t seq;

	if (!len || len >= PK_RECORD_MAX || line[0] != '{' || !is_clean(line, len))
		return -EBADMSG;
	errno = 0;
	json = cJSON_ParseWithLengthOpts(line, len, &end, false);
	if (!json)
		return errno == ENOMEM ? -ENOMEM : -EBADMSG;

	seq = pk_get_count(json, "seq");
	type = pk_get_text(json, "type");
	if (end != line + len || !seq || seq >= SEQ_MAX || !*type ||
	    pk_clock_parse(pk_get_text(json, "time"), &time) < 0)
		return -EBADMSG;

	*record = (struct pk_record){seq,  time, pk_record_type_of(type), line, len, TAKE_PTR(json),
				     false};
	return 0;
}

void pk_record_release(struct pk_record *record)
{
	cJSON_Delete(TAKE_PTR(record->json));
}

const cJSON *pk_get(const cJSON *json, const char *path)
{
	if (!*path)
		return json;
	while (json && cJSON_IsObject(json)) {
		size_t len = strcspn(path, ".");

		json = json->child;
		while (json && (strncmp(json->string, path, len) != 0 || json->string[len]))
			json = json->next;
		if (!path[len])
			return json;
		path += len + 1;
	}
	return NULL;
}

const char *pk_get_text_or_null(const cJSON *json, const char *path)
{
	return cJSON_GetStringValue(pk_get(json, path));
}

const char *pk_get_text(const cJSON *json, const char *path)
{
	return pk_get_text_or_null(json, path) ?: "";
}

double pk_get_number(const cJSON *json, const char *path)
{
	json = pk_get(json, path);
	return cJSON_IsNumber(json) ? json->valuedouble : 0;
}

uint64_t pk_get_count(const cJSON *json, const char *path)
{
	double value = pk_get_number(json, path);

	return (uint64_t)MIN(MAX(value, 0), (double)INT64_MAX);
}

bool pk_verdict_is_on_call(const cJSON *verdict)
{
	return pk_streq(pk_get_text(verdict, "scope"), "call");
}

bool pk_row_lacks_room(const cJSON *row)
{
	return pk_choice_index("blocked|unwatched", pk_get_text(row, "state")) >= 0;
}
