#include "exporters/settings.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/units.h"

#define SINK_KINDS "webhook|slack|otlp|syslog|stdout"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

#define ONLY(kind) (1U << PK_SINK_##kind)
#define HTTP (ONLY(WEBHOOK) | ONLY(SLACK) | ONLY(OTLP))
#define REMOTE (HTTP | ONLY(SYSLOG))
#define ALL (REMOTE | ONLY(STDOUT))

enum form {
	APART, /* read by code of its own */
	TEXT,
	COUNT,
	SIZE,
	DURATION,
};

struct key {
	const char *name;
	size_t offset;
	enum form form;
	unsigned int kinds;
	const char *choices;
	uint64_t min;
	uint64_t max;
};

#define SINK(member) .name = #member, .offset = offsetof(struct pk_sink_settings, member)
#define TOP(member) .name = #member, .offset = offsetof(struct pk_export_settings, member)

static const struct key sink_keys[] = {
	{.name = "type", .kinds = ALL},
	{.name = "name", .kinds = ALL},
	{.name = "types", .kinds = ALL},
	{SINK(severity), TEXT, ALL},
	{SINK(start), TEXT, ALL, "oldest|now"},
	{SINK(format), TEXT, ALL & ~ONLY(SLACK), "picket|ocsf"},
	{SINK(batch_records), COUNT, ALL, .min = 1, .max = 100000},
	{SINK(batch_bytes), SIZE, ALL, .min = 1024, .max = 64 << 20},
	{SINK(timeout), DURATION, REMOTE, .min = 10 * PK_MSEC, .max = 300 * PK_SEC},
	{SINK(url), TEXT, REMOTE},
	{SINK(url_file), TEXT, REMOTE},
	{SINK(ca_file), TEXT, REMOTE},
	{SINK(cert_file), TEXT, REMOTE},
	{SINK(key_file), TEXT, REMOTE},
	{SINK(token_file), TEXT, HTTP},
	{SINK(headers_file), TEXT, HTTP},
	{SINK(secret_file), TEXT, ONLY(WEBHOOK) | ONLY(SLACK)},
	{SINK(compression), TEXT, ONLY(WEBHOOK) | ONLY(OTLP), "gzip|none"},
	{SINK(protocol), TEXT, ONLY(OTLP), "http/protobuf|http/json"},
	{SINK(retry), TEXT, ONLY(OTLP), "all|listed"},
	{SINK(signals), TEXT, ONLY(OTLP), "both|logs|metrics"},
	{SINK(interval), DURATION, ONLY(OTLP), .min = 100 * PK_MSEC, .max = 86400 * PK_SEC},
	{SINK(header), TEXT, ONLY(SYSLOG), "rfc5424|rfc3164"},
	{SINK(facility), TEXT, ONLY(SYSLOG), PK_SYSLOG_FACILITIES},
	{SINK(message_bytes), SIZE, ONLY(SYSLOG), .min = 480, .max = 65000},
	{},
};

static const struct key top_keys[] = {
	{.name = "sinks", .kinds = ALL},
	{TOP(user), TEXT, ALL},
	{TOP(metrics), TEXT, ALL},
	{TOP(metrics_sandboxes), COUNT, ALL, .max = 100000},
	{},
};

const char *pk_sink_kind_name(enum pk_sink_kind kind)
{
	static const char *const names[] = {"webhook", "slack", "otlp", "syslog", "stdout"};

	return names[kind];
}

/* A number may come as a string, as every flag's does. */
static int parse_amount(const struct key *key, const cJSON *value, uint64_t *amount,
			struct pk_error *error)
{
	char number[32];
	char least[PK_UNITS_TEXT];
	char most[PK_UNITS_TEXT];
	const char *text = cJSON_IsString(value) ? value->valuestring : "";
	int r;

