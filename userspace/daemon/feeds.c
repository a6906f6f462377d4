#include "daemon/feeds.h"

int pk_feeds_open(struct pk_daemon *daemon __maybe_unused, struct pk_error *error __maybe_unused)
{
	return 0;
}

void pk_feeds_free(struct pk_feeds *feeds __maybe_unused)
{
}

int pk_feeds_give(struct pk_daemon *daemon __maybe_unused,
		  struct pk_sandbox *sandbox __maybe_unused, struct pk_buf *name __maybe_unused)
{
	return 0;
}

void pk_feeds_offer(struct pk_daemon *daemon, struct pk_sandbox *sandbox __maybe_unused,
		    uint32_t pid __maybe_unused, void (*done)(void *daemon, uint64_t ticket),
		    uint64_t ticket)
{
	if (done)
		done(daemon, ticket);
}

void pk_feeds_on_denial(void *context __maybe_unused, struct pk_sandbox *sandbox __maybe_unused,
			const struct pk_event *event __maybe_unused,
			const char *entry __maybe_unused)
{
}

void pk_feeds_on_caught_up(void *context __maybe_unused)
{
}

void pk_feeds_on_release(void *context __maybe_unused, struct pk_sandbox *sandbox __maybe_unused)
{
}
