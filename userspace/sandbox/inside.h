/* Looks at a sandbox through one of its processes. Each of these can hang, so call it apart. */
#pragma once

#include "bpf/wire.h"
#include "policy/policy.h"

/* What a policy's `expect` asks for, and the sandbox lacks. */
struct pk_mismatches {
	struct pk_mismatch {
		const char *expected;
		char found[64];
	} items[2 + PK_NAMESPACES];
	size_t count;
};

/* Whether the policy has anything to look for. */
bool pk_inside_is_wanted(const struct pk_policy *policy);
void pk_inside_check(const struct pk_expectations *expect, uint32_t pid, bool keeps_privilege,
		     struct pk_mismatches *mismatches);

/*
 * In a user namespace of its own, any workload can arrange its view of the files. Ask after reading
 * that view, as a process cannot go back to a namespace that it has left.
 */
bool pk_inside_is_believed(uint32_t pid, uint32_t given_users);
/* Its root; or if that cannot be believed, ours if it began with that, and else -EPERM. */
int pk_inside_open_root(uint32_t pid, uint32_t given_users, bool began_with_ours);

/* What /proc says of a process that the hooks did not see born. */
struct pk_member {
	struct pk_wire_process process;
	char exe[PK_PATH_MAX];
	char argv[PK_ARGV_MAX];
	uint32_t argv_len;
};

/* -ESRCH if it has ended. */
int pk_inside_member(uint32_t pid, struct pk_member *member);
