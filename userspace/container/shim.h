/*
 * A container's parent process: containerd's shim, conmon, or a builder. It leads to the bundle
 * wherever that is, in any mount namespace, with no question put to a runtime.
 */
#pragma once

#include <limits.h>

#include "base/buf.h"

enum pk_shim_kind {
	PK_SHIM_ENGINE,	  /* containerd's, or conmon */
	PK_SHIM_RUN,	  /* `RUNTIME run`, or what is about to call it */
	PK_SHIM_BUILDKIT, /* the same, for a step of a build */
	PK_SHIM_BUILDAH,
};

struct pk_shim {
	enum pk_shim_kind kind;
	uint32_t pid;
	uint32_t uid;
	char bundle[PATH_MAX];	/* under its root */
	char program[NAME_MAX]; /* its own name */
	char runtime[NAME_MAX]; /* the OCI runtime's, if its arguments give that */
	uint32_t waiting;	/* the container's one process, if that has made no exec yet */
	bool has_libkrun;	/* that process has loaded it, so it is to be a virtual machine */
	bool has_wasm;		/* or an engine for WebAssembly */
};

/*
 * -ESRCH: it is another container's, or a pod's. -EAGAIN: it is empty, or the runtime is still
 * making it. -EPROTO: what started it, which `pid` and `program` give, is no shim that we know.
 */
int pk_shim_find(int cgroup, const char *id, struct pk_shim *shim);
/* For a container that has no cgroup to go by. `caller` is about to start it. */
int pk_shim_find_by_id(uint32_t caller, const char *id, struct pk_shim *shim);
/* For `caller`, which is about to become `RUNTIME run` with these arguments. */
int pk_shim_of_run(uint32_t caller, const struct pk_buf *line, struct pk_shim *shim);

/* gvisor, kata, firecracker, krun or NULL. `from_outside`: we do not have the shim's view. */
const char *pk_shim_own_kernel(const struct pk_shim *shim, bool from_outside);

/* Gives this process the shim's view of the files, and no more rights than the shim has. */
int pk_shim_impersonate(const struct pk_shim *shim);
