/* The gate's first half: it sees the address that a program asks for, and can refuse at once. */
#include <linux/in6.h>

#include "bpf/lib/connection.h"
#include "bpf/lib/watch.h"

enum {
	REFUSE,
	PERMIT
};

/* The unspecified address means this host. Says whether it was that. */
static __always_inline bool resolve_wildcard(struct pk_peer *peer)
{
	if (peer->addr[0] | peer->addr[1] | peer->addr[3] || (peer->addr[2] && !peer_is_v4(peer)))
		return false;
	peer->addr[3] = bpf_htonl(peer->addr[2] ? INADDR_LOOPBACK : 1);
	return true;
}

__global int aims_at_own(struct bpf_sock_addr *call, struct pk_slot *slot, struct flow *flow)
{
	struct pk_peer anywhere = {};

	if (!slot || !flow)
		return HELD_OUTSIDE;
	return is_own(call, address_of(call->sk), slot, &anywhere, &flow->dest,
		      call->type == SOCK_STREAM);
}

static __always_inline int open_stream(struct bpf_sock_addr *call, struct pk_slot *slot,
				       struct pk_wire_policy *policy, struct flow *flow,
				       __u32 flags)
{
	if (pk_may_be_own(flags, policy->loopback) && aims_at_own(call, slot, flow))
		flags = pk_flags_if_own(flags);
	flow->marks = flags & PK_F_OWN	      ? FLOW_OWN
		      : flags & PK_F_RESOLVER ? FLOW_RESOLVER
					      : FLOW_VETTED;
	return attempt(slot, &flow->dest, flags, IPPROTO_TCP, flow->pid) ? PERMIT : REFUSE;
}

/*
 * Pointing a datagram socket somewhere sends nothing, and resolvers do it just to sort addresses.
 * So it is neither refused nor reported: the packet hook does both, if a packet ever comes.
 */
static __always_inline int aim_datagrams(struct bpf_sock_addr *call, struct pk_slot *slot,
					 struct pk_wire_policy *policy, struct flow *flow,
					 __u32 flags, bool sending)
{
	if (!(flags & PK_F_DENIED)) {
		__sync_fetch_and_or(&flow->marks,
				    flags & PK_F_RESOLVER ? FLOW_RESOLVER : FLOW_VETTED);
		return PERMIT;
	}
	/* With no route to it, no packet would come. */
	if (sending && !policy->observe &&
	    !is_answer(bpf_get_socket_cookie(call), &flow->dest, flags) &&
	    !(pk_may_be_own(flags, policy->loopback) &&
	      (flags & PK_F_LOOPBACK || aims_at_own(call, slot, flow)))) {
		attempt(slot, &flow->dest, flags, IPPROTO_UDP, flow->pid);
		return REFUSE;
	}
	__sync_fetch_and_or(&flow->marks, FLOW_TAINTED);
	return PERMIT;
}

/* Keeps what a later policy needs to judge the connection. Returns whether it could. */
static __always_inline bool remember(struct bpf_sock_addr *call, struct pk_slot *slot,
				     struct pk_wire_policy *policy, struct flow *flow, __u32 flags)
{
	struct connection *connection =
		bpf_sk_storage_get(&connections, call->sk, NULL, BPF_SK_STORAGE_GET_F_CREATE);
	bool stream = call->type == SOCK_STREAM;

	if (!connection)
		return false;
	/* If this connect() fails, a datagram socket keeps its last peer, which we then forget. */
	if (!stream && connection->peer.port && !same_peer(&connection->peer, &flow->dest)) {
		connection->moved = true;
		if (connection->serial != policy->serial)
			__sync_fetch_and_or(&flow->marks, FLOW_TAINTED);
	}
	connection->stream = stream;
	connection->peer = flow->dest;
	connection->inside = flags & (PK_F_LOOPBACK | PK_F_DENIED) &&
			     (flow->marks & FLOW_OWN || aims_at_own(call, slot, flow));
	if (connection->inside && slot->pod)
		connection->inside = (__u8)aims_at_own(call, slot, flow);
	connection_begin(slot, policy, flow, connection);
	if (flags & PK_F_DENIED && !policy->observe &&
	    !(connection->inside && pk_may_be_own(flags, policy->loopback)))
		connection->state = CONNECTION_DENIED;
	return true;
}

