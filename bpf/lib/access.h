/* Whether a sandbox may reach an address and port. */
#pragma once

#include <linux/in.h>

#include "bpf/decide.h"
#include "bpf/lib/account.h"

PK_MAP(addresses, LPM_TRIE, struct pk_address_key, __u64, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);
PK_MAP(names, LPM_TRIE, struct pk_text_key, struct pk_wire_name, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);
PK_MAP(ports, LPM_TRIE, struct pk_port_key, struct pk_port_rule, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);
PK_MAP(grants, HASH, struct pk_grant_key, struct pk_grant, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);

struct grant_place {
	struct pk_grant_key grant;
	__u64 index;
};

/* The names themselves, as keys of `names`, for a later policy and for server names. */
PK_MAP(grant_names, HASH, struct grant_place, struct pk_text_key, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);

#define ALL_PLACES ((1U << PK_GRANT_SETS) - 1)
#define NESTING_MAX 129 /* prefixes of one address; a name has fewer patterns */

static __always_inline void peer_set_v4(struct pk_peer *peer, __be32 addr)
{
	peer->addr[0] = 0;
	peer->addr[1] = 0;
	peer->addr[2] = bpf_htonl(0xffff);
	peer->addr[3] = addr;
}

static __always_inline bool peer_is_v4(const struct pk_peer *peer)
{
	return !(peer->addr[0] | peer->addr[1] | (peer->addr[2] ^ bpf_htonl(0xffff)));
}

static __always_inline bool peer_is_loopback(const struct pk_peer *peer)
{
	if (peer_is_v4(peer))
		return bpf_ntohl(peer->addr[3]) >> 24 == IN_LOOPBACKNET;
	return !(peer->addr[0] | peer->addr[1] | peer->addr[2] | (peer->addr[3] ^ bpf_htonl(1)));
}

static __always_inline bool same_address(const struct pk_peer *a, const struct pk_peer *b)
{
	return !((a->addr[0] ^ b->addr[0]) | (a->addr[1] ^ b->addr[1]) | (a->addr[2] ^ b->addr[2]) |
		 (a->addr[3] ^ b->addr[3]));
}

static __always_inline bool same_peer(const struct pk_peer *a, const struct pk_peer *b)
{
	return same_address(a, b) && a->port == b->port;
}

/* Port 0 asks about the address alone. */
__global int is_resolver(struct pk_slot *slot, struct pk_peer *peer)
{
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	struct pk_resolvers *resolvers;

	if (!policy || !peer)
		return false;
	resolvers = slot->resolvers.count ? &slot->resolvers : &policy->resolvers;
	for (__u32 i = 0; i < PK_RESOLVERS_MAX && i < resolvers->count; i++)
		if (same_address(&resolvers->peers[i], peer) &&
		    (resolvers->peers[i].port == peer->port || !peer->port))
			return true;
	return false;
}

struct port_walk {
	struct pk_port_key key;
	struct pk_access sum;
};

static long port_step(__u32 step, struct port_walk *walk)
{
	struct pk_port_rule *rule = bpf_map_lookup_elem(&ports, &walk->key);

	if (!rule)
		return 1;
	walk->sum.allowed |= rule->allowed;
	walk->sum.flags |= rule->flags;
	walk->key.set = rule->next;
	return !rule->next;
}

__global int add_access(struct pk_access *sum, __u32 number, __u64 set, __u32 port)
{
	struct port_walk walk = {
		.key.bits = (offsetof(struct pk_port_key, pad) - sizeof(walk.key.bits)) * 8,
		.key.policy = number,
		.key.set = set,
		.key.port = bpf_htons((__u16)port),
	};

	if (!sum || !set)
		return 0;
	walk.sum = *sum;
	bpf_loop(NESTING_MAX, port_step, &walk, 0);
	*sum = walk.sum;
	return 0;
}

/*
 * The stack has no room for the key, so it is used where it lies. There, a hook that began under
 * the last policy can change it once more.
 */
static __always_inline __u64 set_of_name(struct pk_text_key *name, __u32 number)
{
	struct pk_wire_name *found;

	name->policy = (typeof(name->policy))number;
	found = bpf_map_lookup_elem(&names, name);
	if (name->policy != number) {
		name->policy = (typeof(name->policy))number;
		found = bpf_map_lookup_elem(&names, name);
	}
	return found ? found->set : 0;
}

