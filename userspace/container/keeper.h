/*
 * The process that looks after a container from outside: a containerd shim, or conmon. It leads to
 * the bundle wherever that is, in any mount namespace, with no question put to a runtime.
 */
#pragma once

#include <limits.h>

#include "base/buf.h"

struct pk_keeper {
	uint32_t pid;
	uint32_t uid;
	char bundle[PATH_MAX];	/* under its root */
	char program[NAME_MAX]; /* its own name */
	char runtime[NAME_MAX]; /* the OCI runtime's, if its arguments give that */
	uint32_t waiting;	/* the container's one process, if that has run nothing yet */
};

/* -EAGAIN: the cgroup is empty, or the runtime is still making it. -ESRCH: it is no container. */
int pk_keeper_find(int cgroup, const char *id, struct pk_keeper *keeper);

/* Gives this process the keeper's view of the files, and no more rights than the keeper has. */
int pk_keeper_impersonate(const struct pk_keeper *keeper);