static __always_inline int gate_address(struct bpf_sock_addr *call, struct pk_peer *peer,
					bool sending)
{
	struct pk_wire_policy *policy;
	struct pk_slot *slot;
	struct flow *flow;
	bool wildcard;
	__u32 flags;
	int verdict;

	if (!in_force())
		return PERMIT;
	slot = current_slot();
	policy = slot ? policy_of(slot) : NULL;
	if (!policy)
		return is_blocked((kernel_ptr)current_cgroup()) ? REFUSE : PERMIT;
	flow = bpf_sk_storage_get(&flows, call->sk, NULL, BPF_SK_STORAGE_GET_F_CREATE);
	if (slot->contained || !flow)
		return REFUSE;

	peer->port = bpf_ntohs((__be16)call->user_port);
	if (call->type == SOCK_DGRAM && call->protocol != IPPROTO_UDP)
		peer->port = 0;
	wildcard = resolve_wildcard(peer);
	if (follows_datagrams() && call->type == SOCK_DGRAM &&
	    __sync_fetch_and_or(&flow->marks, FLOW_AIMED) & FLOW_AIMED &&
	    !same_peer(&flow->dest, peer))
		__sync_fetch_and_or(&flow->marks, FLOW_MOVED);
	if (!same_peer(&flow->dest, peer) || flow->pid != current_pid())
		__sync_fetch_and_and(&flow->marks, ~(__u32)FLOW_REPORTED);
	flow->life = slot->life;
	flow->dest = *peer;
	flow->pid = current_pid();
	flow->tools = tools_of(slot, flow->pid);
	flags = judge_peer(slot, peer, flow->tools);

	if (!sending && call->type == SOCK_STREAM)
		verdict = open_stream(call, slot, policy, flow, flags);
	else
		verdict = aim_datagrams(call, slot, policy, flow, flags, sending);
	if (flags & PK_F_RESOLVER && !is_resolver(slot, peer))
		__sync_fetch_and_or(&flow->marks, FLOW_OTHER_DNS);
	if (keeps_connections() && !sending && verdict == PERMIT && peer->port &&
	    !remember(call, slot, policy, flow, flags))
		return REFUSE;

	/* From a bound socket, the unspecified address leads to the bound one, and not to loopback.
	 */
	if (wildcard && !policy->observe)
		__sync_fetch_and_or(&flow->marks, FLOW_TAINTED);
	return verdict;
}

static __always_inline int gate_v4(struct bpf_sock_addr *call, bool sending)
{
	struct pk_peer peer = {};

	peer_set_v4(&peer, call->user_ip4);
	return gate_address(call, &peer, sending);
}

static __always_inline int gate_v6(struct bpf_sock_addr *call, bool sending)
{
	struct pk_peer peer = {
		.addr = {call->user_ip6[0], call->user_ip6[1], call->user_ip6[2],
			 call->user_ip6[3]},
	};

	return gate_address(call, &peer, sending);
}

SEC("cgroup/connect4")
int gate_connect4(struct bpf_sock_addr *call)
{
	return gate_v4(call, false);
}

SEC("cgroup/connect6")
int gate_connect6(struct bpf_sock_addr *call)
{
	return gate_v6(call, false);
}

SEC("cgroup/sendmsg4")
int gate_sendmsg4(struct bpf_sock_addr *call)
{
	return gate_v4(call, true);
}

SEC("cgroup/sendmsg6")
int gate_sendmsg6(struct bpf_sock_addr *call)
{
	return gate_v6(call, true);
}

/* The caller is picket, with a copy of the descriptor: an idle connection sends nothing to judge.
 */
static __always_inline bool answer_revoked(struct bpf_sockopt *call)
{
	struct bpf_sock *sk = call->sk;
	struct connection *connection = bpf_sk_storage_get(&connections, sk, NULL, 0);
	struct flow *flow = bpf_sk_storage_get(&flows, sk, NULL, 0);
	struct pk_slot *slot = slot_at((__u32)find_socket_slot((struct sock *)address_of(sk)));

	return connection && flow && slot && is_revoked(slot, flow, connection);
}

/*
 * A denied query must seem to have been sent, so that the program waits for picket's NXDOMAIN and
 * then tries its next search domain. IP_RECVERR, which glibc sets, would turn the drop into an
 * error, on which glibc gives up the search. So on UDP sockets it is accepted and not applied.
 */
SEC("cgroup/setsockopt")
int gate_setsockopt(struct bpf_sockopt *call)
{
	struct pk_wire_policy *policy;
	struct pk_slot *slot;

	/* A program is shown one page at most, and must say so to leave a longer value whole. */
	if (call->optlen > PAGE_SIZE) {
		call->optlen = 0;
		return PERMIT;
	}
	if (keeps_connections() && call->level == PK_SOL_REVOKED && in_force() &&
	    answer_revoked(call))
		call->optlen = -1;
	if (!(call->level == IPPROTO_IP && call->optname == IP_RECVERR) &&
	    !(call->level == IPPROTO_IPV6 && call->optname == IPV6_RECVERR))
		return PERMIT;

	slot = current_slot();
	policy = slot ? policy_of(slot) : NULL;
	if (policy && !policy->observe && call->sk->protocol == IPPROTO_UDP && in_force())
		call->optlen = -1;
	return PERMIT;
}
