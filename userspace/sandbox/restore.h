/* Takes a sandbox up from its slot and its saved state, and from nothing that it can arrange. */
#pragma once

#include "sandbox/saved.h"

/* As pk_saved_read(), but a file from an earlier boot is not there. */
int pk_restore_read(const struct pk_sandbox_env *env, uint64_t cgroup_id, struct pk_saved *saved);
/* Gives a new sandbox its first incarnation. A state that is damaged is a `gap`, and no failure. */
int pk_restore(struct pk_sandbox *sandbox);
