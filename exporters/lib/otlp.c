/* The field numbers here and in otlp_*.c are those of opentelemetry-proto 1.x. */
#include "exporters/lib/otlp.h"

#include <math.h>

#include "base/text.h"
#include "base/units.h"
#include "exporters/lib/http.h"

static const struct {
	const char *resources;
	const char *scopes;
	const char *items;
	const char *rejected;
} names[] = {
	[PK_OTLP_LOGS] = {"resourceLogs", "scopeLogs", "logRecords", "rejectedLogRecords"},
	[PK_OTLP_METRICS] = {"resourceMetrics", "scopeMetrics", "metrics", "rejectedDataPoints"},
};

/* Attributes end up in terminals and in pages that we know nothing of. */
static void put_text(struct pk_proto *proto, unsigned int field, const char *name, const char *text)
{
	__autobuf struct pk_buf shown = {};

	pk_text_display(&shown, text);
	pk_proto_string(proto, field, name, pk_buf_str(&shown));
}

static bool is_whole(const cJSON *value)
{
	return fabs(value->valuedouble) < 0x1p53 && value->valuedouble == floor(value->valuedouble);
}

/* Many stores fix an attribute's type by its first value, so what can have a fraction is a double.
 */
static bool is_measure(const char *key)
{
	return strstr(key, "_seconds") || strstr(key, "score");
}

/* The inside of an AnyValue. */
static void put_value(struct pk_proto *proto, const char *key, const cJSON *value)
{
	bool is_array = cJSON_IsArray(value);
	const cJSON *item;

	if (cJSON_IsString(value)) {
		put_text(proto, 1, "stringValue", value->valuestring);
	} else if (cJSON_IsBool(value)) {
		pk_proto_bool(proto, 2, "boolValue", cJSON_IsTrue(value));
	} else if (cJSON_IsNumber(value) && is_whole(value) && !is_measure(key)) {
		pk_proto_int64(proto, 3, "intValue", (int64_t)value->valuedouble);
	} else if (cJSON_IsNumber(value)) {
		pk_proto_double(proto, 4, "doubleValue", value->valuedouble);
	} else if (!cJSON_IsNull(value) && proto->depth + 4 < PK_PROTO_DEPTH) {
		pk_proto_begin(proto, is_array ? 5 : 6, is_array ? "arrayValue" : "kvlistValue");
		pk_proto_list(proto, "values");
		cJSON_ArrayForEach(item, value) {
			if (!is_array) {
				pk_otlp_attribute(proto, 1, item->string, item);
				continue;
			}
			pk_proto_begin(proto, 1, NULL);
			put_value(proto, key, item);
			pk_proto_end(proto);
		}
		pk_proto_list_end(proto);
		pk_proto_end(proto);
	}
}

void pk_otlp_attribute(struct pk_proto *proto, unsigned int field, const char *key,
		       const cJSON *value)
{
	pk_proto_begin(proto, field, NULL);
	put_text(proto, 1, "key", key);
	pk_proto_begin(proto, 2, "value");
	put_value(proto, key, value);
	pk_proto_end(proto);
	pk_proto_end(proto);
}

void pk_otlp_attribute_text(struct pk_proto *proto, unsigned int field, const char *key,
			    const char *text)
{
	pk_otlp_attribute(proto, field, key,
			  &(cJSON){.type = cJSON_String, .valuestring = (char *)text});
}

static void write_request(const struct pk_otlp *otlp, enum pk_otlp_signal signal, const char *items,
			  size_t len, struct pk_buf *out)
{
	struct pk_proto proto = {.out = out, .json = otlp->json};
	const cJSON *attribute;

	pk_proto_begin(&proto, 0, NULL);
	pk_proto_list(&proto, names[signal].resources);
	pk_proto_begin(&proto, 1, NULL);

	pk_proto_begin(&proto, 1, "resource");
	pk_proto_list(&proto, "attributes");
	cJSON_ArrayForEach(attribute, otlp->resource)
		pk_otlp_attribute(&proto, 1, attribute->string, attribute);
	pk_proto_list_end(&proto);
	pk_proto_end(&proto);

	pk_proto_list(&proto, names[signal].scopes);
	pk_proto_begin(&proto, 2, NULL);
	pk_proto_begin(&proto, 1, "scope");
	pk_proto_string(&proto, 1, "name", "picket");
	pk_proto_string(&proto, 2, "version", PK_VERSION);
	pk_proto_end(&proto);
	pk_proto_list(&proto, names[signal].items);
	if (otlp->json && len && *items == ',')
		pk_buf_append(out, items + 1, len - 1);
	else
		pk_buf_append(out, items, len);

	for (int level = 0; level < 3; level++) {
		pk_proto_list_end(&proto);
		pk_proto_end(&proto);
	}
}

static void read_partial_success(const struct pk_otlp *otlp, enum pk_otlp_signal signal,
				 const struct pk_buf *answer, struct pk_result *result)
{
	struct pk_proto_field partial;
	struct pk_proto_field field;

	if (otlp->json) {
		__cleanup(cJSON_Deletep) cJSON *json = cJSON_Parse(pk_buf_str(answer));
		const cJSON *object = pk_get(json, "partialSuccess");

		result->rejected = pk_get_count(object, names[signal].rejected);
		pk_units_parse_count(pk_get_text(object, names[signal].rejected), INT64_MAX,
				     &result->rejected);
		pk_fail(&result->why, 0, "%s", pk_get_text(object, "errorMessage"));
	} else if (pk_proto_find(pk_buf_str(answer), answer->len, 1, &partial)) {
		if (pk_proto_find(partial.data, partial.len, 1, &field))
			result->rejected = field.number;
		if (pk_proto_find(partial.data, partial.len, 2, &field))
			pk_fail(&result->why, 0, "%.*s", (int)field.len, field.data);
	}
}

/*
 * OTLP lists four statuses to try again after. Unless told to keep to that list, we give records
 * up only for 400, which blames the data: an expired token or a proxy's 500 must not cost a kill.
 */
static bool is_final(const struct pk_otlp *otlp, long status)
{
	if (status == 413 || status == 429 || (status >= 502 && status <= 504))
		return false;
	return status == 400 || (status > 400 && !otlp->retry_all);
}

void pk_otlp_export(struct pk_otlp *otlp, enum pk_otlp_signal signal, const char *items, size_t len,
		    struct pk_result *result)
{
	__autobuf struct pk_buf body = {};
	struct pk_post post = {
		.content_type = otlp->json ? "application/json" : "application/x-protobuf",
		.body = &body,
		.headers = {otlp->gzip ? "Content-Encoding: gzip" : NULL},
	};

	write_request(otlp, signal, items, len, &body);
	if (otlp->gzip)
		pk_http_gzip(&body);
	pk_http_post(&otlp->collector, &post, result);

	if (result->outcome == PK_SENT)
		read_partial_success(otlp, signal, &post.answer, result);
	else if (is_final(otlp, post.status))
		result->outcome = PK_DISCARDED;
	pk_buf_release(&post.answer);
}
