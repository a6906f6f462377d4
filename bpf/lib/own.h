/* What a sandbox may reach with no entry: its own servers, and those who have called on them. */
#pragma once

#include "bpf/lib/access.h"

#define ADDRESS_STEPS_MAX 8192 /* one for each interface, and for each of their addresses */
#define ANSWER_WITHIN (120 * SECOND)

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

static __always_inline int find_socket_slot(struct sock *sk)
{
	return find_cgroup((kernel_ptr)BPF_CORE_READ(sk, sk_cgrp_data.cgroup));
}

static __always_inline bool socket_is_in(const struct pk_slot *slot, struct sock *sk)
{
	return find_socket_slot(sk) == (int)slot->index;
}

struct address_search {
	struct pk_peer wanted;
	__u32 found;
	kernel_ptr devices, device; /* the head of their list, and a link in it */
	kernel_ptr addresses, address;
};

static __always_inline void next_device(struct address_search *search)
{
	struct net_device *device;
	struct inet6_dev *v6;

	search->device = (kernel_ptr)PEEK((struct list_head *)search->device, next);
	device = CONTAINER_OF(search->device, struct net_device, dev_list);
	if (peer_is_v4(&search->wanted)) {
		search->address = (kernel_ptr)PEEK(PEEK(device, ip_ptr), ifa_list);
	} else if (bpf_core_field_exists(device->ip6_ptr)) {
		v6 = PEEK(device, ip6_ptr);
		search->addresses = (kernel_ptr)&v6->addr_list;
		search->address = (kernel_ptr)PEEK(v6, addr_list.next);
	}
}

static long address_step(__u32 step, struct address_search *search)
{
	struct in_ifaddr *v4 = (struct in_ifaddr *)search->address;
	struct pk_peer address = {};

	if (!search->address || search->address == search->addresses) {
		next_device(search);
		return !search->device || search->device == search->devices;
	}
	if (peer_is_v4(&search->wanted)) {
		peer_set_v4(&address, BPF_CORE_READ(v4, ifa_local));
		search->address = (kernel_ptr)PEEK(v4, ifa_next);
	} else if (bpf_core_type_exists(struct inet6_ifaddr)) {
		struct inet6_ifaddr *v6 =
			CONTAINER_OF(search->address, struct inet6_ifaddr, if_list);

		bpf_core_read(address.addr, sizeof(address.addr), &v6->addr);
		search->address = (kernel_ptr)PEEK((struct list_head *)search->address, next);
	}
	return search->found = same_address(&address, &search->wanted);
}

/* Whether some interface of the network namespace has the address. */
__global int is_local_address(kernel_ptr net, struct pk_peer *peer)
{
	struct address_search search = {.devices =
						(kernel_ptr) & ((struct net *)net)->dev_base_head};

	if (!peer)
		return false;
	search.wanted = *peer;
	search.device = search.devices;
	bpf_loop(ADDRESS_STEPS_MAX, address_step, &search, 0);
	return (int)search.found;
}

enum holder {
	HELD_OUTSIDE,
	HELD_INSIDE,
	HELD_IN_POD, /* by another container, and the policy counts that as inside */
};

__global int holder_of(struct pk_slot *slot, kernel_ptr socket)
{
	struct pk_slot *holder = slot_at((__u32)find_socket_slot((struct sock *)socket));
	struct pk_wire_policy *policy;

	if (!slot || !holder)
		return HELD_OUTSIDE;
	if (holder->index == slot->index)
		return HELD_INSIDE;
	policy = slot->pod && holder->pod == slot->pod ? policy_of(slot) : NULL;
	return policy && policy->loopback == PK_LOOPBACK_POD ? HELD_IN_POD : HELD_OUTSIDE;
}

/*
 * Whether what `socket` sends there stays in the sandbox, as an enum holder. A port on which nobody
 * listens counts, as the kernel will refuse as usual; but not at one of the host's own outward
 * addresses.
 */
static __always_inline int is_own(void *context, kernel_ptr socket, struct pk_slot *slot,
				  const struct pk_peer *from, struct pk_peer *to, bool tcp)
{
	struct net *net = PEEK((struct sock *)socket, __sk_common.skc_net.net);
	struct bpf_sock *found = find_socket(context, from, to, tcp);
	int own;

	if (found) {
		own = holder_of(slot, address_of(found));
		bpf_sk_release(found);
	} else {
		own = peer_is_loopback(to) || PEEK(net, ns.inum) != shared.netns;
	}
	return own && (peer_is_loopback(to) || is_local_address((kernel_ptr)net, to))
		       ? own
		       : HELD_OUTSIDE;
}

struct caller_key {
	__u64 socket;
	struct pk_peer peer;
	__u32 pad;
};

/* When each outsider last sent a datagram to each socket that may not reach it by the lists. */
PK_MAP(callers, LRU_HASH, struct caller_key, __u64, SIZED_AT_LOAD, 0);

/* With `is_new`, a peer that has not called before may be added. */
__global int note_caller(struct pk_slot *slot, __u64 socket, struct pk_peer *peer, __u32 is_new)
{
	struct caller_key key = {.socket = socket};
	__u64 now = bpf_ktime_get_ns(), *last;

	if (!slot || !peer)
		return 0;
	key.peer = *peer;
	last = bpf_map_lookup_elem(&callers, &key);
	if (last)
		*last = now;
	else if (is_new && pk_is_merely_unlisted(judge_peer(slot, peer, ~0U)))
		bpf_map_update_elem(&callers, &key, &now, BPF_ANY);
	return 0;
}

/* Whether a datagram that was judged so is an answer, from the socket that got the question. */
__global int is_answer(__u64 socket, struct pk_peer *peer, __u32 flags)
{
	struct caller_key key = {.socket = socket};
	__u64 *last;

	if (!peer || !pk_is_merely_unlisted(flags))
		return false;
	key.peer = *peer;
	last = bpf_map_lookup_elem(&callers, &key);
	return last && (__s64)(bpf_ktime_get_ns() - *last) < (__s64)ANSWER_WITHIN;
}
