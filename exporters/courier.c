#include "exporters/courier.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"

#define POLL_INTERVAL (50 * PK_MSEC)
#define SCAN_MAX 10000 /* records to read before sending what has passed the filter */

struct pk_parcel {
	size_t start;
	size_t end;
	struct pk_cursor cursor;
	uint64_t time;
};

int pk_cursor_file_open(int cursors, const char *name, struct pk_error *error)
{
	__autoclose int fd = openat(cursors, name, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);

	if (fd < 0)
		return pk_fail_errno(error, -errno, "cannot open the cursor %s", name);
	if (flock(fd, LOCK_EX | LOCK_NB) < 0)
		return pk_fail(error, -EBUSY, "another exporter is using the cursor %s", name);
	return TAKE_FD(fd);
}

/*
 * Always of one length and in place, so it needs no room on a full disk and cannot be torn. It is
 * not synced: a cursor that is behind, or missing, costs only repeats.
 */
static void save_cursor(struct pk_courier *courier, struct pk_cursor cursor)
{
	char text[48];
	int len;

	len = snprintf(text, sizeof(text), "%020" PRIu64 " %020" PRIu64 "\n", cursor.seq,
		       cursor.time);
	if (pwrite(courier->cursor_file, text, (size_t)len, 0) != len)
		courier->worker.errors++;
	courier->worker.cursor = cursor.seq;
}

static int load_cursor(int fd, struct pk_cursor *cursor)
{
	char text[48] = "";
	char *end;

	if (pread(fd, text, sizeof(text) - 1, 0) <= 0)
		return -ENOENT;
	cursor->seq = strtoull(text, &end, 10);
	cursor->time = strtoull(end, &end, 10);
	return end > text && *end == '\n' && cursor->seq <= INT64_MAX ? 0 : -EBADMSG;
}

static size_t batch_records(const struct pk_sink *sink)
{
	return sink->settings->batch_records ?: sink->class->batch_records;
}

static size_t batch_bytes(const struct pk_sink *sink)
{
	return sink->settings->batch_bytes ?: sink->class->batch_bytes;
}

static size_t in_hand(const struct pk_courier *courier)
{
	return courier->parcels.len / sizeof(struct pk_parcel);
}

/* Returns 0 if it came to the end of the journal, and else 1. */
static int fill(struct pk_courier *courier)
{
	struct pk_sink *sink = courier->sink;

	for (int scanned = 0; scanned < SCAN_MAX; scanned++) {
		struct pk_parcel parcel = {.start = courier->pieces.len};
		const struct pk_record *record;
		int r = pk_reader_next(courier->reader, &record);

		if (r <= 0)
			return r;
		if (record->synthetic)
			courier->worker.lost += pk_get_count(record->json, "lost");
		else if (!pk_filter_matches(&sink->settings->filter, record))
			continue;

		sink->class->encode(sink, record, &courier->pieces);
		parcel.end = courier->pieces.len;
		parcel.cursor = pk_reader_cursor(courier->reader);
		parcel.time = record->time;
		pk_buf_append(&courier->parcels, &parcel, sizeof(parcel));
		/* The reader has moved on, but the cursor has not: the next exporter starts there.
		 */
		if (courier->pieces.failed || courier->parcels.failed) {
			pk_log("%s: out of memory", courier->worker.name);
			_exit(EXIT_FAILURE);
		}
		if (in_hand(courier) >= batch_records(sink) || parcel.end >= batch_bytes(sink))
			break;
	}
	return 1;
}

/* Sends a gap in the place of `count` records, of which `last` is the last. */
static void send_gap(struct pk_sink *sink, const struct pk_parcel *last, size_t count,
		     struct pk_result *result)
{
	__cleanup(pk_record_release) struct pk_record gap = {};
	__autobuf struct pk_buf piece = {};
	__autobuf struct pk_buf line = {};

	*result = (struct pk_result){};
	pk_record_write_gap(&line, last->cursor.seq, last->time,
			    "this collector refused the records", count);
	if (!line.failed && pk_record_parse(line.data, line.len - 1, &gap) == 0)
		sink->class->encode(sink, &gap, &piece);
	if (piece.len && !piece.failed)
		sink->class->send(sink, piece.data, piece.len, result);
	else
		pk_result_fail(result, "out of memory");
}

static size_t how_many(const struct pk_courier *courier, const struct pk_parcel *first, size_t left)
{
	size_t count = MIN(left, courier->window);

	while (count > 1 && first[count - 1].end - first->start > batch_bytes(courier->sink))
		count--;
	return count;
}

static void account(struct pk_worker *worker, size_t count, bool refused,
		    const struct pk_result *result)
{
	uint64_t lost = refused ? count : MIN(result->rejected, count);

	pk_worker_succeeded(worker);
	worker->sent += count - lost;
	worker->lost += lost;
	if (lost)
		pk_log("%s: the collector refused %" PRIu64 " of %zu records%s%s", worker->name,
		       lost, count, *result->why.text ? ": " : "", result->why.text);
}

