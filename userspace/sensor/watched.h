/*
 * A directory whose children are sandboxes, followed by its path. The hooks go on to a directory
 * that is made there anew, with no daemon. But only a daemon can attach the gate to it.
 */
#pragma once

#include <limits.h>

#include "sensor/sensor.h"

struct pk_watched {
	char path[PATH_MAX];	   /* absolute, as this process reaches it */
	struct pk_cgroup_path key; /* as the kernel has it */
	size_t ancestor_len;	   /* how much of `path` leads to wire.ancestor */
	uint64_t directory;	   /* the id of the one that has our gate, or 0 */
	bool was_closed;	   /* an earlier daemon blocked the children that have no slot */
	struct pk_wire_watch wire; /* the caller sets `policy` and `fail_closed` */
};

/*
 * Changes nothing in the kernel. -ENOENT: the directory is missing, and no earlier daemon watched
 * it. -EMEDIUMTYPE: it is not a v2 cgroup.
 */
int pk_watched_init(struct pk_sensor *sensor, const char *path, struct pk_watched *watched);
/* Moves our programs to the directory that is at the path now, if any is, and to its ancestor. */
int pk_watched_attach(struct pk_sensor *sensor, struct pk_watched *watched, struct pk_error *error);
/* What the hooks hold of that directory. -ENOENT: they do not watch it. */
int pk_watched_read(struct pk_sensor *sensor, const struct pk_watched *watched,
		    struct pk_wire_watch *wire);

/*
 * The first has slots given to new children, and blocks none anew, since those that exist have yet
 * to be adopted. It leaves a watch that the hooks have as it is. The second puts `wire` in force,
 * once our programs are. -E2BIG: sandboxes sit at too many different depths.
 */
int pk_watched_begin(struct pk_sensor *sensor, const struct pk_watched *watched);
int pk_watched_enforce(struct pk_sensor *sensor, const struct pk_watched *watched);
/* Ends every watch but those with these values of wire.id. */
void pk_watched_keep_only(struct pk_sensor *sensor, const uint64_t *ids, size_t count);
