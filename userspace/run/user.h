/* Whom a command runs as. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct pk_user {
	uid_t uid;
	gid_t gid;
	gid_t *groups;
	size_t group_count;
};

/* `spec` is USER or USER:GROUP, by name or number. NULL means whoever called sudo, else nobody. */
int pk_user_find(const char *spec, struct pk_user *user, struct pk_error *error);
void pk_user_release(struct pk_user *user);

/* For good, and with no way to gain privilege again. */
int pk_user_become(const struct pk_user *user);
