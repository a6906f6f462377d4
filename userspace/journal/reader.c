#include "journal/reader.h"

#include <string.h>

#include "base/fs.h"
#include "journal/lines.h"

struct pk_reader {
	int dir;
	const char *needle;
	pk_reader_wanted_fn *wanted;
	void *context;
	struct pk_lines lines;
	uint64_t segment; /* the one that is open, or 0 */
	uint64_t seen;	  /* the highest seq that the files have shown to exist */
	struct pk_cursor cursor;
	bool placed; /* the cursor is known to be of this journal */

	struct pk_record record;
	bool held; /* `record` waits behind a gap */
	struct pk_record gap;
	struct pk_buf gap_line;
};

int pk_reader_open_dir(const char *state_dir, struct pk_error *error)
{
	__autoclose int parent = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	int dir = parent < 0 ? -1 : openat(parent, "journal", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir >= 0)
		return dir;
	if (errno == ENOENT)
		return pk_fail(error, -ENOENT,
			       "no journal in %s: start 'picket daemon', or give its --state-dir",
			       state_dir);
	if (errno == EACCES)
		return pk_fail(error, -EACCES, "not allowed to read %s/journal: run this as root",
			       state_dir);
	return pk_fail_errno(error, -errno, "cannot open %s/journal", state_dir);
}

int pk_reader_reopen_dir(int dir, const char *state_dir, struct pk_error *error)
{
	__autoclose int now = pk_reader_open_dir(state_dir, error);

	if (now >= 0 && dup3(now, dir, O_CLOEXEC) < 0)
		return pk_fail_errno(error, -errno, "cannot open %s/journal", state_dir);
	return MIN(now, 0);
}

static int cursor_at(int dir, bool newest, struct pk_cursor *cursor)
{
	__cleanup(pk_segments_release) struct pk_segments list = {};
	int r = pk_segments_list(dir, &list);

	if (r < 0)
		return r;
	*cursor = (struct pk_cursor){};
	if (list.count)
		cursor->seq = list.items[newest ? list.count - 1 : 0].first - 1;
	return 0;
}

int pk_reader_new(int dir, const struct pk_cursor *after, struct pk_reader **reader)
{
	struct pk_cursor oldest;
	int r = cursor_at(dir, false, &oldest);

	if (r < 0)
		return r;
	*reader = calloc(1, sizeof(**reader));
	if (!*reader)
		return -ENOMEM;
	(*reader)->dir = dir;
	(*reader)->lines.fd = -1;
	(*reader)->cursor = after ? *after : oldest;
	return 0;
}

void pk_reader_free(struct pk_reader *reader)
{
	if (!reader)
		return;
	pk_lines_close(&reader->lines);
	pk_record_release(&reader->record);
	pk_record_release(&reader->gap);
	pk_buf_release(&reader->gap_line);
	free(reader);
}

static int start_over(struct pk_reader *reader)
{
	pk_lines_close(&reader->lines);
	reader->segment = 0;
	reader->placed = true;
	return cursor_at(reader->dir, false, &reader->cursor);
}

static int open_segment(struct pk_reader *reader, uint64_t first)
{
	int r = pk_lines_open(&reader->lines, reader->dir, first);

	if (r < 0)
		return r;
	reader->segment = first;
	reader->seen = first - 1;
	return 0;
}

static bool pass_over(struct pk_reader *reader)
{
	__cleanup(pk_archive_summary_release) struct pk_archive_summary summary = {};
	uint64_t next = reader->cursor.seq + 1;

	if (!reader->wanted || !reader->lines.packed ||
	    (reader->needle ? next > reader->segment : next != reader->segment) ||
	    pk_archive_summary_read(reader->lines.fd, reader->segment, &summary) < 0 ||
	    summary.broken || reader->wanted(reader->context, &summary))
		return false;
	reader->lines.passed = true;
	reader->seen = summary.last;
	reader->placed = true;
	reader->cursor = (struct pk_cursor){summary.last, summary.last_time};
	return true;
}

/* From one summary to the next it goes by name, which spares a listing for each. */
static int enter(struct pk_reader *reader, uint64_t first)
{
	int r = open_segment(reader, first);

	while (r == 0 && pass_over(reader) && open_segment(reader, reader->seen + 1) == 0)
		;
	return r;
}

/* The segment to go to from here, or 0. The first is the one that holds the cursor's record. */
static uint64_t successor(const struct pk_reader *reader, const struct pk_segments *list)
{
	uint64_t holder = reader->cursor.seq + !reader->cursor.time;
	uint64_t best = 0;

	for (size_t i = 0; i < list->count; i++) {
		uint64_t first = list->items[i].first;

		if (first > reader->segment && (!best || (!reader->segment && first <= holder)))
			best = first;
	}
	return best;
}

static bool ends_early(const struct pk_reader *reader)
{
	return !reader->placed && reader->seen < reader->cursor.seq;
}

/* Whether this is no longer the cursor's journal, unless a later segment explains what we see. */
static bool seems_replaced(const struct pk_reader *reader)
{
	struct pk_segment open = {reader->segment, reader->lines.packed};
	char name[PK_SEGMENT_NAME];

	return reader->segment && (ends_early(reader) || !pk_fs_is_at(reader->lines.fd, reader->dir,
								      pk_segment_name(open, name)));
}

