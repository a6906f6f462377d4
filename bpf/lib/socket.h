/* What the gate cannot see of sockets, and the calls that make or use them can. */
#pragma once

#include <linux/in6.h>

#include "bpf/lib/disk.h"
#include "bpf/lib/flow.h"
#include "bpf/lib/watch.h"

/* `slot` may be NULL. */
__global int socket_made(struct pk_slot *slot, __u32 family, __u32 type)
{
	struct pk_fact fact = {.kind = PK_EVENT_SOCKET, .flags = PK_F_PACKET, .count = 1};
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	bool below_ip;

	if (family == AF_INET && (type & SOCK_TYPE_MASK) == SOCK_PACKET)
		family = AF_PACKET;
	/* These reach a network, or the hypervisor, without passing the IP layer. */
	below_ip = family == AF_PACKET || family == AF_XDP || family == AF_VSOCK;
	if (below_ip || family == AF_INET || family == AF_INET6)
		kill_if_ungated(slot, below_ip);
	if (!policy || !below_ip)
		return 0;
	fact.flags |= policy->packet_sockets ? 0 : PK_F_DENIED;
	fact.pid = current_pid();
	fact.net.family = (__u16)family;
	report(slot, &fact);
	return 0;
}

/* The gate follows a socket's cgroup, and so misses one that was made outside. Tells once of each.
 */
__global int socket_used(struct pk_slot *slot, kernel_ptr socket_file)
{
	struct pk_fact fact = {.kind = PK_EVENT_SOCKET, .flags = PK_F_FOREIGN, .count = 1};
	struct file *file = (struct file *)socket_file;
	struct sock *sk = socket_of(file);
	struct pk_peer_key key = {};
	struct repeat seen = {};

	if (!slot || PEEK(sk, sk_cgrp_data.cgroup) == bpf_get_current_task_btf()->cgroups->dfl_cgrp)
		return 0;
	fact.net.family = BPF_CORE_READ(sk, __sk_common.skc_family);
	if ((fact.net.family != AF_INET && fact.net.family != AF_INET6 &&
	     fact.net.family != AF_PACKET) ||
	    socket_is_in(slot, sk))
		return 0;

	fact.pid = current_pid();
	fact.net.protocol = BPF_CORE_READ(sk, sk_protocol);
	fact.net.detail = BPF_CORE_READ(file, f_inode, i_ino);
	key.life = slot->life;
	key.pad = (__u32)fact.net.detail;
	if (!bpf_map_lookup_elem(&repeats, &key) && report(slot, &fact))
		bpf_map_update_elem(&repeats, &key, &seen, BPF_ANY);
	return 0;
}

/* The largest of the addresses read here. It comes from user memory, so it decides nothing. */
union user_address {
	__u16 family;
	struct {
		__u16 family;
		char path;
	} local;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* With no route, connect() fails before the socket changes state. */
__global int connect_unrouted(struct pk_slot *slot, __u64 user_pointer, __u32 error)
{
	struct pk_fact fact = {.kind = PK_EVENT_FAILURE, .count = 1, .pid = current_pid()};
	union user_address address = {};

	bpf_probe_read_user(&address, sizeof(address.v4), (void *)user_pointer);
	peer_set_v4(&fact.net.peer, address.v4.sin_addr.s_addr);
	if (address.family == AF_INET6)
		bpf_probe_read_user(fact.net.peer.addr, sizeof(fact.net.peer.addr),
				    &((struct sockaddr_in6 *)user_pointer)->sin6_addr);
	fact.net.peer.port = bpf_ntohs(address.v4.sin_port);
	fact.net.protocol = IPPROTO_TCP;
	fact.net.detail = error;
	report(slot, &fact);
	return 0;
}

/* Binding to a path makes a name, whose removal will be counted. */
static __always_inline void socket_bound(struct pk_slot *slot, __u64 user_pointer)
{
	union user_address address = {};

	bpf_probe_read_user(&address, sizeof(address.local), (void *)user_pointer);
	if (address.family == AF_UNIX && address.local.path)
		count_names(slot, 1);
}
