#include "feed/private.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/helper.h"
#include "feed/guest_dir.h"
#include "feed/line.h"
#include "feed/store.h"
#include "feed/writer.h"

/* Any will do. */
#define NUMBER 0

struct pk_private_feed {
	int guest;
	char id[PK_FEED_ID_TEXT];
	struct pk_feed_writer *writer;
};

PK_DEFINE_CLEANUP(struct pk_private_feed *, pk_private_feed_free)

void pk_private_feed_free(struct pk_private_feed *feed)
{
	if (!feed)
		return;
	if (feed->writer)
		pk_feed_writer_remove(feed->writer, NUMBER);
	pk_feed_writer_free(feed->writer);
	pk_closep(&feed->guest);
	free(feed);
}

int pk_private_feed_new(struct pk_private_feed **result, struct pk_error *error)
{
	__cleanup(pk_private_feed_freep) struct pk_private_feed *feed = calloc(1, sizeof(*feed));
	__autoclose int dir = -1;
	char program[PATH_MAX];
	uint64_t id;
	int r;

	if (!feed)
		return pk_fail(error, -ENOMEM, "out of memory");
	/* First: once the namespace that we began in has gone, our own program has no path. */
	r = pk_helper_find(PK_HELPER_GUEST, program, error);
	feed->guest = r ?: pk_guest_dir_make_private(error);
	r = feed->guest < 0 ? feed->guest : pk_guest_dir_install(feed->guest, program, error);
	if (r < 0)
		return r;
	if (getrandom(&id, sizeof(id), GRND_INSECURE) != sizeof(id))
		id = pk_clock_now();
	snprintf(feed->id, sizeof(feed->id), "%016" PRIx64, id);
	dir = pk_feed_store_open(feed->guest, PK_GUEST_FEED, feed->id);
	if (dir < 0)
		return pk_fail_errno(error, dir, "cannot make " PK_GUEST_FEED_PATH);
	*result = TAKE_PTR(feed);
	return 0;
}

int pk_private_feed_start(struct pk_private_feed *feed, struct event_base *loop,
			  struct pk_workers *workers,
			  void (*on_trouble)(void *context, const char *text), void *context,
			  struct pk_error *error)
{
	int r;

	if (!feed)
		return 0;
	r = pk_feed_writer_new(&(struct pk_feed_writer_config){loop, workers, feed->guest,
							       feed->guest, PK_GUEST_FEED,
							       on_trouble, context},
			       &feed->writer);
	r = r ?: pk_feed_writer_keep(feed->writer, NUMBER, feed->id);
	return r < 0 ? pk_fail_errno(error, r, "cannot start the feed of denials") : 0;
}

void pk_private_feed_add(struct pk_private_feed *feed, const struct pk_policy *policy,
			 const struct pk_event *event, const char *entry)
{
	__autobuf struct pk_buf line = {};

	if (!feed)
		return;
	pk_feed_line(policy, event, entry, &line);
	pk_feed_writer_add(feed->writer, NUMBER, &line);
}

void pk_private_feed_caught_up(struct pk_private_feed *feed, uint64_t busy_at)
{
	if (feed)
		pk_feed_writer_caught_up(feed->writer, busy_at);
}
