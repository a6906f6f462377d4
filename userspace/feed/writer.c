#include "feed/writer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <utlist.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "feed/layout.h"
#include "feed/store.h"

/* So that the kill which a denial may bring comes first, and a burst is one write. */
#define GATHER (2 * PK_MSEC)
/* A reader's own exec is something that its sandbox does, so it never waits for the slow pulse. */
#define BUSY_FOR (3 * PK_SEC)
#define IDLE_PULSE PK_SEC
#define RETRY PK_SEC

/* What is to be done to one feed. */
struct change {
	struct change *prev, *next;
	uint64_t number;
	char id[PK_FEED_ID_TEXT];
	bool removes;
	struct pk_feed_lines lines;
	int result;
};

struct kept {
	UT_hash_handle hh;
	uint64_t number;
	char id[PK_FEED_ID_TEXT];
	struct change *waiting; /* or NULL */
};

enum pulse_stage {
	PULSE_NONE,
	PULSE_WAITING,
	PULSE_TAKEN,
};

struct pk_feed_writer {
	struct pk_job job;
	struct pk_feed_writer_config config;
	struct event *timer;
	struct kept *feeds;
	struct change *waiting;
	enum pulse_stage pulse_stage;
	uint64_t pulsed_at;
	bool failing;
	bool working;

	/* The job's, while there is one. */
	struct change *taken;
	bool takes_pulse;
	int pulse_file;
	uint8_t pulse;
	int result;
};

void pk_feed_writer_name(const struct pk_feed_writer *writer, uint64_t number,
			 char name[PK_FEED_NAME_TEXT])
{
	if (writer->config.only_name)
		pk_text_copy(name, PK_FEED_NAME_TEXT, writer->config.only_name);
	else
		snprintf(name, PK_FEED_NAME_TEXT, "%" PRIu64, number);
}

static struct kept *find(const struct pk_feed_writer *writer, uint64_t number)
{
	struct kept *feed;

	HASH_FIND(hh, writer->feeds, &number, sizeof(number), feed);
	return feed;
}

static void free_change(struct change *change)
{
	pk_buf_release(&change->lines.text);
	free(change);
}

static int apply(const struct pk_feed_writer *writer, const struct change *change)
{
	char name[PK_FEED_NAME_TEXT];
	__autoclose int dir = -1;

	pk_feed_writer_name(writer, change->number, name);
	if (change->removes)
		return pk_feed_store_remove(writer->config.parent, name);
	dir = pk_feed_store_open(writer->config.parent, name, change->id);
	return dir < 0 ? dir : pk_feed_store_append(dir, &change->lines);
}

/* What is wrong with the disk can pass. What one sandbox did to its feed must not hold up all. */
static bool is_worth_retrying(const struct change *change)
{
	int error = -change->result;

	return !change->removes && (error == ENOSPC || error == EDQUOT || error == ENOMEM ||
				    error == EMFILE || error == ENFILE || error == EIO);
}

static void work(struct pk_job *job)
{
	struct pk_feed_writer *writer = (struct pk_feed_writer *)job;
	bool complete = true;
	struct change *change;

	writer->result = 0;
	DL_FOREACH(writer->taken, change) {
		change->result = apply(writer, change);
		writer->result = writer->result ?: change->result;
		complete &= !is_worth_retrying(change);
	}
	if (!writer->takes_pulse || !complete)
		return;
	if (pwrite(writer->pulse_file, &(uint8_t){(uint8_t)(writer->pulse + 1)}, 1, 0) == 1)
		writer->pulse++;
	else
		writer->result = -errno;
}

static void schedule(struct pk_feed_writer *writer, uint64_t delay)
{
	if (!writer->working && !evtimer_pending(writer->timer, NULL))
		pk_loop_after(writer->timer, delay);
}

static struct change *new_change(struct pk_feed_writer *writer, uint64_t number)
{
	struct change *change = calloc(1, sizeof(*change));

	if (!change)
		return NULL;
	change->number = number;
	DL_APPEND(writer->waiting, change);
	schedule(writer, GATHER);
	return change;
}

static struct change *change_of(struct pk_feed_writer *writer, struct kept *feed)
{
	feed->waiting = feed->waiting ?: new_change(writer, feed->number);
	if (feed->waiting)
		memcpy(feed->waiting->id, feed->id, sizeof(feed->id));
	return feed->waiting;
}

/* The lines go back, ahead of those that have come since. */
static void put_back(struct pk_feed_writer *writer, struct change *failed)
{
	struct kept *feed = find(writer, failed->number);
	struct change *next =
		feed && pk_streq(feed->id, failed->id) ? change_of(writer, feed) : NULL;
	struct pk_feed_lines later;

	if (!next)
		return;
	if (next->lines.skipped) {
		next->lines.skipped += failed->lines.skipped;
		for (size_t i = 0; i < failed->lines.text.len; i++)
			next->lines.skipped += failed->lines.text.data[i] == '\n';
		return;
	}
	later = PK_TAKE(next->lines, failed->lines);
	pk_feed_lines_add(&next->lines, later.text.data, later.text.len);
	failed->lines = later;
}

