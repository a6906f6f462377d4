/* Who a user is to the filesystem. */
#pragma once

#include <sys/types.h>

#include "base/macro.h"

struct pk_credentials {
	uid_t uid;
	gid_t gid;
	size_t group_count;
	gid_t groups[];
};

/* In bytes, with the groups. The struct has no padding, so they can be compared and hashed. */
static inline size_t pk_credentials_size(const struct pk_credentials *credentials)
{
	return sizeof(*credentials) + credentials->group_count * sizeof(*credentials->groups);
}

struct pk_own_credentials;

/*
 * Until *own is restored, the calling thread, and no other, reaches only the files that `user` can.
 * Of its capabilities it keeps CAP_BPF in effect. With no `user` it does nothing.
 */
int pk_credentials_assume(const struct pk_credentials *user, struct pk_own_credentials **own);
void pk_credentials_restore(struct pk_own_credentials *own);
PK_DEFINE_CLEANUP(struct pk_own_credentials *, pk_credentials_restore)
