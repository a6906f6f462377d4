/* Whether a sandbox may reach an address and port. */
#pragma once

#include <linux/in.h>

#include "bpf/lib/account.h"

PK_MAP(addresses, LPM_TRIE, struct pk_address_key, __u64, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);
PK_MAP(ports, LPM_TRIE, struct pk_port_key, struct pk_access, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);
PK_MAP(grants, HASH, struct pk_grant_key, struct pk_grant, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);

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

__global int add_access(struct pk_access *sum, __u32 policy, __u64 set, __u32 port)
{
	struct pk_port_key key = {
		.bits = (sizeof(key.policy) + sizeof(key.set) + sizeof(key.port)) * 8,
		.policy = policy,
		.set = set,
		.port = bpf_htons((__u16)port),
	};
	struct pk_access *access = bpf_map_lookup_elem(&ports, &key);

	if (sum && access) {
		sum->allowed |= access->allowed;
		sum->flags |= access->flags;
	}
	return 0;
}

__global int add_granted_access(struct pk_access *sum, struct pk_slot *slot, struct pk_peer *peer)
{
	struct pk_grant_key key;
	struct pk_grant *grant;
	__u64 now;

	if (!slot || !peer)
		return 0;
	key.life = slot->life;
	__builtin_memcpy(key.addr, peer->addr, sizeof(key.addr));
	grant = bpf_map_lookup_elem(&grants, &key);
	if (!grant)
		return 0;

	now = bpf_ktime_get_ns();
	for (int i = 0; i < PK_GRANT_SETS; i++)
		if (grant->expires[i] > now)
			add_access(sum, slot->policy, grant->sets[i], peer->port);
	return 0;
}

/* Returns the flags of an attempt. Port 0 stands for a protocol that has none. */
__global int judge_peer(struct pk_slot *slot, struct pk_peer *peer, __u32 tools)
{
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	struct pk_address_key key = {.bits = (sizeof(key) - sizeof(key.bits)) * 8};
	struct pk_access access = {};
	__u32 flags;
	__u64 *set;

	if (!policy || !peer)
		return PK_F_DENIED;
	flags = peer_is_loopback(peer) ? PK_F_LOOPBACK : 0;
	if (peer->port && is_resolver(slot, peer))
		return (int)(flags | PK_F_RESOLVER);

	key.policy = slot->policy;
	__builtin_memcpy(key.addr, peer->addr, sizeof(key.addr));
	set = bpf_map_lookup_elem(&addresses, &key);
	if (set)
		add_access(&access, slot->policy, *set, peer->port);
	if (policy->has_names)
		add_granted_access(&access, slot, peer);
	if (flags && policy->loopback == PK_LOOPBACK_ANY)
		access.allowed |= PK_SCOPE_SANDBOX;

	flags |= access.flags;
	if (tools & policy->binds_network & ~access.allowed)
		flags |= PK_F_DENIED | PK_F_TOOL_SCOPE;
	if (access.flags || !(access.allowed & PK_SCOPE_SANDBOX))
		flags |= PK_F_DENIED;
	/* An allowed address is no way round the list of names. */
	if (!(flags & PK_F_DENIED) && peer->port == PK_DNS_PORT)
		flags |= PK_F_RESOLVER;
	return (int)flags;
}

/* Whether the verdict now turns on who is listening. */
static __always_inline bool may_be_own(const struct pk_wire_policy *policy, __u32 flags)
{
	return policy->loopback != PK_LOOPBACK_NONE &&
	       (flags & (PK_F_LOOPBACK | PK_F_DENIED | PK_F_LISTED | PK_F_METADATA)) ==
		       (PK_F_LOOPBACK | PK_F_DENIED);
}

/* The socket that a packet between these two would reach. The caller releases it. */
static __always_inline struct bpf_sock *find_socket(void *context, const struct pk_peer *from,
						    const struct pk_peer *to, bool tcp)
{
	struct bpf_sock_tuple tuple = {};
	__u32 size = sizeof(tuple.ipv6);

	if (peer_is_v4(to)) {
		size = sizeof(tuple.ipv4);
		tuple.ipv4.saddr = from->addr[3];
		tuple.ipv4.daddr = to->addr[3];
		tuple.ipv4.sport = bpf_htons(from->port);
		tuple.ipv4.dport = bpf_htons(to->port);
	} else {
		__builtin_memcpy(tuple.ipv6.saddr, from->addr, sizeof(from->addr));
		__builtin_memcpy(tuple.ipv6.daddr, to->addr, sizeof(to->addr));
		tuple.ipv6.sport = bpf_htons(from->port);
		tuple.ipv6.dport = bpf_htons(to->port);
	}
	if (tcp)
		return bpf_sk_lookup_tcp(context, &tuple, size, (__u64)BPF_F_CURRENT_NETNS, 0);
	return bpf_sk_lookup_udp(context, &tuple, size, (__u64)BPF_F_CURRENT_NETNS, 0);
}

static __always_inline bool socket_is_in(const struct pk_slot *slot, struct sock *sk)
{
	return find_cgroup((kernel_ptr)BPF_CORE_READ(sk, sk_cgrp_data.cgroup)) == (int)slot->index;
}

/* A port on which nobody listens counts as the sandbox's own: the kernel will refuse as usual. */
static __always_inline bool is_own(void *context, const struct pk_slot *slot,
				   const struct pk_peer *from, const struct pk_peer *to, bool tcp)
{
	struct bpf_sock *found = find_socket(context, from, to, tcp);
	bool own;

	if (!found)
		return true;
	own = socket_is_in(slot, (struct sock *)address_of(found));
	bpf_sk_release(found);
	return own;
}

/* Opens an address to the ports of a name's set, for the TTL and the grace. */
__global int grant(struct pk_slot *slot, struct pk_peer *peer, __u64 set, __u32 ttl)
{
	__u64 expires = bpf_ktime_get_ns() + PK_GRANT_SECONDS(ttl) * SECOND;
	struct pk_grant fresh = {};
	struct pk_grant_key key;
	struct pk_grant *entry;
	__u64 pick = 0;

	if (!slot || !peer)
		return 0;
	key.life = slot->life;
	__builtin_memcpy(key.addr, peer->addr, sizeof(key.addr));
	fresh.slot = slot->index;
	fresh.sets[0] = set;
	fresh.expires[0] = expires;

	entry = bpf_map_lookup_elem(&grants, &key);
	if (!entry && slot->grants < PK_GRANTS_MAX) {
		if (bpf_map_update_elem(&grants, &key, &fresh, BPF_NOEXIST) == 0) {
			__sync_fetch_and_add(&slot->grants, 1);
			return 0;
		}
		entry = bpf_map_lookup_elem(&grants, &key);
	}
	if (!entry) {
		count_loss(slot);
		return 0;
	}

	for (__u64 i = 0; i < PK_GRANT_SETS; i++) {
		if (entry->sets[i] == set) {
			entry->expires[i] = max(entry->expires[i], expires);
			return 0;
		}
		if (entry->expires[i] < entry->expires[WITHIN(pick, PK_GRANT_SETS)])
			pick = i;
	}
	pick = WITHIN(pick, PK_GRANT_SETS);
	entry->sets[pick] = set;
	entry->expires[pick] = expires;
	return 0;
}
