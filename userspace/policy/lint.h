/* What is valid in a policy, yet unlikely to be what its author meant. */
#pragma once

#include "policy/policy.h"

/* Adds to the policy's warnings. Returns 0 or -ENOMEM. */
int pk_policy_lint(struct pk_policy *policy);
/* Adds a warning for each part that the base tier sees and kills for, but cannot prevent. */
int pk_policy_list_unprevented(struct pk_policy *policy);
