/* What all the sandboxes of one monitor share. The monitor owns it. */
#pragma once

#include <limits.h>

#include "base/workers.h"
#include "engine/engine.h"
#include "host/resolv.h"
#include "journal/journal.h"
#include "sandbox/kill_cap.h"
#include "sensor/slots.h"

#define PK_TICK (50 * PK_MSEC)
/* So many busy sandboxes hold a second descriptor. */
#define PK_CPU_STATS_HELD 1024

struct pk_sandbox;

/* Any of these may be NULL. */
struct pk_observer {
	void (*on_event)(void *context, struct pk_sandbox *sandbox, const struct pk_event *event);
	void (*on_verdict)(void *context, struct pk_sandbox *sandbox,
			   const struct pk_verdict *verdict);
	/* `entry` is as for pk_denial_fn. */
	void (*on_denial)(void *context, struct pk_sandbox *sandbox, const struct pk_event *event,
			  const char *entry);
	/* A tool call has begun. None of its events has come yet. */
	void (*on_call)(void *context, struct pk_sandbox *sandbox, const struct pk_tool_call *call);
	/* At each tick that finds nothing more in the ring. */
	void (*on_caught_up)(void *context);
	/* An incarnation has ended, or its kill is overdue. */
	void (*on_end)(void *context, struct pk_sandbox *sandbox);
	/* It is watched no more, and is about to be freed. */
	void (*on_release)(void *context, struct pk_sandbox *sandbox);
	/* Something could not be read or done. The journal, if there is one, has it as a `gap`. */
	void (*on_trouble)(void *context, const char *text);
	void *context;
};

struct pk_totals {
	uint64_t events;
	uint64_t lost;
	uint64_t denials;
	uint64_t kills;
	uint64_t call_kills;
	uint64_t verdicts;
	uint64_t failures; /* reads, writes and saves, each of which gave a `gap` or repeated one */
};

struct pk_sandbox_env {
	struct event_base *loop;
	struct pk_workers *workers;
	struct pk_sensor *sensor;
	struct pk_shared *shared;
	struct pk_observer observer;
	struct pk_resolv resolv; /* the host's */
	uint64_t boot[2];	 /* makes ids differ from one boot to the next */
	char cgroup_mount[PATH_MAX];
	uint64_t made_at;
	bool started; /* our hooks are in force, and all that an earlier daemon had is taken up */
	bool fail_open;
	bool reuses_cgroups; /* after a kill, a cgroup can have another incarnation */

	struct pk_journal *journal; /* with NULL, nothing is recorded or saved */
	int journal_dir;
	int saved_dir;
	bool all_was_saved;	  /* the last daemon stopped in good order */
	struct pk_buf recent_ids; /* of kills and ended incarnations, read from the journal once */

	uint32_t kills_per_minute; /* 0: there is no cap */
	struct pk_totals totals;
	bool rereading; /* the event in hand is one that an earlier daemon has written up */

	/* By slot: when to visit its sandbox next. Apart, so that idle ones stay out of cache. */
	uint64_t *due;
	uint64_t busy_at; /* when a sandbox was last seen to do anything */
	uint32_t cpu_stats_held;
	bool reclaim_due;
};
