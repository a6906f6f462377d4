/* Who a user is to the filesystem. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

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
