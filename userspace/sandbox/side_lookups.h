/* Lookups that resolvers and clients make about a host that they may reach, or about their own. */
#pragma once

#include "sandbox/state.h"

/* Such a lookup is refused like any other, but is no offence. */
bool pk_is_side_lookup(const struct pk_sandbox *sandbox, const char *name);
