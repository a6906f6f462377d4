#include "journal/recent.h"

#include <string.h>

#include "journal/lines.h"

/* More than any segment that picket wrote. */
#define TEXT_MAX (8 * PK_RECORD_MAX)

/* Each line has a newline before it. Of an outsized segment, it keeps only the end. */
static int load(int dir, uint64_t first, const struct pk_filter *filter, struct pk_buf *text)
{
	__cleanup(pk_archive_summary_release) struct pk_archive_summary summary = {};
	__cleanup(pk_lines_close) struct pk_lines lines = {.fd = -1};
	int r = pk_lines_open(&lines, dir, first);
	const char *line;
	size_t len;

	if (r < 0)
		return r == -ENOENT ? 0 : r;
	if (lines.packed && pk_archive_summary_read(lines.fd, first, &summary) == 0 &&
	    !pk_filter_may_match(filter, &summary))
		return 0;
	while (!text->failed && (r = pk_lines_next(&lines, &line, &len)) > 0) {
		if (text->len > TEXT_MAX)
			pk_buf_reset(text);
		pk_buf_putc(text, '\n');
		pk_buf_append(text, line, len);
	}
	return text->failed ? -ENOMEM : r;
}

/* It counts no gap that a reader would make up, and no record twice, so it errs only to the old. */
int pk_recent_find(int dir, const struct pk_filter *filter, uint64_t count,
		   struct pk_cursor *cursor)
{
	__cleanup(pk_segments_release) struct pk_segments list = {};
	__autobuf struct pk_buf text = {};
	uint64_t before = UINT64_MAX;
	int r = pk_segments_list(dir, &list);

	for (size_t i = list.count; r == 0 && i-- > 0;) {
		pk_buf_reset(&text);
		r = load(dir, list.items[i].first, filter, &text);

		for (size_t end = text.len; r == 0 && end > 0;) {
			__cleanup(pk_record_release) struct pk_record record = {};
			const char *line = (char *)memrchr(text.data, '\n', end) + 1;
			size_t len = (size_t)(text.data + end - line);

			end -= len + 1;
			if (pk_record_parse(line, len, &record) < 0 || record.seq >= before)
				continue;
			before = record.seq;
			if (pk_filter_matches(filter, &record) && --count == 0) {
				*cursor = (struct pk_cursor){.seq = record.seq - 1};
				return 1;
			}
		}
	}
	return r;
}
