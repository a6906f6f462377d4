/*
 * A container's parent process: containerd's shim, or conmon. It leads to the bundle wherever that
 * is, in any mount namespace, with no question put to a runtime.
 */
#pragma once

#include <limits.h>

#include "base/buf.h"

struct pk_shim {
	uint32_t pid;
	uint32_t uid;
	char bundle[PATH_MAX];	/* under its root */
	char program[NAME_MAX]; /* its own name */
	char runtime[NAME_MAX]; /* the OCI runtime's, if its arguments give that */
	uint32_t waiting;	/* the container's one process, if that has run nothing yet */
};

/* -ESRCH: it is no container. -EAGAIN: it is empty, or the runtime is still making it. */
int pk_shim_find(int cgroup, const char *id, struct pk_shim *shim);

/* Gives this process the shim's view of the files, and no more rights than the shim has. */
int pk_shim_impersonate(const struct pk_shim *shim);
