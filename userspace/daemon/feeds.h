/* The feeds of a daemon's sandboxes: the files in which each can read its own denials. */
#pragma once

#include "daemon/context.h"
#include "feed/layout.h"

/* In the state directory. */
#define PK_FEEDS_DIR "feeds"

/* Before any sandbox is taken up. The second is for when no worker is left, and takes NULL. */
int pk_feeds_open(struct pk_daemon *daemon, struct pk_error *error);
void pk_feeds_free(struct pk_feeds *feeds);

/*
 * Gives a sandbox on request a feed, or takes up the one that it has. Appends the name of its
 * directory within PK_FEEDS_DIR, which exists once this has returned. Twice is as good as once.
 */
int pk_feeds_give(struct pk_daemon *daemon, struct pk_sandbox *sandbox, struct pk_buf *name);
/*
 * For a container that has been taken up, also after a restart. `pid` is one of its processes, or
 * 0. If it has the mount for that, it gets its feed. `done`, unless NULL, is called in any case.
 */
void pk_feeds_offer(struct pk_daemon *daemon, struct pk_sandbox *sandbox, uint32_t pid,
		    void (*done)(void *daemon, uint64_t ticket), uint64_t ticket);

/* As in struct pk_observer. The context is the daemon. */
void pk_feeds_on_denial(void *context, struct pk_sandbox *sandbox, const struct pk_event *event,
			const char *entry);
void pk_feeds_on_caught_up(void *context);
void pk_feeds_on_release(void *context, struct pk_sandbox *sandbox);
