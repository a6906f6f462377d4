/* Puts another policy in force for a sandbox. Its score stays, and so do tools of the same name. */
#pragma once

#include "sandbox/saved.h"

/* Returns whether that is a change. The hooks go from one policy to the other in one step. */
bool pk_rebind(struct pk_sandbox *sandbox, const struct pk_binding *binding);

/*
 * For a slot as it is taken up, which may have run under another policy; `saved` may be NULL. Call
 * the second once our hooks are in force.
 */
void pk_rebind_take_over(struct pk_sandbox *sandbox, const struct pk_saved *saved);
void pk_rebind_finish(struct pk_sandbox *sandbox);
/* To the present policy with other links. No change may be under way. */
void pk_rebind_resolved(struct pk_sandbox *sandbox, const struct pk_binding *binding);
