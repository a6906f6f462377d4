/* Sockets as they change state: how an allowed connection turned out, and who listens. */
#include "bpf/lib/flow.h"

/* A proxy knows its clients only by where they connect from. */
PK_MAP(origins, LRU_HASH, struct pk_peer, struct pk_origin, SIZED_AT_LOAD, 0);

static __always_inline void connection_failed(struct sock *sk, struct flow *flow)
{
	struct pk_fact fact = {.kind = PK_EVENT_FAILURE, .count = 1, .pid = flow->pid};

	fact.flags = (flow->marks & FLOW_OWN ? PK_F_OWN : 0) |
		     (peer_is_loopback(&flow->dest) ? PK_F_LOOPBACK : 0);
	fact.net.peer = flow->dest;
	fact.net.protocol = IPPROTO_TCP;
	fact.net.detail = (__u64)sk->sk_err;
	report(slot_of_cgroup(sk->sk_cgrp_data.cgroup), &fact);
}

static __always_inline void read_local_end(struct sock *sk, struct pk_peer *end)
{
	end->port = sk->__sk_common.skc_num;
	peer_set_v4(end, sk->__sk_common.skc_rcv_saddr);
	if (bpf_core_field_exists(sk->__sk_common.skc_v6_rcv_saddr) &&
	    sk->__sk_common.skc_family == AF_INET6)
		bpf_core_read(end->addr, sizeof(end->addr), &sk->__sk_common.skc_v6_rcv_saddr);
}

/* The port is 0 if the socket was never bound, and is about to be given one. */
static __always_inline void began_listening(struct sock *sk)
{
	struct pk_fact fact = {.kind = PK_EVENT_LISTEN, .count = 1, .pid = current_pid()};
	struct pk_slot *slot = current_slot();
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;

	if (!policy || !(policy->signals & PK_SIGNAL_LISTEN))
		return;
	read_local_end(sk, &fact.net.peer);
	fact.net.protocol = IPPROTO_TCP;
	fact.flags = peer_is_loopback(&fact.net.peer) ? PK_F_LOOPBACK : 0;
	report(slot, &fact);
}

static __always_inline void connection_made(struct sock *sk, struct flow *flow)
{
	struct pk_slot *slot = flow ? slot_of_cgroup(sk->sk_cgrp_data.cgroup) : NULL;
	struct pk_origin origin = {};
	struct pk_peer source = {};

	read_local_end(sk, &source);
	/* Every namespace has the same loopback addresses. */
	if (peer_is_loopback(&source) && sk->__sk_common.skc_net.net->ns.inum != shared.proxy_netns)
		return;

	/* No sandbox must answer for an outsider who has the port after it. */
	if (!slot || !flow) {
		bpf_map_delete_elem(&origins, &source);
		return;
	}
	origin.life = slot->life;
	origin.slot = slot->index;
	origin.pid = flow->pid;
	bpf_map_update_elem(&origins, &source, &origin, BPF_ANY);
}

SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(socket_state, struct sock *sk, int from, int to)
{
	/* A close with no error is the program giving up by itself, or having no route. */
	bool failed = to == BPF_TCP_CLOSE && sk->sk_err;
	bool made = to == BPF_TCP_ESTABLISHED && shared.proxy_netns;
	struct flow *flow;

	if (settings.signals && to == BPF_TCP_LISTEN && in_force())
		began_listening(sk);
	if (from != BPF_TCP_SYN_SENT || !(failed || made) || !in_force())
		return 0;
	flow = bpf_sk_storage_get(&flows, sk, NULL, 0);
	if (made)
		connection_made(sk, flow);
	else if (flow && !(flow->marks & FLOW_REFUSED))
		connection_failed(sk, flow);
	return 0;
}
