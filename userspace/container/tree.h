/* Containers, as the cgroup tree shows them. */
#pragma once

#include <limits.h>

#include "base/buf.h"

struct pk_container_cgroup {
	const char *path;
	uint64_t cgroup_id;
	char id[NAME_MAX + 1]; /* the container's */
};

/* Returns true to end the walk. */
typedef bool pk_tree_fn(void *context, const struct pk_container_cgroup *found);

/*
 * Visits the cgroups that are named after the container `id`; or with NULL, after any id of 64 hex
 * digits. The shallowest come first, so no sandbox can bury one. `top` is NULL for the root.
 * With "", it visits every cgroup, and one that has no such id goes by its name.
 * Fails if it could not look everywhere.
 */
int pk_tree_walk(const char *top, const char *id, pk_tree_fn *visit, void *context);
