/* A feed, from inside its sandbox. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "feed/layout.h"
#include "feed/scan.h"

#define PK_FEED_PATIENCE (3 * PK_SEC)

/* A zeroed one is empty. Lines are numbered from 0, counting those that have gone. */
struct pk_feed_copy {
	struct pk_buf text;
	char id[PK_FEED_ID_TEXT];
	bool is_behind; /* picket did not catch up in time */
};

/* $PICKET_FEED; or the feed in this state directory, unless that is NULL; or a container's. */
void pk_feed_find(const char *state_dir, struct pk_buf *path);
/* Waits until it has all that happened before this call. -ENOENT: there is no feed. */
int pk_feed_read(const char *path, struct pk_feed_copy *copy, struct pk_error *error);
void pk_feed_copy_release(struct pk_feed_copy *copy);

struct pk_feed_cursor {
	struct pk_span line;
	uint64_t number;
};

/* Steps a zeroed cursor through the whole lines. After the last, `number` is that of the next. */
bool pk_feed_next(const struct pk_feed_copy *copy, struct pk_feed_cursor *cursor);
/* The number of its first line. */
uint64_t pk_feed_omitted(const struct pk_feed_copy *copy);
