/* Puts another policy in force for a sandbox. Its score stays, and so do tools of the same name. */
#pragma once

#include "sandbox/saved.h"

/* Returns whether that is a change. The hooks go from one policy to the other in one step. */
bool pk_rebind(struct pk_sandbox *sandbox, const struct pk_binding *binding);

/*
 * For a sandbox that is taken over, under what may be another policy than it had; `saved` is NULL
 * if nobody knows. Call the first before our hooks are in force, and the second after.
 */
void pk_rebind_take_over(struct pk_sandbox *sandbox, const struct pk_saved *saved);
void pk_rebind_finish(struct pk_sandbox *sandbox);