	if (cJSON_IsNumber(value)) {
		snprintf(number, sizeof(number), "%.15g", value->valuedouble);
		text = number;
	}
	if (key->form == SIZE) {
		r = pk_units_parse_size(text, amount);
		pk_units_size(key->min, least);
		pk_units_size(key->max, most);
	} else if (key->form == DURATION) {
		r = pk_units_parse_duration(text, amount);
		pk_units_duration(key->min, least);
		pk_units_duration(key->max, most);
	} else {
		r = pk_units_parse_count(text, key->max, amount);
		snprintf(least, sizeof(least), "%" PRIu64, key->min);
		snprintf(most, sizeof(most), "%" PRIu64, key->max);
	}
	if (r < 0 || *amount < key->min || *amount > key->max)
		return pk_fail(error, -EINVAL, "'%s' must be from %s to %s", key->name, least,
			       most);
	return 0;
}

static int parse_text(const struct key *key, const cJSON *value, const char **text,
		      struct pk_error *error)
{
	if (!cJSON_IsString(value) || !*value->valuestring)
		return pk_fail(error, -EINVAL, "'%s' must be a string that is not empty",
			       key->name);
	if (key->choices && pk_choice_index(key->choices, value->valuestring) < 0)
		return pk_fail(error, -EINVAL, "'%s' must be one of %s", key->name, key->choices);
	*text = value->valuestring;
	return 0;
}

static int refuse_key(const struct key *key, unsigned int kind, const char *name,
		      struct pk_error *error)
{
	__autobuf struct pk_buf known = {};

	for (; key->name; key++)
		if (key->kinds & kind)
			pk_buf_printf(&known, "%s%s", known.len ? ", " : "", key->name);
	return pk_fail(error, -EINVAL, "unknown key '%s' (known here: %s)", name,
		       pk_buf_str(&known));
}

static int parse_members(const cJSON *json, const struct key *keys, unsigned int kind, void *into,
			 struct pk_error *error)
{
	const cJSON *value;

	cJSON_ArrayForEach(value, json) {
		const struct key *key = keys;
		int r = 0;

		while (key->name && !(key->kinds & kind && pk_streq(key->name, value->string)))
			key++;
		if (!key->name)
			return refuse_key(keys, kind, value->string, error);
		if (cJSON_GetObjectItemCaseSensitive(json, key->name) != value)
			return pk_fail(error, -EINVAL, "'%s' is given twice", key->name);

		if (key->form == TEXT)
			r = parse_text(key, value, (void *)((char *)into + key->offset), error);
		else if (key->form != APART)
			r = parse_amount(key, value, (void *)((char *)into + key->offset), error);
		if (r < 0)
			return r;
	}
	return 0;
}

static int parse_filter(const cJSON *types, struct pk_sink_settings *sink, struct pk_error *error)
{
	const cJSON *type;
	int r = 0;

	if (cJSON_IsString(types))
		r = pk_filter_add_types(&sink->filter, types->valuestring, error);
	else if (types && (!cJSON_IsArray(types) || !types->child))
		return pk_fail(error, -EINVAL, "'types' must be a list of record types");
	cJSON_ArrayForEach(type, types)
		if (r == 0)
			r = pk_filter_add_types(&sink->filter,
						cJSON_IsString(type) ? type->valuestring : "",
						error);

	if (r == 0 && sink->severity)
		return pk_filter_set_severity(&sink->filter, sink->severity, error);
	if (sink->kind == PK_SINK_SLACK && !types)
		sink->filter.severity = PK_SEVERITY_WARNING;
	return r;
}

