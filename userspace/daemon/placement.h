/* The cgroup of a new sandbox on request: one that is made for it, or one that it adopts. */
#pragma once

#include "daemon/context.h"

/*
 * Finds or makes it, and notes it in the terms. This can block. For a container with a kernel of
 * its own, `shim` gets the process that runs that.
 */
int pk_placement_find(const struct pk_daemon *daemon, const cJSON *request, cJSON *terms,
		      uint32_t *shim, struct pk_error *error);
/* Then, on the loop: whether it may be that sandbox's. The terms get its identity. */
int pk_placement_check(struct pk_daemon *daemon, const cJSON *request, cJSON *terms,
		       struct pk_error *error);
