/* Finds what the names in a policy lead to. It reads a filesystem, and so can hang. */
#pragma once

#include "base/buf.h"
#include "policy/policy.h"

struct pk_resolution {
	int root;		 /* with a negative one, only `known` has a say */
	uint64_t believed_until; /* the wall time from which a sandbox may have changed things */
	const char *search; /* as $PATH: where programs are, besides the system's directories */
	const struct pk_links *known; /* stands for a name whose link has changed since; or NULL */
	bool known_is_final;	      /* and for every name that it has */
};

/* Whether the policy has anything to resolve. */
bool pk_resolve_is_wanted(const struct pk_policy *policy);
/*
 * Appends the policy's `resolved` section, with only what its reader can see. -E2BIG: its names
 * lead to too much.
 */
int pk_resolve(const struct pk_policy *policy, const struct pk_resolution *how,
	       struct pk_buf *json);

/* Puts the policy as it is in our own view in its place. `search` and `known` may be NULL. */
int pk_resolve_here(struct pk_policy **policy, const char *search, const struct pk_links *known,
		    struct pk_error *error);
/* Whether one of the system's directories has a program of that name. */
bool pk_resolve_is_system_program(const char *name);
