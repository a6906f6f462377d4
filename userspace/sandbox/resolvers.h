/* Resolvers that a sandbox is given from outside, after its own have been read. */
#pragma once

#include "base/addr.h"
#include "sandbox/sandbox.h"

/* For a settled sandbox. Those that it has stay, as its running programs may go on using them. */
int pk_sandbox_add_resolver(struct pk_sandbox *sandbox, const struct pk_addr *addr);
