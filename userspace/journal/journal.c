/*
 * The caller formats a record into `queue`, and a thread of the journal's own does all the I/O.
 * Nothing that was queued is ever taken out again, so a record gets its `seq` as it is queued, and
 * what is refused gets none.
 */
#include "journal/journal.h"

#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "base/units.h"
#include "journal/record.h"
#include "journal/store.h"

#define MIB ((size_t)1 << 20)
#define HEAD_MAX 128 /* what a record has besides its type and members */
#define PACK_STEP (MIB / 8)
#define RETRY_DELAY (100 * PK_MSEC)
#define SYNC_DELAY (250 * PK_MSEC)
#define CHECK_INTERVAL PK_SEC /* how soon an idle journal finds that it was removed */
#define STALL (5 * PK_SEC)
#define CLOSE_WAIT (3 * PK_SEC)

/* A record is refused if more than this is waiting, which keeps the rest for graver ones. */
static const size_t backlog_limit[] = {
	[PK_RECORD_EVENT] = 4 * MIB,   [PK_RECORD_OTHER] = 4 * MIB, [PK_RECORD_START] = 6 * MIB,
	[PK_RECORD_END] = 6 * MIB,     [PK_RECORD_GAP] = 6 * MIB,   [PK_RECORD_ALERT] = 8 * MIB,
	[PK_RECORD_FREEZE] = 16 * MIB, [PK_RECORD_THAW] = 16 * MIB, [PK_RECORD_KILL] = 16 * MIB,
	[PK_RECORD_CALL] = 5 * MIB,    [PK_RECORD_PHASE] = 8 * MIB,
};

struct pk_journal {
	pthread_t thread;
	struct pk_store store; /* the thread's alone, as are the next three */
	struct pk_buf batch;
	uint64_t sync_due;
	int failure;	    /* the last that was logged, until its end has been */
	uint64_t first_seq; /* of this writer; it never changes */

	pthread_mutex_t mutex; /* guards what follows; never held over I/O */
	sem_t wake;
	struct pk_buf queue;
	size_t backlog; /* bytes of `queue` and `batch` that are not in the file */
	uint64_t next_seq;
	uint64_t unreported; /* dropped, and in no gap yet */
	int cause;	     /* the write error behind those drops, if any */
	struct pk_journal_stats stats;
	bool closing;
	bool finished;
	bool abandoned; /* the thread is to free the journal */
};

/* Counts in the line that was added to the queue from `start` on, or takes it back. */
static bool commit(struct pk_journal *journal, size_t start)
{
	struct pk_buf *queue = &journal->queue;

	if (PK_TAKE(queue->failed, false)) {
		pk_buf_truncate(queue, start);
		return false;
	}
	journal->backlog += queue->len - start;
	journal->next_seq++;
	return true;
}

static bool queue_gap(struct pk_journal *journal, const char *reason, uint64_t lost)
{
	size_t start = journal->queue.len;

	pk_record_write_gap(&journal->queue, journal->next_seq, pk_clock_read(CLOCK_REALTIME),
			    reason, lost);
	return commit(journal, start);
}

static const char *describe(int error)
{
	return error == -ESTALE ? "it was removed or replaced" : strerrordesc_np(-error);
}

static void report_drops(struct pk_journal *journal)
{
	__autobuf struct pk_buf reason = {};

	if (journal->cause)
		pk_buf_printf(&reason, "the journal could not be written: %s",
			      describe(journal->cause));
	else
		pk_buf_puts(&reason, "the journal was given more than it could take");
	if (queue_gap(journal, pk_buf_str(&reason), journal->unreported)) {
		journal->unreported = 0;
		journal->cause = 0;
	}
}

