#include "exporters/delivery.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"

#define POLL_INTERVAL (50 * PK_MSEC)
#define AGE_MARGIN (60 * PK_SEC) /* the oldest time that a collector takes moves on meanwhile */
#define SCAN_MAX 10000		 /* records to read before sending what has passed the filter */

struct batch_entry {
	size_t start;
	size_t end;
	struct pk_cursor cursor;
	uint64_t time;
};

/*
 * Always of one length and in place, so it needs no room on a full disk and cannot be torn. It is
 * not synced: a cursor that is behind, or missing, costs only repeats.
 */
static void save_cursor(struct pk_delivery *delivery, struct pk_cursor cursor)
{
	char text[48];
	int len;

	len = snprintf(text, sizeof(text), "%020" PRIu64 " %020" PRIu64 "\n", cursor.seq,
		       cursor.time);
	if (pwrite(delivery->cursor_file, text, (size_t)len, 0) != len)
		delivery->worker.errors++;
	delivery->worker.cursor = cursor.seq;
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

static size_t batched(const struct pk_delivery *delivery)
{
	return delivery->entries.len / sizeof(struct batch_entry);
}

/* Returns 0 if it came to the end of the journal, and else 1. */
static int fill(struct pk_delivery *delivery)
{
	struct pk_sink *sink = delivery->sink;

	for (int scanned = 0; scanned < SCAN_MAX; scanned++) {
		struct batch_entry entry = {.start = delivery->pieces.len};
		const struct pk_record *record;
		int r = pk_reader_next(delivery->reader, &record);

		if (r <= 0)
			return r;
		if (record->synthetic)
			delivery->worker.lost += pk_get_count(record->json, "lost");
		else if (!pk_filter_matches(&sink->settings->filter, record))
			continue;

		sink->class->encode(sink, record, &delivery->pieces);
		entry.end = delivery->pieces.len;
		entry.cursor = pk_reader_cursor(delivery->reader);
		entry.time = record->time;
		pk_buf_append(&delivery->entries, &entry, sizeof(entry));
		/* The reader has moved on, but the cursor has not: the next exporter starts there.
		 */
		if (delivery->pieces.failed || delivery->entries.failed) {
			pk_log("%s: out of memory", delivery->worker.name);
			_exit(EXIT_FAILURE);
		}
		if (batched(delivery) >= batch_records(sink) || entry.end >= batch_bytes(sink))
			break;
	}
	return 1;
}

static bool is_refusal(const struct pk_result *result)
{
	return result->outcome == PK_TOO_MUCH || result->outcome == PK_DISCARDED;
}

static void send_gap_at(struct pk_sink *sink, uint64_t seq, uint64_t time, size_t count,
			struct pk_result *result)
{
	__cleanup(pk_record_release) struct pk_record gap = {};
	__autobuf struct pk_buf piece = {};
	__autobuf struct pk_buf line = {};

	*result = (struct pk_result){};
	pk_record_write_gap(&line, seq, time, "this collector refused the records", count);
	if (!line.failed && pk_record_parse(line.data, line.len - 1, &gap) == 0)
		sink->class->encode(sink, &gap, &piece);
	if (piece.len && !piece.failed)
		sink->class->send(sink, piece.data, piece.len, result);
	else
		pk_result_fail(result, "out of memory");
}

/*
 * Sends a gap in the place of `count` records, of which `last` is the last. It is dated as early as
 * the collector will have it: one that has taken a new record may refuse all that are much older,
 * which would cost the rest of a backlog.
 */
static void send_gap(struct pk_sink *sink, const struct batch_entry *last, size_t count,
		     struct pk_result *result)
{
	uint64_t now = pk_clock_read(CLOCK_REALTIME);

	send_gap_at(sink, last->cursor.seq, last->time, count, result);
	if (is_refusal(result) && result->oldest)
		send_gap_at(sink, last->cursor.seq, MIN(result->oldest + AGE_MARGIN, now), count,
			    result);
	if (is_refusal(result))
		send_gap_at(sink, last->cursor.seq, now, count, result);
}

static size_t count_lost(const struct batch_entry *first, size_t count,
			 const struct pk_result *answer)
{
	size_t too_old = 0;

	if (!is_refusal(answer))
		return MIN(answer->rejected, count);
	for (size_t i = 0; answer->kept_newer && i < count; i++)
		too_old += first[i].time < answer->oldest;
	return too_old ?: count;
}

static size_t how_many(const struct pk_delivery *delivery, const struct batch_entry *first,
		       size_t left)
{
	size_t count = MIN(left, delivery->window);

	while (count > 1 && first[count - 1].end - first->start > batch_bytes(delivery->sink))
		count--;
	return count;
}

static void account(struct pk_worker *worker, size_t count, size_t lost, const char *why)
{
	pk_worker_succeeded(worker);
	worker->sent += count - lost;
	worker->lost += lost;
	if (lost)
		pk_log("%s: the collector refused %zu of %zu records%s%s", worker->name, lost,
		       count, *why ? ": " : "", why);
}

/*
 * Delivers some of the `left` records from `first` on, and returns how many, or 0 if it is time
 * to finish. A refused record is passed over only once the collector has taken a gap in its
 * place, so one that refuses everything loses nothing.
 */
static size_t deliver_some(struct pk_delivery *delivery, const struct batch_entry *first,
			   size_t left)
{
	struct pk_worker *worker = &delivery->worker;
	struct pk_sink *sink = delivery->sink;
	struct pk_result answer = {};

	for (;;) {
		size_t count = how_many(delivery, first, left);
		struct pk_result result;
		size_t lost;
		uint64_t wait;

		if (answer.outcome != PK_DISCARDED) {
			answer = (struct pk_result){};
			sink->class->send(sink, delivery->pieces.data + first->start,
					  first[count - 1].end - first->start, &answer);
		}
		if (answer.outcome == PK_TOO_MUCH && count > 1 && !answer.kept_newer) {
			delivery->window = count / 2;
			continue;
		}
		lost = count_lost(first, count, &answer);
		result = answer;
		if (is_refusal(&answer))
			send_gap(sink, &first[count - 1], lost, &result);

		if (result.outcome == PK_SENT) {
			account(worker, count, lost, answer.why.text);
			save_cursor(delivery, first[count - 1].cursor);
			delivery->window += delivery->window / 8 + 1;
			delivery->window = MIN(delivery->window, batch_records(sink));
			return count;
		}
		wait = pk_worker_failed(worker, &result);
		if (delivery->once || !pk_worker_sleep(worker, wait))
			return 0;
	}
}

static bool deliver(struct pk_delivery *delivery)
{
	const struct batch_entry *entries = (void *)delivery->entries.data;

	for (size_t done = 0, count; done < batched(delivery); done += count) {
		delivery->worker.waiting_since = entries[done].time;
		count = deliver_some(delivery, entries + done, batched(delivery) - done);
		if (!count)
			return false;
		if (delivery->sink->class->pause)
			pk_worker_sleep(&delivery->worker, delivery->sink->class->pause);
	}
	pk_buf_reset(&delivery->pieces);
	pk_buf_reset(&delivery->entries);
	return true;
}

static void *run(void *context)
{
	struct pk_delivery *delivery = context;
	struct pk_worker *worker = &delivery->worker;

	for (bool last_round = delivery->once;;) {
		int r = fill(delivery);
		bool idle = !batched(delivery);
		uint64_t wait = POLL_INTERVAL;

		if (!deliver(delivery))
			return NULL;
		if (pk_reader_cursor(delivery->reader).seq != worker->cursor)
			save_cursor(delivery, pk_reader_cursor(delivery->reader));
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

static int open_reader(struct pk_delivery *delivery, int journal)
{
	const char *start = delivery->sink->settings->start;
	struct pk_cursor cursor;
	int r = load_cursor(delivery->cursor_file, &cursor);

	if (r == -EBADMSG)
		pk_log("%s: the cursor is damaged; sending the journal from its start",
		       delivery->worker.name);
	if (r == -ENOENT && start && pk_streq(start, "now"))
		r = pk_reader_find_end(journal, &cursor);
	r = pk_reader_new(journal, r == 0 ? &cursor : NULL, &delivery->reader);

	/* From now on, a record that retention takes before it is sent is a gap. */
	if (r == 0)
		save_cursor(delivery, pk_reader_cursor(delivery->reader));
	return r;
}

int pk_delivery_open(struct pk_delivery *delivery, int journal, int cursors, struct pk_error *error)
{
	struct pk_sink *sink = delivery->sink;
	char name[PK_SINK_NAME + 8];
	int r;

	pk_text_copy(delivery->worker.name, sizeof(delivery->worker.name), sink->settings->name);
	delivery->worker.has_cursor = true;
	delivery->window = batch_records(sink);

	snprintf(name, sizeof(name), "%s.cursor", sink->settings->name);
	delivery->cursor_file = pk_cursor_file_open(cursors, name, error);
	if (delivery->cursor_file < 0)
		return delivery->cursor_file;
	r = open_reader(delivery, journal);
	if (r < 0) {
		pk_closep(&delivery->cursor_file);
		return pk_fail_errno(error, r, "cannot read the journal");
	}
	delivery->worker.run = run;
	return 0;
}

void pk_delivery_release(struct pk_delivery *delivery)
{
	if (delivery->reader)
		close(delivery->cursor_file);
	pk_reader_free(TAKE_PTR(delivery->reader));
	pk_sink_free(TAKE_PTR(delivery->sink));
	pk_buf_release(&delivery->pieces);
	pk_buf_release(&delivery->entries);
}
