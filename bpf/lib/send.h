/* Once a sequence waits for its last step, data on an older connection is that step too. */
#pragma once

#include "bpf/lib/connection.h"
#include "bpf/lib/packet.h"

static __always_inline bool is_kernels(struct sock *sk)
{
	return BPF_CORE_READ_BITFIELD_PROBED(sk, sk_kern_sock);
}

/*
 * A program's datagrams leave in its own context. The kernel's, on a tunnel, leave in that of
 * whoever was interrupted; and a socket can be handed to an outsider. Those have no sender.
 */
__global int sender(struct pk_slot *slot, kernel_ptr socket)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	struct sock *sk = (struct sock *)socket;
	__u32 pid = (__u32)BPF_CORE_READ(task, tgid);

	if (!slot || is_kernels(sk))
		return 0;
	if (process_in(slot, pid) ||
	    find_cgroup((kernel_ptr)BPF_CORE_READ(task, cgroups, dfl_cgrp)) == (int)slot->index)
		return (int)pid;
	return 0;
}

/* A stream's packet is the current task's only while a call holds the socket. */
static __always_inline __u32 writer(struct pk_slot *slot, struct bpf_sock *sk)
{
	kernel_ptr socket = address_of(sk);

	return sk->type != SOCK_STREAM || BPF_CORE_READ((struct sock *)socket, sk_lock.owned)
		       ? (__u32)sender(slot, socket)
		       : 0;
}

/* The names that opened a connection count for as long as it lasts. */
__global int lists_of_connection(struct pk_slot *slot, struct connection *connection,
				 struct pk_peer *peer)
{
	struct pk_access access = {};

	if (!settings.sequences || !slot || !connection || !peer ||
	    !same_peer(&connection->peer, peer))
		return 0;
	for (__u32 i = 0; i < PK_GRANT_SETS; i++)
		add_access(&access, slot->policy, connection->sets[i], peer->port);
	return (int)(access.allowed >> PK_LIST_STEP);
}

/* Fills in where the packet goes. Returns whether it carries anything. */
__global int describe_send(struct __sk_buff *skb, struct pk_slot *slot, struct flow *flow,
			   struct pk_fact *fact)
{
	struct packet packet = {};
	bool stream, asked;

	if (!settings.sequences || !slot || !flow || !fact || parse_packet(skb, &packet) < 0)
		return false;
	stream = packet.protocol == IPPROTO_TCP;
	if (stream && !payload_len(skb, &packet))
		return false;
	fact->net.protocol = packet.protocol;
	/* What was asked for, before NAT, as long as that is sure to be what the packet is for. */
	asked = stream ? !(flow->marks & FLOW_SERVER)
		       : packet.protocol == IPPROTO_UDP &&
				 (flow->marks & (FLOW_AIMED | FLOW_MOVED | FLOW_TAINTED)) ==
					 FLOW_AIMED;
	fact->net.peer = asked ? flow->dest : packet.dest;
	fact->flags = peer_is_loopback(&fact->net.peer) ? PK_F_LOOPBACK : 0;
	if ((flow->marks & (FLOW_VETTED | FLOW_RESOLVER | FLOW_TAINTED)) == FLOW_RESOLVER ||
	    is_resolver(slot, &fact->net.peer))
		fact->flags |= PK_F_RESOLVER;
	if (stream ? flow->marks & FLOW_OWN
		   : skb->ifindex == LOOPBACK_IFINDEX &&
			     is_own(skb, address_of(skb->sk), slot, &packet.source, &packet.dest,
				    false))
		fact->flags |= PK_F_OWN;
	return true;
}

/* Under `observe` the connection goes on, and one event of it is enough. */
__global int report_send_once(struct __sk_buff *skb, struct pk_slot *slot, struct pk_fact *fact)
{
	struct pk_peer_key key = {.pad = (__u32)bpf_get_socket_cookie(skb)};
	struct repeat seen = {};

	if (!slot || !fact)
		return 0;
	key.life = slot->life;
	key.peer = fact->net.peer;
	if (!bpf_map_lookup_elem(&repeats, &key) && report(slot, fact))
		bpf_map_update_elem(&repeats, &key, &seen, BPF_ANY);
	return 0;
}

/* For a packet that the gate would let through. Says whether it may still go. */
__global int judge_send(struct __sk_buff *skb, struct pk_slot *slot)
{
	struct pk_fact fact = {.kind = PK_EVENT_SEND, .count = 1};
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	struct bpf_sock *sk = full_socket(skb);
	struct flow *flow = sk ? bpf_sk_storage_get(&flows, sk, NULL, 0) : NULL;
	struct connection *connection;

	if (!settings.sequences || !policy ||
	    !(policy->tripwires.by_kind[PK_EVENT_SEND] & policy->tripwires.steps) || !sk || !flow ||
	    (sk->type == SOCK_RAW && is_kernels((void *)address_of(sk))) ||
	    !describe_send(skb, slot, flow, &fact))
		return true;
	connection = bpf_sk_storage_get(&connections, sk, NULL, 0);
	fact.net.detail = (__u32)(lists_of_peer(slot, &fact.net.peer) |
				  lists_of_connection(slot, connection, &fact.net.peer));
	fact.pid = writer(slot, sk) ?: flow->pid;
	tripwire_test(slot, &fact);
	if (!fact.completes && flow->pid && fact.pid != flow->pid) {
		fact.pid = flow->pid;
		tripwire_test(slot, &fact);
	}
	if (fact.completes && policy->observe)
		report_send_once(skb, slot, &fact);
	if (!fact.completes || policy->observe)
		return true;

	/* TCP would try for ever. Userspace resets the connection. */
	if (sk->type == SOCK_STREAM) {
		__sync_fetch_and_or(&flow->marks, FLOW_REFUSED);
		connection =
			bpf_sk_storage_get(&connections, sk, NULL, BPF_SK_STORAGE_GET_F_CREATE);
		if (connection) {
			connection->stream = true;
			connection->state = CONNECTION_REVOKED;
		}
		slot->has_connected = true;
	}
	fact.flags |= PK_F_PREVENTED;
	__sync_fetch_and_add(&slot->denials, 1);
	fact.count =
		sk->type == SOCK_STREAM ? 1 : (__u32)fold_denial(slot, &fact.net.peer, fact.pid);
	if (fact.count)
		report(slot, &fact);
	return false;
}
