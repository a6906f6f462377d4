/* The kernel's Landlock, as far as it concerns files. */
#pragma once

#include "base/error.h"
#include "host/grants.h"

/* The first versions that can allow a move between directories, and refuse truncate(). */
#define PK_LANDLOCK_MOVES 2
#define PK_LANDLOCK_TRUNCATES 3

/* Its version. The error says why there is none, and the remedy. */
int pk_landlock_abi(struct pk_error *error);
/* Returns a ruleset, for a plan that refuses something and was made under `root`. */
int pk_landlock_build(const struct pk_grant_plan *plan, int root, int abi, struct pk_error *error);
/* For good, and for all that this thread starts. It takes no_new_privs. A negative one is none. */
int pk_landlock_enter(int ruleset);
