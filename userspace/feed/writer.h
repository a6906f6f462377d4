/*
 * Keeps the feeds of one monitor, each known by a number. The loop only gathers lines, and one job
 * at a time writes them. Call all this on the loop's thread.
 */
#pragma once

#include "base/buf.h"
#include "base/workers.h"

struct pk_feed_writer;

struct pk_feed_writer_config {
	struct event_base *loop;
	struct pk_workers *workers;
	int parent;	       /* of the feeds' directories; the caller keeps it open */
	int guest;	       /* where the pulse is; likewise */
	const char *only_name; /* of the one directory there is; with NULL, each has its number */
	void (*on_trouble)(void *context, const char *text);
	void *context;
};

#define PK_FEED_NAME_TEXT 24

int pk_feed_writer_new(const struct pk_feed_writer_config *config, struct pk_feed_writer **result);
/* For when no worker is left. It writes what it still holds. */
void pk_feed_writer_free(struct pk_feed_writer *writer);

void pk_feed_writer_name(const struct pk_feed_writer *writer, uint64_t number,
			 char name[PK_FEED_NAME_TEXT]);
bool pk_feed_writer_has(const struct pk_feed_writer *writer, uint64_t number);
/* Begins to keep it, or goes on. If the incarnation `id` is another, the feed starts empty. */
int pk_feed_writer_keep(struct pk_feed_writer *writer, uint64_t number, const char *id);
/* Whole lines, for a feed that is being kept. */
void pk_feed_writer_add(struct pk_feed_writer *writer, uint64_t number, const struct pk_buf *lines);
/* Has its directory removed, whether or not it was being kept. */
void pk_feed_writer_remove(struct pk_feed_writer *writer, uint64_t number);
/* The ring is empty. `busy_at` is when a sandbox was last seen to do anything. */
void pk_feed_writer_caught_up(struct pk_feed_writer *writer, uint64_t busy_at);
