#include "feed/summary.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"

#define CUT_MARK "[...]"

/* All but `count`, in the report's order. */
static const char *const members[] = {"event",	   "dest",    "name", "port",  "path",
				      "prevented", "program", "call", "reason"};

void pk_summary_release(struct pk_summary *summary)
{
	pk_buf_release(&summary->entries);
}

void pk_summary_add(struct pk_summary *summary, struct pk_span line)
{
	struct pk_summary_entry added = {line, 0,
					 pk_scan_count(pk_scan_member(line, "count")) ?: 1};

	if (!pk_scan_member(line, "event").data)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		struct pk_span value = pk_scan_member(line, members[i]);

		added.key = pk_hash_keyed((uint64_t[]){added.key, i}, value.data ?: "", value.len);
	}
	for (size_t i = 0; i < pk_summary_count(summary); i++) {
		if (pk_summary_at(summary, i)->key == added.key) {
			pk_summary_at(summary, i)->count += added.count;
			return;
		}
	}
	pk_buf_append(&summary->entries, &added, sizeof(added));
}

static char *text_of(struct pk_span object, const char *key)
{
	return pk_scan_text(pk_scan_member(object, key));
}

void pk_summary_describe(const struct pk_summary_entry *entry, struct pk_buf *out)
{
	__autofree char *what = text_of(entry->line, "path") ?: text_of(entry->line, "dest");
	__autofree char *program = text_of(entry->line, "program");
	__autofree char *reason = text_of(entry->line, "reason");
	__autofree char *event = text_of(entry->line, "event");
	__autofree char *name = text_of(entry->line, "name");
	__autobuf struct pk_buf line = {};

	pk_buf_printf(&line, "%s%s%s", event ?: "", what && *what ? " " : "", what ?: "");
	if (name && !pk_text_after(what ?: "", name))
		pk_buf_printf(&line, " (%s)", name);
	pk_buf_printf(&line, " by %s", program ?: "a process");
	if (entry->count > 1)
		pk_buf_printf(&line, ", %" PRIu64 " times", entry->count);
	pk_buf_printf(&line, ": %s", reason ?: "");
	pk_text_display(out, pk_buf_str(&line));
}

static void write_text(const char *key, const char *text, size_t max, struct pk_buf *out)
{
	__autobuf struct pk_buf cut = {};
	size_t len = strlen(text);

	if (len > max)
		pk_buf_printf(&cut, "%.*s" CUT_MARK "%s", (int)(max / 2), text,
			      text + len - max / 2);
	pk_json_string(out, key, cut.data ?: text);
}

/* Nothing is copied as it stands, so that the result is JSON whatever the line was. */
static void write_member(const char *key, struct pk_span value, size_t text_max, struct pk_buf *out)
{
	__autofree char *id = text_of(value, "id");
	__autofree char *text = pk_scan_text(value);

	if (text) {
		write_text(key, text, text_max, out);
	} else if (id) {
		pk_json_object(out, key);
		write_text("id", id, text_max, out);
		pk_json_object_end(out);
	} else if (pk_scan_is(value, "true") || pk_scan_is(value, "false")) {
		pk_json_bool(out, key, pk_scan_is(value, "true"));
	} else if (pk_scan_count(value) || pk_scan_is(value, "0")) {
		pk_json_uint(out, key, pk_scan_count(value));
	} else if (value.data) {
		pk_json_string(out, key, NULL);
	}
}

void pk_summary_write(const struct pk_summary_entry *entry, size_t text_max, struct pk_buf *out)
{
	pk_json_object(out, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(members); i++)
		write_member(members[i], pk_scan_member(entry->line, members[i]), text_max, out);
	pk_json_uint(out, "count", entry->count);
	pk_json_object_end(out);
}
