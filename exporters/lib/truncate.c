#include "exporters/lib/truncate.h"

#include "base/text.h"

/* A part that is no longer than this is dropped whole. */
#define SMALL 48

void pk_put_ascii(struct pk_buf *out, const char *json, size_t len)
{
	for (size_t at = 0; at < len;) {
		uint32_t c = 0xfffd;
		size_t n = pk_utf8_decode(json + at, len - at, &c);

		if (c < 0x7f)
			pk_buf_putc(out, (char)c);
		else if (c <= 0xffff)
			pk_buf_printf(out, "\\u%04x", c);
		else
			pk_buf_printf(out, "\\u%04x\\u%04x", 0xd7c0 + (c >> 10),
				      0xdc00 + (c & 0x3ff));
		at += MAX(n, 1);
	}
}

static size_t size_of(const cJSON *item)
{
	__autofree char *text = cJSON_PrintUnformatted(item);

	return text ? strlen(text) : 0;
}

/*
 * In a record, what tells which verdict this is goes after all else. Without its scope, the kill of
 * a call would read as a sandbox's.
 */
static cJSON *bulkiest(cJSON *parent, bool is_record)
{
	cJSON *best = NULL;
	size_t most = 0;
	cJSON *item;

	cJSON_ArrayForEach(item, parent) {
		size_t size = size_of(item);

		if (is_record &&
		    pk_choice_index("v|seq|time|type|scope|truncated", item->string) >= 0)
			continue;
		if (is_record && pk_choice_index("id|rule|sandbox|call|reason", item->string) < 0)
			size = 16 * size + 1024;
		if (size >= most) {
			most = size;
			best = item;
		}
	}
	return best;
}

/* Returns false if there was nothing left to take. */
static bool take_some(cJSON *parent, bool is_record)
{
	cJSON *item = bulkiest(parent, is_record);
	int count = cJSON_GetArraySize(item);

	if (!item)
		return false;
	if (cJSON_IsString(item) && strlen(item->valuestring) > SMALL) {
		item->valuestring[strlen(item->valuestring) / 2] = '\0';
	} else if (cJSON_IsArray(item) && count > 1) {
		/* Evidence ends with what matters most, and a command line starts with it. */
		bool keep_end = item->string && pk_streq(item->string, "evidence");

		for (int i = 0; i < count / 2; i++)
			cJSON_Delete(cJSON_DetachItemViaPointer(
				item, keep_end ? item->child : item->child->prev));
	} else if (size_of(item) <= SMALL || !take_some(item, false)) {
		cJSON_Delete(cJSON_DetachItemViaPointer(parent, item));
	}
	return true;
}

void pk_truncate_record(const struct pk_record *record, size_t max, struct pk_buf *out)
{
	__cleanup(cJSON_Deletep) cJSON *copy = NULL;
	size_t start = out->len;

	pk_put_ascii(out, record->line, record->len);
	if (out->len - start <= max)
		return;

	copy = cJSON_Duplicate(record->json, true);
	cJSON_AddTrueToObject(copy, "truncated");
	while (out->len - start > max && take_some(copy, true)) {
		__autofree char *text = cJSON_PrintUnformatted(copy);

		pk_buf_truncate(out, start);
		pk_put_ascii(out, text, text ? strlen(text) : 0);
	}
	pk_buf_truncate(out, MIN(out->len, start + max));
}
