/* How cgroups become sandboxes. */
#pragma once

#include "monitor/config.h"

struct pk_monitor;

/*
 * Each child of the directory, present or future, becomes a sandbox. It is followed by its path,
 * and may be missing if an earlier daemon watched it. Call before the start.
 */
int pk_monitor_watch(struct pk_monitor *monitor, const char *path, const struct pk_binding *binding,
		     struct pk_error *error);
/* Gives another policy to the children that are yet to be born. */
void pk_monitor_rebind_watches(struct pk_monitor *monitor, const struct pk_binding *binding);
/* For `status`: the sandboxes with and without room, and the directories that are missing. */
void pk_monitor_write_room(const struct pk_monitor *monitor, struct pk_buf *out);

/*
 * Makes one cgroup a sandbox; after the start, follow with pk_sandbox_start(). One that is gone is
 * -ENOENT, unless an earlier daemon has left its slot. -EEXIST: it is part of another sandbox.
 * A watched directory's child can be adopted only before the start, from an earlier daemon.
 */
int pk_monitor_adopt(struct pk_monitor *monitor, const struct pk_adoption *adoption,
		     struct pk_sandbox **result, struct pk_error *error);

/* Ends the sandbox of this cgroup, if there is one. A watched directory's child begins anew. */
void pk_monitor_release(struct pk_monitor *monitor, uint64_t cgroup_id);

/* The rest is for the monitor's own use. */

/* Drops what only an earlier daemon watched, and adopts the children that have no slot. */
int pk_watch_start(struct pk_monitor *monitor, struct pk_error *error);
/* Acts on what the hooks have announced. `has_room`: a slot may have come free. */
void pk_watch_attend(struct pk_monitor *monitor, bool has_room);
void pk_watch_tick(struct pk_monitor *monitor, bool is_second);
void pk_watch_free_all(struct pk_monitor *monitor);