/* Logs a run of failures as it begins and as it ends. A hang can be logged only afterwards. */
static ssize_t write_some(struct pk_journal *journal, size_t from)
{
	struct pk_store *store = &journal->store;
	size_t left = journal->batch.len - from;
	uint64_t start = pk_clock_now();
	ssize_t n = pk_store_write(store, pk_buf_str(&journal->batch) + from, left);
	uint64_t took = pk_clock_now() - start;
	char text[PK_UNITS_TEXT];

	if (took > STALL)
		pk_log("a write to the journal %s hung for %s", store->path,
		       pk_units_duration(took, text));
	if (n < 0 && n != journal->failure)
		pk_log("cannot write the journal %s: %s; records wait in memory", store->path,
		       describe((int)n));
	if (n < 0)
		journal->failure = (int)n;
	/* Compression keeps pace with any load, or the cap would hold few records. */
	else if ((size_t)n < left)
		pk_store_compress(store, 2 * (size_t)n);
	else if (PK_TAKE(journal->failure, 0))
		pk_log("writing the journal %s again", store->path);
	return n;
}

/* Called and returns with the mutex held. Gives up only when the journal is closing. */
static bool write_batch(struct pk_journal *journal)
{
	for (size_t done = 0;;) {
		bool last_try = journal->closing, was_replaced = journal->store.replaced;
		uint64_t retry;
		ssize_t n;

		pthread_mutex_unlock(&journal->mutex);
		n = write_some(journal, done);
		pthread_mutex_lock(&journal->mutex);

		journal->stats.error = (int)MIN(n, 0);
		if (was_replaced && !journal->store.replaced) {
			journal->stats.remade++;
			queue_gap(journal, "the journal was removed or replaced", 0);
		}
		if (n >= 0) {
			done += (size_t)n;
			journal->backlog -= (size_t)n;
			if (done == journal->batch.len)
				return true;
			continue;
		}
		if (last_try && (n != -ESTALE || was_replaced))
			return false;
		retry = pk_clock_now() + RETRY_DELAY;
		while (!journal->closing &&
		       pk_thread_wait(&journal->wake, &journal->mutex, retry) == 0)
			;
	}
}

static bool flush_queue(struct pk_journal *journal)
{
	uint64_t taken = journal->stats.appended;
	struct pk_buf spare = journal->batch;
	bool written;

	if (journal->unreported)
		report_drops(journal);
	journal->batch = journal->queue;
	journal->queue = spare;
	written = write_batch(journal);
	if (written)
		journal->stats.settled = taken;
	return written;
}

static void compress_and_sync(struct pk_journal *journal)
{
	struct pk_store *store = &journal->store;

	pk_store_compress(store, PACK_STEP + 2 * journal->batch.len);
	if (journal->batch.capacity > MIB / 4)
		pk_buf_release(&journal->batch);
	pk_buf_reset(&journal->batch);

	if (store->unsynced && pk_clock_now() >= journal->sync_due) {
		pk_store_sync(store);
		journal->sync_due = pk_clock_now() + SYNC_DELAY;
	}
}

static void destroy(struct pk_journal *journal)
{
	pk_buf_release(&journal->queue);
	pk_buf_release(&journal->batch);
	free(journal);
}

static bool has_work(const struct pk_journal *journal)
{
	return journal->queue.len || journal->unreported;
}

static void *run(void *context)
{
	struct pk_journal *journal = context;
	uint64_t unwritten;
	bool abandoned;

	pthread_mutex_lock(&journal->mutex);
	while (flush_queue(journal) && (!journal->closing || has_work(journal))) {
		pthread_mutex_unlock(&journal->mutex);
		compress_and_sync(journal);
		pthread_mutex_lock(&journal->mutex);

		if (has_work(journal) || journal->closing || journal->store.to_compress)
			continue;
		if (journal->store.unsynced) {
			pk_thread_wait(&journal->wake, &journal->mutex, journal->sync_due);
			continue;
		}
		pk_buf_release(&journal->queue);
		pk_buf_release(&journal->batch);
		pk_thread_wait(&journal->wake, &journal->mutex, pk_clock_now() + CHECK_INTERVAL);
	}
	unwritten = journal->next_seq - journal->store.next_seq + journal->unreported;
	pthread_mutex_unlock(&journal->mutex);

	if (unwritten)
		pk_log("stopping with %ju records that the journal never got",
		       (uintmax_t)unwritten);
	pk_store_close(&journal->store);

	pthread_mutex_lock(&journal->mutex);
	journal->finished = true;
	abandoned = journal->abandoned;
	pthread_mutex_unlock(&journal->mutex);
	if (abandoned)
		destroy(journal);
	return NULL;
}

