/*
 * Joins the parts on one event loop: records from the sensor go to each sandbox's engine, and
 * verdicts to the response and the journal. `picket run` and the daemon each have one.
 */
#pragma once

#include "base/loop.h"
#include "engine/engine.h"
#include "host/resolv.h"
#include "journal/journal.h"
#include "monitor/cap.h"
#include "sensor/slots.h"

struct pk_sandbox;

/* Any of these may be NULL. */
struct pk_observer {
	void (*on_event)(void *context, struct pk_sandbox *sandbox, const struct pk_event *event);
	void (*on_verdict)(void *context, struct pk_sandbox *sandbox,
			   const struct pk_verdict *verdict);
	/* A life has ended, or its kill has been given up for now. */
	void (*on_end)(void *context, struct pk_sandbox *sandbox);
	/* It is watched no more, and is about to be freed. */
	void (*on_release)(void *context, struct pk_sandbox *sandbox);
	void *context;
};

struct pk_monitor_config {
	uint32_t sandboxes;
	uint32_t processes;
	const char *pins;	    /* NULL: enforcement ends with this process */
	struct pk_journal *journal; /* borrowed, or NULL */
	int journal_dir;	    /* where to read it back, if there is one */
	struct pk_observer observer;
	const struct pk_policy *only_policy; /* these two are as in pk_sensor_config */
	struct pk_hook_choice hooks;
};

/* A policy that is installed in the kernel. */
struct pk_binding {
	struct pk_policy *policy;
	uint32_t number;
};

/* A cgroup whose children are sandboxes. */
struct pk_watch {
	int dir;
	uint64_t id;
	struct pk_buf path;
	struct pk_binding *binding;
	struct pk_watch *next;
};

struct pk_monitor {
	struct pk_monitor_config config;
	struct event_base *loop;
	struct pk_sensor *sensor;
	struct pk_shared *shared;
	struct pk_resolv resolv; /* the host's */
	uint64_t boot[2];	 /* makes ids differ from one boot to the next */
	bool started;
	struct pk_cap cap;

	struct pk_binding bindings[PK_POLICIES_MAX];
	struct pk_watch *watches;
	struct pk_sandbox **by_slot;
	/* By slot too: when a round is next to visit it. Apart, so that idle ones stay out of
	 * cache. */
	uint64_t *due;
	uint32_t round_at;
	struct pk_sandbox *sandboxes; /* a list, oldest first */
	size_t sandbox_count;
	size_t sandbox_peak; /* since memory was last given back */

	struct event *ring;
	struct event *poll;
	struct event *tick;
	struct event *measure;
	struct event *census;
	uint64_t busy_at;     /* when a sandbox was last seen to do anything */
	uint64_t census_due;  /* not before this */
	uint64_t measure_due; /* nor this */
	uint64_t chores_due;
	bool trim_due; /* the loading of a policy has left much memory free */
	bool reclaim_due;
	uint64_t reclaimed_at;
	uint64_t skipped;      /* as of the last gap for pk_sensor_skipped() */
	uint64_t missed_notes; /* the hooks' count, as last seen */
	size_t unadopted;      /* children of watches that no slot was free for */

	struct {
		uint64_t events;
		uint64_t lost;
		uint64_t denials;
		uint64_t kills;
		uint64_t verdicts;
	} totals;
};

#define PK_SANDBOXES_MAX 4096
#define PK_PROCESSES_DEFAULT (1 << 17)

int pk_monitor_new(const struct pk_monitor_config *config, struct pk_monitor **result,
		   struct pk_error *error);
void pk_monitor_free(struct pk_monitor *monitor);
PK_DEFINE_CLEANUP(struct pk_monitor *, pk_monitor_free)

/* The binding lasts as long as the monitor, or until it is unbound with nothing using it. */
int pk_monitor_bind(struct pk_monitor *monitor, struct pk_policy *policy,
		    struct pk_binding **binding, struct pk_error *error);
void pk_monitor_unbind(struct pk_binding *binding);

/* Each child of the directory, present or future, becomes a sandbox. Call before the start. */
int pk_monitor_watch(struct pk_monitor *monitor, const char *path, struct pk_binding *binding,
		     struct pk_error *error);
/* Makes one cgroup a sandbox; after the start, follow with pk_members_adopt(). Borrows `cgroup`. */
int pk_monitor_adopt(struct pk_monitor *monitor, int cgroup, const char *name,
		     enum pk_slot_kind kind, struct pk_binding *binding, struct pk_sandbox **result,
		     struct pk_error *error);

/*
 * Begins to enforce, and takes over from an earlier daemon. Sandboxes of that one's that have not
 * been watched or adopted again are let go.
 */
int pk_monitor_start(struct pk_monitor *monitor, struct pk_error *error);

/* Deals with some of what the hooks have reported, and returns whether that was all. */
bool pk_monitor_drain(struct pk_monitor *monitor);
/* Deals now with all that the hooks have reported so far. */
void pk_monitor_catch_up(struct pk_monitor *monitor);