/*
 * Delivers some of the `left` records from `first` on, and returns how many, or 0 if it is time
 * to finish. A refused record is passed over only once the collector has taken a gap in its
 * place, so one that refuses everything loses nothing.
 */
static size_t deliver_some(struct pk_courier *courier, const struct pk_parcel *first, size_t left)
{
	struct pk_worker *worker = &courier->worker;
	struct pk_sink *sink = courier->sink;
	bool discarded = false;

	for (;;) {
		size_t count = how_many(courier, first, left);
		const struct pk_parcel *last = &first[count - 1];
		struct pk_result result = {};
		uint64_t wait;
		bool refused;

		if (!discarded)
			sink->class->send(sink, courier->pieces.data + first->start,
					  last->end - first->start, &result);
		if (result.outcome == PK_TOO_MUCH && count > 1) {
			courier->window = count / 2;
			continue;
		}
		discarded |= result.outcome == PK_DISCARDED;
		refused = discarded || result.outcome == PK_TOO_MUCH;
		if (refused)
			send_gap(sink, last, count, &result);

		if (result.outcome == PK_SENT) {
			account(worker, count, refused, &result);
			save_cursor(courier, last->cursor);
			courier->window += courier->window / 8 + 1;
			courier->window = MIN(courier->window, batch_records(sink));
			return count;
		}
		wait = pk_worker_failed(worker, &result);
		if (courier->once || !pk_worker_sleep(worker, wait))
			return 0;
	}
}

static bool deliver(struct pk_courier *courier)
{
	const struct pk_parcel *parcels = (void *)courier->parcels.data;

	for (size_t done = 0, count; done < in_hand(courier); done += count) {
		courier->worker.waiting_since = parcels[done].time;
		count = deliver_some(courier, parcels + done, in_hand(courier) - done);
		if (!count)
			return false;
		if (courier->sink->class->pause)
			pk_worker_sleep(&courier->worker, courier->sink->class->pause);
	}
	pk_buf_reset(&courier->pieces);
	pk_buf_reset(&courier->parcels);
	return true;
}

static void *run(void *context)
{
	struct pk_courier *courier = context;
	struct pk_worker *worker = &courier->worker;

	for (bool last_round = courier->once;;) {
		int r = fill(courier);
		bool idle = !in_hand(courier);
		uint64_t wait = POLL_INTERVAL;

		if (!deliver(courier))
			return NULL;
		if (pk_reader_cursor(courier->reader).seq != worker->cursor)
			save_cursor(courier, pk_reader_cursor(courier->reader));
		if (r > 0 || (r == 0 && !idle && last_round))
			continue;

		if (r < 0) {
			struct pk_result result = {};

			pk_fail_errno(&result.why, r, "cannot read the journal");
			wait = pk_worker_failed(worker, &result);
		} else {
			pk_worker_succeeded(worker);
			worker->waiting_since = 0;
		}
		if (last_round)
			return NULL;
		last_round = !pk_worker_sleep(worker, wait);
	}
}

static int open_reader(struct pk_courier *courier, int journal)
{
	const char *start = courier->sink->settings->start;
	struct pk_cursor cursor;
	int r = load_cursor(courier->cursor_file, &cursor);

	if (r == -EBADMSG)
		pk_log("%s: the cursor is damaged; sending the journal from its start",
		       courier->worker.name);
	if (r == -ENOENT && start && pk_streq(start, "now"))
		r = pk_reader_find_end(journal, &cursor);
	r = pk_reader_new(journal, r == 0 ? &cursor : NULL, &courier->reader);

	/* From now on, a record that retention takes before it is sent is a gap. */
	if (r == 0)
		save_cursor(courier, pk_reader_cursor(courier->reader));
	return r;
}

int pk_courier_open(struct pk_courier *courier, int journal, int cursors, struct pk_error *error)
{
	struct pk_sink *sink = courier->sink;
	char name[PK_SINK_NAME + 8];
	int r = sink->class->start ? sink->class->start(sink, error) : 0;

	if (r < 0)
		return r;
	pk_text_copy(courier->worker.name, sizeof(courier->worker.name), sink->settings->name);
	courier->worker.has_cursor = true;
	courier->window = batch_records(sink);

	snprintf(name, sizeof(name), "%s.cursor", sink->settings->name);
	courier->cursor_file = pk_cursor_file_open(cursors, name, error);
	if (courier->cursor_file < 0)
		return courier->cursor_file;
	r = open_reader(courier, journal);
	if (r < 0) {
		pk_closep(&courier->cursor_file);
		return pk_fail_errno(error, r, "cannot read the journal");
	}
	courier->worker.run = run;
	return 0;
}

void pk_courier_release(struct pk_courier *courier)
{
	if (courier->reader)
		close(courier->cursor_file);
	pk_reader_free(TAKE_PTR(courier->reader));
	pk_sink_free(TAKE_PTR(courier->sink));
	pk_buf_release(&courier->pieces);
	pk_buf_release(&courier->parcels);
}