static int parse_sink(const cJSON *json, struct pk_sink_settings *sink, struct pk_error *error)
{
	int kind = pk_choice_index(SINK_KINDS, pk_get_text(json, "type"));
	const char *name = pk_get_text(json, "name");
	int r;

	if (kind < 0)
		return pk_fail(error, -EINVAL, "'type' must be one of " SINK_KINDS);
	sink->kind = (enum pk_sink_kind)kind;
	r = parse_members(json, sink_keys, 1U << kind, sink, error);
	if (r < 0)
		return r;

	if (pk_get(json, "name") && (!*name || name[strspn(name, NAME_CHARACTERS)] ||
				     !pk_text_copy(sink->name, sizeof(sink->name), name)))
		return pk_fail(error, -EINVAL, "'name' must be 1 to %d letters, digits, - and _",
			       PK_SINK_NAME - 1);
	if (sink->url && sink->url_file)
		return pk_fail(error, -EINVAL, "give 'url' or 'url_file', but not both");
	if (!sink->url && !sink->url_file && kind != PK_SINK_OTLP && kind != PK_SINK_STDOUT)
		return pk_fail(error, -EINVAL, "it needs a 'url' or a 'url_file'");
	if (!sink->cert_file != !sink->key_file)
		return pk_fail(error, -EINVAL, "'cert_file' and 'key_file' go together");
	return parse_filter(pk_get(json, "types"), sink, error);
}

/* A name chooses a cursor, so it must not depend on the order in which the sinks are listed. */
static int name_sinks(struct pk_export_settings *settings, struct pk_error *error)
{
	size_t unnamed[PK_SINK_KINDS] = {};

	for (size_t i = 0; i < settings->sink_count; i++)
		unnamed[settings->sinks[i].kind] += !*settings->sinks[i].name;

	for (size_t i = 0; i < settings->sink_count; i++) {
		struct pk_sink_settings *sink = &settings->sinks[i];
		const char *kind = pk_sink_kind_name(sink->kind);
		const char *url = sink->url ? sink->url : sink->url_file ? sink->url_file : "";

		if (!*sink->name && unnamed[sink->kind] == 1)
			pk_text_copy(sink->name, sizeof(sink->name), kind);
		else if (!*sink->name)
			snprintf(sink->name, sizeof(sink->name), "%s-%08" PRIx32, kind,
				 (uint32_t)pk_hash_keyed((uint64_t[2]){}, url, strlen(url)));
		for (size_t j = 0; j < i; j++)
			if (pk_streq(sink->name, settings->sinks[j].name))
				return pk_fail(error, -EINVAL,
					       "sinks %zu and %zu need different names", j + 1,
					       i + 1);
	}
	return 0;
}

static int parse_listener(struct pk_export_settings *settings, struct pk_error *error)
{
	const char *port = pk_text_after(settings->metrics, "localhost:");
	char text[128];

	if (port)
		snprintf(text, sizeof(text), "127.0.0.1:%s", port);
	else
		snprintf(text, sizeof(text), "%s%s", *settings->metrics == ':' ? "0.0.0.0" : "",
			 settings->metrics);
	if (pk_endpoint_parse(text, 0, &settings->metrics_at) < 0 || !settings->metrics_at.port)
		return pk_fail(error, -EINVAL,
			       "metrics: '%s' is not ADDR:PORT, as in 127.0.0.1:9464",
			       settings->metrics);
	return 0;
}

int pk_export_settings_parse(const cJSON *json, struct pk_export_settings *settings,
			     struct pk_error *error)
{
	const cJSON *sinks = pk_get(json, "sinks");
	const cJSON *sink;
	int r;

	*settings = (struct pk_export_settings){.metrics_sandboxes = 1024};
	if (!cJSON_IsObject(json))
		return pk_fail(error, -EINVAL, "the export settings must be an object");
	r = parse_members(json, top_keys, ALL, settings, error);
	if (r == 0 && settings->metrics)
		r = parse_listener(settings, error);
	if (r < 0)
		return r;

	if (sinks && (!cJSON_IsArray(sinks) || cJSON_GetArraySize(sinks) > PK_SINKS_MAX))
		return pk_fail(error, -EINVAL, "'sinks' must be a list of at most %d",
			       PK_SINKS_MAX);
	cJSON_ArrayForEach(sink, sinks) {
		struct pk_error cause;

		r = parse_sink(sink, &settings->sinks[settings->sink_count++], &cause);
		if (r < 0)
			return pk_fail(error, r, "sink %zu (%s): %s", settings->sink_count,
				       pk_get_text(sink, "type"), cause.text);
	}
	return name_sinks(settings, error);
}