/* Like pk_lines_next(), but over all the segments. */
static int next_line(struct pk_reader *reader, const char **line, size_t *len)
{
	for (;;) {
		__cleanup(pk_segments_release) struct pk_segments list = {};
		int r = reader->segment ? pk_lines_next(&reader->lines, line, len) : 0;
		bool suspect;
		uint64_t next;

		if (r != 0)
			return r;

		/* In this order: a segment is complete once its successor exists, and not before.
		 */
		suspect = seems_replaced(reader);
		r = pk_segments_list(reader->dir, &list);
		if (r == 0 && reader->segment)
			r = pk_lines_next(&reader->lines, line, len);
		if (r != 0)
			return r;

		next = successor(reader, &list);
		/* A writer's own segment is plain: without one, these are only what was left. */
		if (!next && !(suspect && list.count && !list.items[list.count - 1].packed))
			return 0;
		if (!next && ends_early(reader)) {
			r = start_over(reader);
		} else if (!next) {
			/* It may be a copy: look for the cursor's record again. */
			pk_lines_close(&reader->lines);
			reader->segment = 0;
			reader->placed = false;
		} else {
			/* A listing can miss a segment that is being packed; a name cannot. */
			r = reader->segment && reader->seen >= reader->segment
				    ? enter(reader, reader->seen + 1)
				    : -ENOENT;
			if (r == -ENOENT)
				r = enter(reader, next);
			if (r == -ENOENT)
				return 0;
		}
		if (r < 0)
			return r;
	}
}

/* The `seq` of a line that begins as picket's own do, and else 0. */
static uint64_t peek_seq(const char *line, size_t len)
{
	static const char head[] = "{\"v\":1,\"seq\":";
	size_t at = strlen(head);
	uint64_t seq = 0;

	if (len <= at || memcmp(line, head, at) != 0)
		return 0;
	for (; at < len && line[at] >= '0' && line[at] <= '9' && seq < INT64_MAX / 10; at++)
		seq = seq * 10 + (uint64_t)(line[at] - '0');
	return at < len && line[at] == ',' ? seq : 0;
}

/* Leaves the next record past the cursor in reader->record. */
static int next_record(struct pk_reader *reader)
{
	struct pk_record *record = &reader->record;

	for (;;) {
		const char *line = "";
		size_t len = 0;
		uint64_t seq;
		int r;

		pk_record_release(record);
		r = next_line(reader, &line, &len);
		if (r <= 0)
			return r;
		if (reader->needle && !memmem(line, len, reader->needle, strlen(reader->needle)))
			continue;
		seq = peek_seq(line, len);
		if (seq && seq < reader->cursor.seq) {
			reader->seen = MAX(reader->seen, seq);
			continue;
		}
		r = pk_record_parse(line, len, record);
		if (r == -EBADMSG)
			continue;
		if (r < 0)
			return r;

		reader->seen = MAX(reader->seen, record->seq);
		if (record->seq > reader->cursor.seq)
			return 1;
		if (record->seq == reader->cursor.seq && reader->cursor.time &&
		    record->time != reader->cursor.time && !reader->placed)
			r = start_over(reader);
		if (r < 0)
			return r;
	}
}

static int make_gap(struct pk_reader *reader)
{
	const struct pk_record *next = &reader->record;
	struct pk_buf *line = &reader->gap_line;

	pk_record_release(&reader->gap);
	pk_buf_reset(line);
	pk_record_write_gap(line, next->seq - 1, next->time,
			    next->seq == reader->segment
				    ? "records left the journal before they were read"
				    : "records in the journal are damaged",
			    next->seq - 1 - reader->cursor.seq);
	return line->failed ? -ENOMEM : pk_record_parse(line->data, line->len - 1, &reader->gap);
}

int pk_reader_next(struct pk_reader *reader, const struct pk_record **record)
{
	int r = reader->held ? 1 : next_record(reader);

	if (r <= 0)
		return r;
	reader->placed = true;
	reader->held = !reader->needle && reader->record.seq > reader->cursor.seq + 1;
	if (reader->held) {
		r = make_gap(reader);
		if (r < 0)
			return r;
		reader->gap.synthetic = true;
		*record = &reader->gap;
		reader->cursor = (struct pk_cursor){.seq = reader->gap.seq};
	} else {
		*record = &reader->record;
		reader->cursor = (struct pk_cursor){reader->record.seq, reader->record.time};
	}
	return 1;
}

void pk_reader_narrow(struct pk_reader *reader, const char *text)
{
	reader->needle = text;
}

void pk_reader_choose(struct pk_reader *reader, pk_reader_wanted_fn *wanted, void *context)
{
	reader->wanted = wanted;
	reader->context = context;
}

struct pk_cursor pk_reader_cursor(const struct pk_reader *reader)
{
	return reader->cursor;
}

int pk_reader_find_end(int dir, struct pk_cursor *cursor)
{
	__cleanup(pk_reader_freep) struct pk_reader *reader = NULL;
	const struct pk_record *record;
	struct pk_cursor start;
	int r = cursor_at(dir, true, &start);

	if (r == 0)
		r = pk_reader_new(dir, &start, &reader);
	if (r < 0)
		return r;
	while ((r = pk_reader_next(reader, &record)) > 0)
		;
	if (r == 0)
		*cursor = reader->cursor;
	return r;
}
