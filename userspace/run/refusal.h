/* `files.refuse`: Landlock's rules for one command, and what is said of them. */
#pragma once

#include "policy/policy.h"
#include "run/user.h"

struct pk_refusal {
	int ruleset;	    /* or -1, if there is nothing to refuse */
	char members[2048]; /* of the report's `landlock`, as JSON; empty if it was not asked for */
};

#define PK_NO_REFUSAL ((struct pk_refusal){.ruleset = -1})

/* Looks at the files in our own view, with the rights of `caller`: `user`, or NULL for root. */
int pk_refusal_prepare(const struct pk_policy *policy, const struct pk_user *caller,
		       const struct pk_user *user, struct pk_refusal *refusal,
		       struct pk_error *error);
/* Adds to the policy's warnings what `picket run` would say of it, if started here and now. */
int pk_refusal_list(struct pk_policy *policy);