static void on_done(struct pk_job *job)
{
	struct pk_feed_writer *writer = (struct pk_feed_writer *)job;
	struct change *change, *next;
	struct pk_error trouble;
	bool retries = false;

	DL_FOREACH_SAFE(writer->taken, change, next) {
		if (is_worth_retrying(change)) {
			put_back(writer, change);
			retries = true;
		}
		free_change(change);
	}
	if (writer->result < 0 && !writer->failing) {
		pk_fail_errno(&trouble, writer->result, "cannot write a sandbox's feed of denials");
		writer->config.on_trouble(writer->config.context, trouble.text);
	}
	if (TAKE_PTR(writer->taken) || writer->result < 0)
		writer->failing = writer->result < 0;
	if (writer->takes_pulse)
		writer->pulse_stage = PULSE_NONE;
	writer->working = false;
	if (writer->waiting || writer->pulse_stage == PULSE_WAITING)
		schedule(writer, retries ? RETRY : GATHER);
}

static void take_waiting(struct pk_feed_writer *writer)
{
	struct change *change;

	writer->taken = TAKE_PTR(writer->waiting);
	DL_FOREACH(writer->taken, change) {
		struct kept *feed = find(writer, change->number);

		if (feed)
			feed->waiting = NULL;
	}
	writer->takes_pulse = writer->pulse_stage == PULSE_WAITING;
	if (writer->takes_pulse)
		writer->pulse_stage = PULSE_TAKEN;
}

static void on_timer(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	static const struct pk_job_type type = {.work = work, .done = on_done};
	struct pk_feed_writer *writer = context;

	take_waiting(writer);
	writer->working = true;
	pk_workers_submit(writer->config.workers, &writer->job, &type);
}

/*
 * A pulse is asked for only once the last is in the file. So whoever sees it go up twice knows that
 * the ring was emptied, and all its denials written, after the first look.
 */
void pk_feed_writer_caught_up(struct pk_feed_writer *writer, uint64_t busy_at)
{
	uint64_t now = pk_clock_now();

	if (!writer->feeds || writer->pulse_stage != PULSE_NONE ||
	    (now > busy_at + BUSY_FOR && now < writer->pulsed_at + IDLE_PULSE))
		return;
	writer->pulse_stage = PULSE_WAITING;
	writer->pulsed_at = now;
	schedule(writer, 0);
}

bool pk_feed_writer_has(const struct pk_feed_writer *writer, uint64_t number)
{
	return find(writer, number);
}

int pk_feed_writer_keep(struct pk_feed_writer *writer, uint64_t number, const char *id)
{
	struct kept *feed = find(writer, number);
	struct change *change;

	if (feed && pk_streq(feed->id, id))
		return 0;
	if (!feed) {
		__autofree struct kept *added = calloc(1, sizeof(*added));

		if (!added)
			return -ENOMEM;
		added->number = number;
		HASH_ADD(hh, writer->feeds, number, sizeof(number), added);
		if (!PK_HASH_ADDED(added->hh))
			return -ENOMEM;
		feed = TAKE_PTR(added);
	}
	pk_text_copy(feed->id, sizeof(feed->id), id);
	change = change_of(writer, feed);
	if (!change)
		return -ENOMEM;
	pk_buf_reset(&change->lines.text);
	change->lines.skipped = 0;
	return 0;
}

void pk_feed_writer_add(struct pk_feed_writer *writer, uint64_t number, const struct pk_buf *lines)
{
	struct kept *feed = find(writer, number);
	struct change *change = feed && lines->len ? change_of(writer, feed) : NULL;

	if (change && !lines->failed)
		pk_feed_lines_add(&change->lines, lines->data, lines->len);
}

void pk_feed_writer_remove(struct pk_feed_writer *writer, uint64_t number)
{
	struct kept *feed = find(writer, number);
	struct change *change = feed ? change_of(writer, feed) : new_change(writer, number);

	/* Or else the next daemon finds it. */
	if (change)
		change->removes = true;
	if (feed) {
		HASH_DEL(writer->feeds, feed);
		free(feed);
	}
}

int pk_feed_writer_new(const struct pk_feed_writer_config *config, struct pk_feed_writer **result)
{
	__autofree struct pk_feed_writer *writer = calloc(1, sizeof(*writer));
	__autoclose int pulse = openat(config->guest, PK_GUEST_PULSE,
				       O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0444);

	/* It goes on from the last daemon's, for whoever waits across a restart. */
	if (!writer || pulse < 0 || fchmod(pulse, 0444) < 0 || read(pulse, &writer->pulse, 1) < 0)
		return -errno;
	writer->config = *config;
	writer->timer = evtimer_new(config->loop, on_timer, writer);
	if (!writer->timer)
		return -ENOMEM;
	writer->pulse_file = TAKE_FD(pulse);
	*result = TAKE_PTR(writer);
	return 0;
}

void pk_feed_writer_free(struct pk_feed_writer *writer)
{
	struct change *change, *next;

	if (!writer)
		return;
	DL_FOREACH_SAFE(writer->waiting, change, next) {
		apply(writer, change);
		free_change(change);
	}
	PK_HASH_DESTROY(hh, writer->feeds, free);
	event_freep(&writer->timer);
	pk_closep(&writer->pulse_file);
	free(writer);
}
