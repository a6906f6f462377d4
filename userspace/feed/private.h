/*
 * The feed of a process that monitors one sandbox, its own child. It is on a tmpfs in a mount
 * namespace that only they share, and so goes when they do, however they end.
 */
#pragma once

#include "base/error.h"
#include "base/workers.h"
#include "feed/layout.h"
#include "model/event.h"
#include "policy/policy.h"

struct pk_private_feed;

/*
 * It moves this process to that namespace: call it before any other such move, and before any
 * thread starts. The rest accept NULL.
 */
int pk_private_feed_new(struct pk_private_feed **result, struct pk_error *error);
int pk_private_feed_start(struct pk_private_feed *feed, struct event_base *loop,
			  struct pk_workers *workers,
			  void (*on_trouble)(void *context, const char *text), void *context,
			  struct pk_error *error);
/* For when no worker is left, but the loop still is. */
void pk_private_feed_free(struct pk_private_feed *feed);

/* As pk_feed_line() and pk_feed_writer_caught_up(). */
void pk_private_feed_add(struct pk_private_feed *feed, const struct pk_policy *policy,
			 const struct pk_event *event, const char *entry);
void pk_private_feed_caught_up(struct pk_private_feed *feed, uint64_t busy_at);
