/* The file whose text `kubectl describe` shows when a container has ended. */
#pragma once

#include "sandbox/env.h"

/*
 * The root that `path` starts from, which is the shim's. It is taken early, as a shim ends with its
 * container. Negative if there is no file to write to.
 */
int pk_termination_log_root(uint32_t shim, const char *path);
/* Has a worker write the verdict there. A failure is a `gap`. */
void pk_termination_log_write(struct pk_sandbox_env *env, int root, const char *path,
			      const struct pk_verdict *verdict);
