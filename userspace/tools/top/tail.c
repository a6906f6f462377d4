#include "tools/top/tail.h"

#include "base/text.h"
#include "journal/format.h"

/* How many records to look back over, and the most to read before the screen is drawn again. */
#define REACH 20000

void pk_tail_open(struct pk_tail *tail, int journal, const char *sandbox_id)
{
	struct pk_cursor end;

	pk_tail_release(tail);
	if (journal < 0 || pk_reader_find_end(journal, &end) < 0)
		return;
	end = (struct pk_cursor){.seq = end.seq - MIN(end.seq, REACH - 1)};
	if (pk_reader_new(journal, &end, &tail->reader) < 0)
		return;
	if (sandbox_id) {
		pk_buf_puts(&tail->needle, sandbox_id);
		pk_reader_narrow(tail->reader, pk_buf_str(&tail->needle));
	}
	pk_tail_follow(tail);
}

static void add(struct pk_tail *tail, const struct pk_record *record)
{
	struct pk_tail_line *line = &tail->lines[tail->added++ % PK_TAIL_LINES];
	const char *name = pk_get_text(record->json, "sandbox.name");
	__autobuf struct pk_buf time = {};

	pk_format_time(&time, record->time);
	pk_buf_reset(&line->text);
	pk_buf_printf(&line->text, "%.8s %-6s ", time.failed ? "" : strchr(time.data, ' ') + 1,
		      pk_record_type_name(record->type));
	if (!tail->needle.len && *name) {
		pk_text_display(&line->text, name);
		pk_buf_puts(&line->text, "  ");
	}
	pk_format_record(&line->text, record);
	line->severity = pk_record_severity(record);
}

static bool is_wanted(const struct pk_tail *tail, const struct pk_record *record)
{
	if (tail->needle.len)
		return pk_streq(pk_get_text(record->json, "sandbox.id"), tail->needle.data) &&
		       !pk_streq(pk_get_text(record->json, "event"), "sample");
	return !record->synthetic && pk_record_severity(record) > PK_SEVERITY_INFO;
}

void pk_tail_follow(struct pk_tail *tail)
{
	const struct pk_record *record;

	for (int i = 0; tail->reader && i < REACH && pk_reader_next(tail->reader, &record) > 0; i++)
		if (is_wanted(tail, record))
			add(tail, record);
}

const struct pk_tail_line *pk_tail_at(const struct pk_tail *tail, size_t age)
{
	if (age >= MIN(tail->added, PK_TAIL_LINES))
		return NULL;
	return &tail->lines[(tail->added - 1 - age) % PK_TAIL_LINES];
}

void pk_tail_release(struct pk_tail *tail)
{
	pk_reader_free(tail->reader);
	pk_buf_release(&tail->needle);
	for (size_t i = 0; i < PK_TAIL_LINES; i++)
		pk_buf_release(&tail->lines[i].text);
	*tail = (struct pk_tail){};
}