int pk_journal_open(const char *path, uint64_t max_bytes, struct pk_journal **journal,
		    struct pk_error *error)
{
	char text[PK_UNITS_TEXT];
	struct pk_journal *made;
	int r;

	if (max_bytes < PK_JOURNAL_SIZE_MIN)
		return pk_fail(error, -EINVAL, "the journal's size must be at least %s",
			       pk_units_size(PK_JOURNAL_SIZE_MIN, text));
	made = calloc(1, sizeof(*made));
	if (!made)
		return pk_fail_errno(error, -ENOMEM, "cannot open the journal");
	pthread_mutex_init(&made->mutex, NULL);
	sem_init(&made->wake, 0, 0);

	r = pk_store_open(&made->store, path, max_bytes, error);
	if (r == 0) {
		made->first_seq = made->next_seq = made->store.next_seq;
		if (made->store.was_torn)
			queue_gap(made, "a record was cut short when picket last stopped", 1);
		r = pk_thread_start(&made->thread, "picket-journal", run, made);
		if (r < 0)
			pk_fail_errno(error, r, "cannot start the journal's thread");
	}
	if (r < 0) {
		pk_store_close(&made->store);
		destroy(made);
		return r;
	}
	*journal = made;
	return 0;
}

void pk_journal_close(struct pk_journal *journal)
{
	pthread_t thread;
	bool finished;

	if (!journal)
		return;
	thread = journal->thread;
	pthread_mutex_lock(&journal->mutex);
	journal->closing = true;
	sem_post(&journal->wake);
	pthread_mutex_unlock(&journal->mutex);

	if (pk_thread_join(thread, pk_clock_now() + CLOSE_WAIT) == 0) {
		destroy(journal);
		return;
	}

	pthread_detach(thread);
	pthread_mutex_lock(&journal->mutex);
	finished = journal->finished;
	journal->abandoned = true;
	pthread_mutex_unlock(&journal->mutex);
	if (finished)
		destroy(journal);
}

uint64_t pk_journal_append(struct pk_journal *journal, uint64_t time, const char *type,
			   const char *members)
{
	size_t len = HEAD_MAX + strlen(type) + strlen(members);
	bool fits = len <= PK_RECORD_MAX && !strchr(members, '\n');
	uint64_t seq;
	size_t start;

	pthread_mutex_lock(&journal->mutex);
	seq = journal->next_seq;
	start = journal->queue.len;
	fits = fits && journal->backlog + len <= backlog_limit[pk_record_type_of(type)];
	if (fits)
		pk_record_write(&journal->queue, seq, time, type, members);
	if (!fits || !commit(journal, start)) {
		seq = 0;
		journal->stats.dropped++;
		journal->unreported++;
		if (journal->stats.error)
			journal->cause = journal->stats.error;
	}
	journal->stats.appended++;
	pthread_mutex_unlock(&journal->mutex);
	if (!start)
		sem_post(&journal->wake);
	return seq;
}

bool pk_journal_never_got(const struct pk_journal *journal, uint32_t seq)
{
	/* More than the backlog has room for. */
	const uint32_t most_queued = 1 << 20;

	return seq - (uint32_t)journal->first_seq < most_queued;
}

void pk_journal_stats(struct pk_journal *journal, struct pk_journal_stats *stats)
{
	pthread_mutex_lock(&journal->mutex);
	*stats = journal->stats;
	pthread_mutex_unlock(&journal->mutex);
}
