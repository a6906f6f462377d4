/* The inside of a monitor, for the files of this folder only. */
#pragma once

#include "monitor/config.h"
#include "sensor/watched.h"

/* A directory whose children are sandboxes. */
struct pk_watch {
	struct pk_watched watched;
	const char *path; /* within the hierarchy */
	struct pk_binding binding;
	bool enforced;	   /* the hooks have watched.wire as it is now */
	uint64_t reported; /* the state that the journal last heard of */
	struct pk_watch *next;
};

/* Of the children of all watched directories. */
struct pk_listing {
	struct pk_job job;
	struct pk_monitor *monitor; /* while it is under way */
	struct pk_buf children, names;
	uint64_t serial;
	uint64_t turned_away; /* the hooks' count as it began */
	uint64_t not_before;
	int result, reported;
	bool wanted;
};

struct pk_upkeep_job {
	struct pk_job job;
	struct pk_monitor *monitor; /* while a worker has it */
	uint64_t due;
	int result;
	bool haste, reclaim, trim;
};

struct pk_monitor {
	struct pk_monitor_config config;
	struct pk_sandbox_env env;
	bool had_saved_dir;

	struct pk_watch *watches;
	struct pk_listing listing;
	int claim_result;      /* of the last try to register a child that has a slot */
	size_t waiting_count;  /* entries that there is no room for */
	uint64_t missed_notes; /* the hooks' count, as last seen */

	struct pk_entry *entries; /* by the cgroup's id, and oldest first */
	struct pk_entry **by_slot;
	size_t entry_peak; /* since memory was last given back */

	struct event *ring;
	struct event *poll;
	struct event *tick;
	struct event *removal;
	struct pk_buf removed; /* slots, each a uint32_t */
	uint32_t round_at;

	struct pk_traces *traces; /* or NULL */

	struct pk_waiter *waiters;
	struct event *waiting;

	struct event *census_timer;
	bool census_asked;
	bool census_out;
	uint64_t census_due; /* not before this */

	struct pk_upkeep_job measure, sweep, growth;
	struct event *measure_timer;
	bool trim_due; /* the loading of a policy has left much memory free */
	uint64_t reclaimed_at;
	uint64_t skipped; /* as of the last gap for pk_sensor_skipped() */
};

/* Whether a sandbox of this policy gets no network while picket cannot watch it. */
static inline bool pk_watch_fails_closed(const struct pk_monitor *monitor,
					 const struct pk_binding *binding)
{
	return !monitor->env.fail_open && !binding->policy->observe;
}
