/* How cgroups become sandboxes. */
#pragma once

#include "monitor/config.h"

struct pk_monitor;

/* Each child of the directory, present or future, becomes a sandbox. Call before the start. */
int pk_monitor_watch(struct pk_monitor *monitor, const char *path, const struct pk_binding *binding,
		     struct pk_error *error);
/* Gives another policy to the children that are yet to be born. */
void pk_monitor_rebind_watches(struct pk_monitor *monitor, const struct pk_binding *binding);
/* How many children of watched directories there is no room for. */
size_t pk_monitor_unwatched(const struct pk_monitor *monitor);

/*
 * Makes one cgroup a sandbox; after the start, follow with pk_sandbox_start(). One that is gone is
 * -ENOENT, unless an earlier daemon has left its slot. -EEXIST: it is part of another sandbox.
 */
int pk_monitor_adopt(struct pk_monitor *monitor, const struct pk_adoption *adoption,
		     struct pk_sandbox **result, struct pk_error *error);

/* The rest is for the monitor's own use. */

/* The sandbox in a slot that the hooks gave to a new child of a watched directory, or NULL. */
struct pk_entry *pk_watch_claim(struct pk_monitor *monitor, uint32_t slot);
void pk_watch_claim_all(struct pk_monitor *monitor);
/* Adopts the children that have no slot, and drops what only an earlier daemon watched. */
void pk_watch_start(struct pk_monitor *monitor);
void pk_watch_tick(struct pk_monitor *monitor, bool is_second);
void pk_watch_free_all(struct pk_monitor *monitor);
