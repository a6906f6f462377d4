/*
 * A sandbox's policy, as its names resolve in the sandbox's own view. A link that is newer than
 * the sandbox is never believed, and a name that has been resolved is not resolved again.
 */
#pragma once

#include "host/resolve.h"
#include "sandbox/state.h"

/* What a worker needs, and what it finds. A zeroed one is empty. */
struct pk_linking {
	struct pk_policy *policy; /* to resolve; afterwards, resolved */
	struct pk_policy *known;  /* the one that the sandbox has */
	uint64_t believed_until;
	bool known_is_final;
	bool is_done;
};

void pk_linking_begin(struct pk_linking *linking, const struct pk_sandbox *sandbox,
		      struct pk_policy *policy);
/* It can hang, so call it apart. `root` may be negative, for want of a view. */
int pk_linking_resolve(struct pk_linking *linking, int root);
/* On a worker, after that. It fills in `binding`. */
int pk_linking_install(struct pk_linking *linking, const struct pk_sandbox_env *env,
		       struct pk_binding *binding);
void pk_linking_release(struct pk_linking *linking);

/* Gives the sandbox's binding the links that an earlier daemon saved. It blocks. */
int pk_links_restore(struct pk_sandbox *sandbox, const char *saved);
