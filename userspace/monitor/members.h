/* Processes that were not born in a sandbox, and that the hooks therefore know little of. */
#pragma once

#include "monitor/sandbox.h"

/* Files each process that is in the sandbox now, and tells the engine who it is. */
void pk_members_adopt(struct pk_sandbox *sandbox);
/* The hooks have filed a process that was put in from outside. */
void pk_members_entered(struct pk_sandbox *sandbox, uint32_t pid);

/* A process has run a new program. */
void pk_members_execed(struct pk_sandbox *sandbox, uint32_t pid);

/* Gives the gate the sandbox's own resolvers, unless its policy names some. */
void pk_members_use_resolvers(struct pk_sandbox *sandbox);
