/* A resolv.conf, as far as the gate cares. */
#pragma once

#include "base/addr.h"
#include "policy/policy.h"

struct pk_resolv {
	struct pk_endpoint servers[PK_RESOLVERS_MAX];
	size_t server_count; /* at least 1: with none listed, libc asks this host */
	char search[512];    /* domains in lower case, each followed by a space */
};

void pk_resolv_parse(const char *text, struct pk_resolv *resolv);
/* This process's own. A missing file is an empty one. */
void pk_resolv_read_own(struct pk_resolv *resolv);
/* Whether a process sees that very file. */
bool pk_resolv_is_own(uint32_t pid);
/* A process's, under its root. -ESTALE if it has changed since the given wall time. */
int pk_resolv_read_of(uint32_t pid, uint64_t unchanged_since, struct pk_resolv *resolv);

/* Whether a denied name is only a step in the resolver's search for an allowed one. */
bool pk_resolv_is_search(const struct pk_resolv *resolv, const struct pk_policy *policy,
			 uint32_t tools, const char *name);
