/*
 * The network gate's decisions, given what the policy's lists say of a destination. This uses no
 * map and no helper: the hooks and the replay of a recording both compile it.
 */
#pragma once

#include <stdbool.h>

#include "bpf/wire.h"

#define PK_DECISION static inline __attribute__((always_inline))

/* `lists` has a bit for each enum pk_dest_list that covers the destination. */
PK_DECISION struct pk_access pk_access_of(__u32 lists)
{
	return (struct pk_access){
		.allowed = lists & ~(1U << PK_LIST_DENY | 1U << PK_LIST_METADATA),
		.flags = (lists >> PK_LIST_DENY & 1 ? PK_F_LISTED : 0) |
			 (lists >> PK_LIST_METADATA & 1 ? PK_F_METADATA : 0),
	};
}

/* The flags of a lookup. `tools`, here and below, are those of the sender's that have a list. */
PK_DECISION __u32 pk_decide_name(struct pk_access access, __u32 tools)
{
	if (access.flags || !(access.allowed & PK_SCOPE_SANDBOX))
		return PK_F_DENIED | access.flags;
	return tools & ~access.allowed ? PK_F_DENIED | PK_F_TOOL_SCOPE : 0;
}

/* The flags of an attempt to reach a peer. `known` has PK_F_LOOPBACK and PK_F_RESOLVER. */
PK_DECISION __u32 pk_decide_peer(struct pk_access access, __u32 tools, __u32 known, __u32 port,
				 enum pk_loopback loopback)
{
	__u32 flags = known | access.flags;

	if (known & PK_F_RESOLVER)
		return known;
	if (known & PK_F_LOOPBACK && loopback == PK_LOOPBACK_ANY)
		access.allowed |= PK_SCOPE_SANDBOX;
	if (tools & ~access.allowed)
		flags |= PK_F_DENIED | PK_F_TOOL_SCOPE;
	if (access.flags || !(access.allowed & PK_SCOPE_SANDBOX))
		flags |= PK_F_DENIED;
	/* An allowed address is no way round the list of names. */
	if (!(flags & PK_F_DENIED) && port == PK_DNS_PORT)
		flags |= PK_F_RESOLVER;
	return flags;
}

/* Whether all that stands against a peer is that nothing allows it. */
PK_DECISION bool pk_is_merely_unlisted(__u32 flags)
{
	return (flags & (PK_F_DENIED | PK_F_LISTED | PK_F_METADATA)) == PK_F_DENIED;
}

/* Whether the verdict on a peer now turns on who is listening. */
PK_DECISION bool pk_may_be_own(__u32 flags, enum pk_loopback loopback)
{
	return loopback != PK_LOOPBACK_NONE && pk_is_merely_unlisted(flags);
}

PK_DECISION __u32 pk_flags_if_own(__u32 flags)
{
	return (flags & PK_F_LOOPBACK) | PK_F_OWN;
}

PK_DECISION bool pk_reads_names_on(enum pk_server_names mode, __u32 port)
{
	if (mode == PK_SERVER_NAMES_WEB)
		return port == PK_HTTP_PORT || port == PK_HTTPS_PORT;
	return mode != PK_SERVER_NAMES_OFF && port;
}

/* The flags of a hello, given those of its peer with no name but the one in it; 0 if it passes. */
PK_DECISION __u32 pk_flags_of_hello(__u32 flags, enum pk_hello hello)
{
	if (!(flags & PK_F_DENIED))
		return 0;
	/* A host that is not known is not known to be outside a tool's list. */
	return hello == PK_HELLO_NAMED ? flags : flags & ~(__u32)PK_F_TOOL_SCOPE;
}

/* Whether the address would be open to the same ports, and as long, without this name. */
PK_DECISION bool pk_grant_can_spare(const struct pk_grant *grant, __u32 index)
{
	for (__u32 i = 0; i < PK_GRANT_SETS; i++)
		if (i != index && grant->sets[i] == grant->sets[index] &&
		    grant->expires[i] >= grant->expires[index])
			return true;
	return false;
}

/*
 * Where a new answer for an address goes: in the place of the same name's last one, or else of the
 * first to expire, among those that can be spared if there are any.
 */
PK_DECISION __u32 pk_grant_place(const struct pk_grant *grant, __u64 name, __u64 set, __u64 now)
{
	__u64 least = ~0ULL;
	__u32 place = 0;

	for (__u32 i = 0; i < PK_GRANT_SETS; i++) {
		__u64 worth = grant->expires[i];

		if (grant->sets[i] == set && grant->names[i] == name)
			return i;
		if (worth > now && grant->sets[i] != set && !pk_grant_can_spare(grant, i))
			worth |= 1ULL << 63;
		if (worth < least) {
			least = worth;
			place = i;
		}
	}
	return place;
}

PK_DECISION void pk_grant_put(struct pk_grant *grant, __u64 place, __u64 name, __u64 set,
			      __u64 expires)
{
	if (grant->sets[place] != set || grant->expires[place] < expires)
		grant->expires[place] = expires;
	grant->sets[place] = set;
	grant->names[place] = name;
}

/* An address that is in use stays open, by each name that still holds it. */
PK_DECISION void pk_grant_renew(struct pk_grant *grant, __u64 now)
{
	__u64 until = now + PK_GRANT_GRACE * 1000000000ULL;

	for (__u32 i = 0; i < PK_GRANT_SETS; i++)
		if (grant->expires[i] - now - 1 < until - now)
			grant->expires[i] = until;
}