static __always_inline struct pk_grant *
grant_of(const struct pk_slot *slot, const struct pk_peer *peer, struct pk_grant_key *key)
{
	key->life = slot->life;
	__builtin_memcpy(key->addr, peer->addr, sizeof(key->addr));
	return slot->grants ? bpf_map_lookup_elem(&grants, key) : NULL;
}

__global int live_places(struct pk_grant *grant)
{
	__u64 now = bpf_ktime_get_ns();
	__u64 places = 0;

	for (__u32 i = 0; grant && i < PK_GRANT_SETS; i++)
		places |= (now - grant->expires[i]) >> 63 << i;
	return (int)places;
}

/* What the names that hold the address open add, in so far as they are in these places. */
__global int add_granted_access(struct pk_access *sum, struct pk_slot *slot, __u32 number,
				struct pk_peer *peer, __u32 places)
{
	struct pk_wire_policy *policy;
	struct grant_place place;
	struct pk_grant *grant;

	grant = slot && peer ? grant_of(slot, peer, &place.grant) : NULL;
	policy = grant ? policy_at(number) : NULL;
	if (!policy)
		return 0;
	places &= (__u32)live_places(grant);
	for (__u32 i = 0; i < PK_GRANT_SETS; i++) {
		struct pk_text_key *name = NULL;

		if (!(places >> i & 1))
			continue;
		place.index = i;
		if (settings.reloads && grant->serials[i] != policy->serial)
			name = bpf_map_lookup_elem(&grant_names, &place);
		add_access(sum, number, name ? set_of_name(name, number) : grant->sets[i],
			   peer->port);
	}
	return 0;
}

/* Returns the flags of an attempt, given what the peer's names allow. PK_AS_WRITTEN may be set. */
__global int judge_access(struct pk_access *access, struct pk_slot *slot, __u32 number,
			  struct pk_peer *peer, __u32 tools)
{
	struct pk_address_key key = {.bits = PK_KEY_BITS(key), .policy = number};
	struct pk_wire_policy *policy = policy_at(number & ~PK_AS_WRITTEN);
	__u32 known;
	__u64 *set;

	if (!policy || !access || !peer)
		return PK_F_DENIED;
	known = (peer_is_loopback(peer) ? PK_F_LOOPBACK : 0) |
		(peer->port && is_resolver(slot, peer) ? PK_F_RESOLVER : 0);
	__builtin_memcpy(key.addr, peer->addr, sizeof(key.addr));
	set = known & PK_F_RESOLVER ? NULL : bpf_map_lookup_elem(&addresses, &key);
	if (set)
		add_access(access, number, *set, peer->port);
	return (int)pk_decide_peer(*access, tools & policy->binds_network, known, peer->port,
				   policy->loopback);
}

/* The number under which a policy's lists have only the addresses that it gives itself. */
static __always_inline __u32 as_written(const struct pk_wire_policy *policy, __u32 number)
{
	return policy->has_hosts ? number | PK_AS_WRITTEN : number;
}

/* Port 0 stands for a protocol that has none. */
static __always_inline __u32 judge_peer(struct pk_slot *slot, struct pk_peer *peer, __u32 tools)
{
	__u32 number = policy_number(slot);
	struct pk_access access = {};

	add_granted_access(&access, slot, number, peer, ALL_PLACES);
	return (__u32)judge_access(&access, slot, number, peer, tools);
}

/* A bit for each of the lists that tripwires test, if it covers the peer. */
__global int lists_of_peer(struct pk_slot *slot, struct pk_peer *peer)
{
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	struct pk_address_key key = {.bits = PK_KEY_BITS(key)};
	struct pk_access access = {};
	__u64 *set;

	if (!policy || !peer || !(policy->tripwires.need_list | policy->tripwires.shun_list))
		return 0;
	key.policy = policy_number(slot);
	add_granted_access(&access, slot, key.policy, peer, ALL_PLACES);
	__builtin_memcpy(key.addr, peer->addr, sizeof(key.addr));
	set = bpf_map_lookup_elem(&addresses, &key);
	if (set)
		add_access(&access, key.policy, *set, peer->port);
	return (int)(access.allowed >> PK_LIST_STEP);
}

__global int renew_grant(struct pk_slot *slot, struct pk_peer *peer)
{
	struct pk_grant_key key;
	struct pk_grant *grant = slot && peer ? grant_of(slot, peer, &key) : NULL;

	if (grant)
		pk_grant_renew(grant, bpf_ktime_get_ns());
	return 0;
}
