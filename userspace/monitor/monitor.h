/*
 * The loop: it hands the sensor's records to their sandboxes, and gives each its turn. `picket run`
 * and the daemon each have one. watch.h says how cgroups become its sandboxes.
 */
#pragma once

#include "monitor/config.h"

struct pk_monitor;

int pk_monitor_new(const struct pk_monitor_config *config, struct pk_monitor **result,
		   struct pk_error *error);
/*
 * Saves each sandbox and ends the workers, for which it turns the loop. The kernel's side stays as
 * it is. Returns false if a worker is stuck: nothing that a job may use can then be freed.
 */
bool pk_monitor_stop(struct pk_monitor *monitor);
/* Release every binding first. */
void pk_monitor_free(struct pk_monitor *monitor);

struct pk_sandbox_env *pk_monitor_env(struct pk_monitor *monitor);
/* What a reload can change. Call it after each, as the loading leaves much memory to give back. */
void pk_monitor_configure(struct pk_monitor *monitor, uint32_t kills_per_minute, bool fail_open);

/*
 * Begins to enforce, and takes over from an earlier daemon. Sandboxes of that one's that have not
 * been watched or adopted again are let go, and their last records name the policy of `binding`.
 */
int pk_monitor_start(struct pk_monitor *monitor, const struct pk_binding *binding,
		     struct pk_error *error);

/* Deals now with all that the hooks have reported so far. It frees no sandbox. */
void pk_monitor_catch_up(struct pk_monitor *monitor);

/* Oldest first. Records are dealt with in between, so that no kill waits for the end. */
void pk_monitor_for_each(struct pk_monitor *monitor,
			 void (*visit)(void *context, struct pk_sandbox *sandbox), void *context);
/* Either gives NULL if there is none. */
struct pk_sandbox *pk_monitor_find(const struct pk_monitor *monitor, uint64_t cgroup_id);
struct pk_sandbox *pk_monitor_find_slot(struct pk_monitor *monitor, uint32_t slot);
size_t pk_monitor_count(const struct pk_monitor *monitor);
