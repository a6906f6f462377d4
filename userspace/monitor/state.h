/* The inside of a monitor, for the files of this folder only. */
#pragma once

#include "monitor/config.h"

struct pk_upkeep_job {
	struct pk_job job;
	struct pk_monitor *monitor; /* while a worker has it */
	uint64_t due;
	bool haste, reclaim, trim;
};

struct pk_monitor {
	struct pk_monitor_config config;
	struct pk_sandbox_env env;
	bool had_saved_dir;

	struct pk_watch *watches;
	size_t unadopted;      /* children of watches that no slot was free for */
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

	struct pk_waiter *waiters;
	struct event *waiting;

	struct event *census_timer;
	bool census_asked;
	bool census_out;
	uint64_t census_due; /* not before this */

	struct pk_upkeep_job measure, sweep;
	struct event *measure_timer;
	bool trim_due; /* the loading of a policy has left much memory free */
	uint64_t reclaimed_at;
	uint64_t skipped; /* as of the last gap for pk_sensor_skipped() */
};
