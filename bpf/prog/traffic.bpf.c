/*
 * The gate's second half sees every packet of every socket made in a sandbox. It stops what no
 * connect() announced, hands DNS to dns.h, and counts the bytes.
 */
#include "bpf/lib/dns_stream.h"
#include "bpf/lib/send.h"
#include "bpf/lib/server_name.h"
#include "bpf/lib/volume.h"
#include "bpf/lib/watch.h"

/*
 * The priority given to what a sandbox sends to this host, where priority means nothing. Whatever
 * source address such a packet claims, it shows at the other end that no resolver sent it.
 */
#define PRIORITY_FROM_SANDBOX 0x7069636b

/* A socket has one only until its server name is settled. */
PK_MAP(hellos, SK_STORAGE, int, struct hello, 0, BPF_F_NO_PREALLOC);

static __always_inline struct connection *connection_of(struct __sk_buff *skb, __u64 flags)
{
	struct bpf_sock *sk = full_socket(skb);

	return sk ? bpf_sk_storage_get(&connections, sk, NULL, flags) : NULL;
}

/* Whether the packet is one of a revoked connection. Those are dropped, and count for nothing. */
__global int is_cut_off(struct __sk_buff *skb, struct pk_slot *slot, struct packet *packet,
			struct flow *flow)
{
	struct connection *connection = connection_of(skb, 0);
	struct bpf_sock *sk = full_socket(skb);

	if (!slot || !packet || !flow || !sk || !connection || !is_revoked(slot, flow, connection))
		return false;
	/* A datagram socket that is no longer connected is free to go elsewhere. */
	return connection->stream || sk->state == BPF_TCP_ESTABLISHED;
}

/* Judges a packet by its own header. */
__global int judge_packet(struct __sk_buff *skb, struct pk_slot *slot, struct packet *packet,
			  __u32 tools)
{
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	__u32 flags;

	if (!policy || !packet)
		return PK_F_DENIED;
	flags = judge_peer(slot, &packet->dest, tools);
	if (!pk_may_be_own(flags, policy->loopback) ||
	    (!(flags & PK_F_LOOPBACK) && skb->ifindex != LOOPBACK_IFINDEX))
		return (int)flags;

	/* An echo request, from a ping socket, reaches no service. */
	if ((is_icmp(packet) || packet->dest.port) &&
	    is_own(skb, address_of(skb->sk), slot, &packet->source, &packet->dest,
		   packet->protocol == IPPROTO_TCP))
		return (int)pk_flags_if_own(flags);
	return (int)flags;
}

/* Whether something listens on the port that this packet comes from. */
__global int is_from_server(struct __sk_buff *skb, struct packet *packet)
{
	struct pk_peer anywhere = {};
	struct bpf_sock *listener =
		packet ? find_socket(skb, &anywhere, &packet->source, true) : NULL;

	if (!listener)
		return false;
	bpf_sk_release(listener);
	return true;
}

/* Keeps what a later policy needs to judge a stream, unless connect() has. */
static __always_inline bool remember_stream(struct __sk_buff *skb, struct pk_slot *slot,
					    struct pk_wire_policy *policy, struct packet *packet,
					    struct flow *flow, bool own)
{
	struct connection *connection = connection_of(skb, BPF_SK_STORAGE_GET_F_CREATE);

	if (connection && !same_peer(&connection->peer, &packet->dest)) {
		connection->stream = true;
		connection->inside = own;
		connection->peer = packet->dest;
		connection_begin(slot, policy, flow, connection);
	}
	return connection;
}

/*
 * For a connection that no connect() vouched for: it is older than the watch, or a subflow, or
 * bound for loopback, where NAT or another listener may since have come between.
 */
__global int vet_stream(struct __sk_buff *skb, struct pk_slot *slot, struct packet *packet,
			struct flow *flow)
{
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	__u32 flags;

	if (!policy || !packet || !flow)
		return false;
	if (!packet->syn && !flow->marks && is_from_server(skb, packet)) {
		flow->marks = FLOW_SERVER;
		return true;
	}

	flags = (__u32)judge_packet(skb, slot, packet, flow->tools);
	if (flags & PK_F_DENIED || !flow->marks) {
		flow->dest = packet->dest;
		if (!attempt(slot, &flow->dest, flags, IPPROTO_TCP, flow->pid)) {
			flow->marks = FLOW_REFUSED;
			return false;
		}
	}
	if (keeps_connections() &&
	    !remember_stream(skb, slot, policy, packet, flow, flags & PK_F_OWN))
		return false;
	flow->marks = (flow->marks & FLOW_HELLO) | (flags & PK_F_OWN	    ? FLOW_OWN
						    : flags & PK_F_RESOLVER ? FLOW_RESOLVER
									    : FLOW_VETTED);
	return true;
}

static __always_inline void count_sent(struct __sk_buff *skb, struct pk_slot *slot,
				       struct pk_peer *peer, struct flow *flow, __u32 len,
				       __u32 pid)
{
	if (has_budgets(slot))
		count_connection_bytes(slot, peer, PK_RES_EGRESS, len, USER(pid, flow->tools), flow,
				       connection_of(skb, 0));
	else
		add_to_volumes(slot, peer, PK_RES_EGRESS, len, USER(pid, flow->tools));
}

/* A server's clients are counted by address alone, since each has a port of its own. */
static __always_inline void count_stream(struct __sk_buff *skb, struct pk_slot *slot,
					 struct packet *packet, struct flow *flow, __u32 resource)
{
	struct pk_peer *remote = resource == PK_RES_EGRESS ? &packet->dest : &packet->source;

	if (flow->marks & FLOW_OWN || !payload_len(skb, packet))
		return;
	remote->port = 0;
	if (!(flow->marks & FLOW_SERVER))
		*remote = flow->dest;
	if (resource == PK_RES_EGRESS)
		count_sent(skb, slot, remote, flow, payload_len(skb, packet), flow->pid);
	else
		count_bytes(slot, remote, resource, payload_len(skb, packet),
			    USER(flow->pid, flow->tools));
}

/* A loopback port on which nobody listens passed for the sandbox's own, but may lead elsewhere. */
static __always_inline void mind_nat(struct __sk_buff *skb, const struct packet *packet)
{
	struct connection *connection = connection_of(skb, 0);

	if (connection && !same_peer(&connection->peer, &packet->dest))
		connection->inside = false;
}

static __always_inline struct hello *hello_of(struct __sk_buff *skb, __u64 flags)
{
	struct bpf_sock *sk = full_socket(skb);

	return sk ? bpf_sk_storage_get(&hellos, sk, NULL, flags) : NULL;
}

static __always_inline void forget_hello(struct __sk_buff *skb)
{
	struct bpf_sock *sk = full_socket(skb);

	if (sk)
		bpf_sk_storage_delete(&hellos, sk);
}

/* For a SYN. A socket can connect again, and then has what was read of its last connection. */
__global int begin_hello(struct __sk_buff *skb, struct pk_slot *slot, struct flow *flow)
{
	struct sock *sk = (struct sock *)address_of(skb->sk);
	struct hello *hello;

	if (!flow || flow->marks != FLOW_VETTED ||
	    !needs_server_name(slot, &flow->dest, flow->tools))
		return PASS;
	forget_hello(skb);
	hello = hello_of(skb, BPF_SK_STORAGE_GET_F_CREATE);
	if (!hello)
		return DROP;
	hello->netns = BPF_CORE_READ(sk, __sk_common.skc_net.net, ns.inum);
	__sync_fetch_and_or(&flow->marks, FLOW_HELLO);
	return PASS;
}

static __always_inline int read_hello(struct __sk_buff *skb, struct pk_slot *slot,
				      struct packet *packet, struct flow *flow)
{
	struct hello *hello = hello_of(skb, 0);
	int verdict;

	if (hello && hello_is_settled(&hello->stream)) {
		__sync_fetch_and_and(&flow->marks, ~(__u32)FLOW_HELLO);
		forget_hello(skb);
		return PASS;
	}
	verdict = server_name_out(skb, slot, packet, flow, hello);
	if (keeps_connections())
		name_connection(flow, hello, connection_of(skb, 0));
	return verdict;
}

/* This may run in an interrupt, where the current task has nothing to do with it. */
static __always_inline int stream_out(struct __sk_buff *skb, struct pk_slot *slot,
				      struct packet *packet, struct flow *flow)
{
	struct pk_wire_policy *policy = policy_of(slot);

	if (!policy || flow->marks & FLOW_REFUSED)
		return DROP;
	if (keeps_connections() && packet->syn)
		mind_nat(skb, packet);
	/* Whoever may change the routes can send an address of its own elsewhere. */
	if (!flow->marks || flow->marks & FLOW_TAINTED ||
	    (flow->marks == FLOW_OWN && (packet->syn || skb->ifindex != LOOPBACK_IFINDEX)))
		if (!vet_stream(skb, slot, packet, flow))
			return DROP;
	if (flow->marks & FLOW_RESOLVER)
		note_backend(skb, flow, packet);
	if (flow->marks & FLOW_RESOLVER && dns_segment_out(skb, slot, packet, flow) != PASS &&
	    !policy->observe)
		return DROP;
	if (settings.server_names &&
	    ((packet->syn && begin_hello(skb, slot, flow) != PASS) ||
	     (flow->marks & FLOW_HELLO && read_hello(skb, slot, packet, flow) != PASS)) &&
	    !policy->observe)
		return DROP;
	count_stream(skb, slot, packet, flow, PK_RES_EGRESS);
	return PASS;
}

static __always_inline bool denies_by_rule(const struct pk_slot *slot)
{
	struct pk_wire_policy *policy = policy_of(slot);

	return policy && policy->tripwires.denying;
}

/* A connected socket can be given another address for one datagram, and then go back. */
__global int correct_peer(struct __sk_buff *skb, struct pk_slot *slot, struct packet *packet,
			  struct flow *flow, struct pk_peer *peer)
{
	struct connection *connection = connection_of(skb, 0);

	if (!slot || !packet || !flow || !peer || same_peer(peer, &packet->dest))
		return 0;
	if ((connection && same_peer(&connection->peer, &packet->dest)) ||
	    !(judge_peer(slot, &packet->dest, flow->tools) & PK_F_DENIED))
		*peer = packet->dest;
	return 0;
}

__global int datagram_out(struct __sk_buff *skb, struct pk_slot *slot, struct packet *packet,
			  struct flow *flow, __u32 pid)
{
	struct pk_peer peer;
	__u32 marks, flags;
	int verdict;

	if (!slot || !packet || !flow)
		return DROP;
	marks = flow->marks & (FLOW_VETTED | FLOW_RESOLVER | FLOW_TAINTED);
	/* The other protocols do not run both the hooks that leave marks. */
	if (packet->protocol != IPPROTO_UDP)
		marks = FLOW_TAINTED;
	peer = flow->dest;
	flags = peer_is_loopback(&peer) ? PK_F_LOOPBACK : 0;

	if (marks == FLOW_RESOLVER) {
		flags |= PK_F_RESOLVER;
	} else if (marks != FLOW_VETTED || tools_of(slot, pid) != flow->tools) {
		__u32 as_sent = (__u32)judge_packet(skb, slot, packet, tools_of(slot, pid));

		/* If each address asked for was fine, NAT changed this one, and it may be a
		 * resolver's. */
		if (as_sent & PK_F_DENIED && marks == (FLOW_VETTED | FLOW_RESOLVER)) {
			flags |= PK_F_RESOLVER;
		} else {
			flags = as_sent;
			peer = packet->dest;
		}
	}

	/* As a server's clients are, by address alone. */
	if (flags & PK_F_DENIED && is_answer(bpf_get_socket_cookie(skb), &peer, flags)) {
		peer.port = 0;
		count_bytes(slot, &peer, PK_RES_EGRESS, payload_len(skb, packet),
			    USER(pid, flow->tools));
		return PASS;
	}
	if (settings.sequences && flow->marks & FLOW_MOVED && !(flags & PK_F_RESOLVER) &&
	    denies_by_rule(slot)) {
		peer = packet->dest;
		flags = (flags & ~(__u32)PK_F_LOOPBACK) |
			(peer_is_loopback(&peer) ? PK_F_LOOPBACK : 0);
		if (!attempt(slot, &peer, flags, packet->protocol, pid))
			return DROP;
	} else if (flags & PK_F_DENIED || !(flow->marks & FLOW_REPORTED) || flow->pid != pid) {
		flow->pid = pid;
		if (!attempt(slot, &peer, flags, packet->protocol, pid))
			return DROP;
		__sync_fetch_and_or(&flow->marks, FLOW_REPORTED);
	}
	if (flags & PK_F_RESOLVER) {
		note_backend(skb, flow, packet);
		verdict = dns_datagram_out(skb, slot, packet, &peer, pid);
		if (verdict != PASS)
			return verdict;
	}
	if (flags & PK_F_OWN)
		return PASS;
	if (follows_datagrams() && flow->marks & FLOW_MOVED)
		correct_peer(skb, slot, packet, flow, &peer);
	if (settings.server_names && refuses_quic(skb, slot, packet, &peer, tools_of(slot, pid)))
		return DROP;
	count_sent(skb, slot, &peer, flow, payload_len(skb, packet), pid);
	return PASS;
}

/*
 * Nothing in a raw packet can be believed but where it goes. So it needs the whole address
 * allowed, and not by a name alone, since it could carry a hello. It may not go to a resolver, and
 * a packet that may be sent on is never allowed.
 */
__global int other_out(struct __sk_buff *skb, struct pk_slot *slot, struct packet *packet,
		       __u32 pid)
{
	__u32 flags, tools;

	if (!slot || !packet)
		return DROP;
	tools = tools_of(slot, pid);
	packet->dest.port = PK_HTTPS_PORT;
	flags = settings.server_names && !is_icmp(packet) &&
				rests_on_name(slot, &packet->dest, tools)
			? PK_F_DENIED
			: 0;
	packet->dest.port = 0;
	flags |= judge_peer(slot, &packet->dest, tools);
	if (packet->rerouted || is_resolver(slot, &packet->dest))
		flags |= PK_F_DENIED;
	if (!attempt(slot, &packet->dest, flags, packet->protocol, pid))
		return DROP;
	count_bytes(slot, &packet->dest, PK_RES_EGRESS, payload_len(skb, packet), USER(pid, tools));
	return PASS;
}

static __always_inline int judge_egress(struct __sk_buff *skb, struct pk_slot *slot)
{
	struct bpf_sock *sk = full_socket(skb);
	struct packet packet = {};
	struct flow *flow;
	__u32 pid = 0;

	if (slot->contained || !sk || parse_packet(skb, &packet) < 0)
		return DROP;
	if (skb->ifindex == LOOPBACK_IFINDEX)
		skb->priority = PRIORITY_FROM_SANDBOX;
	flow = bpf_sk_storage_get(&flows, sk, NULL, BPF_SK_STORAGE_GET_F_CREATE);
	/* What a killed incarnation left queued does not go out in the next. */
	if (!flow || (flow->life && flow->life != slot->life))
		return DROP;
	flow->life = slot->life;
	if (keeps_connections() && sk->state != BPF_TCP_LISTEN &&
	    is_cut_off(skb, slot, &packet, flow))
		return packet.rst && !packet.rerouted ? PASS : DROP;

	if (sk->type != SOCK_STREAM) {
		kernel_ptr socket = address_of(sk);

		/* A network namespace's own neighbour discovery and multicast reports. */
		if (sk->type == SOCK_RAW && is_kernels((struct sock *)socket))
			return PASS;
		pid = (__u32)sender(slot, socket);
		if (sk->type == SOCK_DGRAM && !packet.rerouted)
			return datagram_out(skb, slot, &packet, flow, pid);
	}
	if (sk->type != SOCK_STREAM || packet.protocol != IPPROTO_TCP || packet.rerouted)
		return other_out(skb, slot, &packet, pid);
	if (sk->state == BPF_TCP_LISTEN)
		return PASS;
	return stream_out(skb, slot, &packet, flow);
}

/* Either the socket has outlived its sandbox, or it was never in one that had a slot. */
static __always_inline bool is_refused_without_slot(struct __sk_buff *skb)
{
	struct bpf_sock *sk = full_socket(skb);
	struct flow *flow = sk ? bpf_sk_storage_get(&flows, sk, NULL, 0) : NULL;
	__u64 life = flow ? flow->life : 0;

	if (life)
		return flow->marks & FLOW_REFUSED || bpf_map_lookup_elem(&killed_lives, &life);
	return is_blocked((kernel_ptr)PEEK((struct sock *)address_of(sk), sk_cgrp_data.cgroup));
}

SEC("cgroup_skb/egress")
int gate_egress(struct __sk_buff *skb)
{
	struct pk_slot *slot = slot_at((__u32)find_packet(skb));
	int verdict;

	if (!in_force())
		return PASS;
	if (!slot)
		return is_refused_without_slot(skb) ? DROP : PASS;
	verdict = judge_egress(skb, slot);
	if (settings.sequences && verdict == PASS && slot->armed == slot->life &&
	    !judge_send(skb, slot))
		verdict = DROP;
	check_limits(slot, 0);
	return slot->contained ? DROP : (int)WITHIN((__u32)verdict, 4);
}

static __always_inline int judge_ingress(struct __sk_buff *skb, struct pk_slot *slot)
{
	bool from_inside = skb->priority == PRIORITY_FROM_SANDBOX;
	struct bpf_sock *sk = full_socket(skb);
	struct packet packet = {};
	struct flow *flow;
	bool listening, trusted;

	if (slot->contained)
		return DROP;
	if (!sk || sk->type == SOCK_RAW || parse_packet(skb, &packet) < 0)
		return PASS;
	listening = packet.protocol == IPPROTO_TCP && sk->state == BPF_TCP_LISTEN;
	flow = bpf_sk_storage_get(&flows, sk, NULL, listening ? BPF_SK_STORAGE_GET_F_CREATE : 0);
	if (keeps_connections() && !listening && is_cut_off(skb, slot, &packet, flow))
		return packet.rst ? PASS : DROP;
	trusted = flow && flow->marks & (FLOW_RESOLVER | FLOW_TAINTED) && !from_inside &&
		  packet.source.port &&
		  (is_resolver(slot, &packet.source) || is_from_backend(skb, flow, &packet));

	if (packet.protocol != IPPROTO_TCP) {
		if (trusted && dns_datagram_in(skb, slot, &packet) != PASS)
			return DROP;
		if (from_inside)
			return PASS;
		/* What the socket asked for itself is no call, even if its policy has changed
		 * since. */
		if (packet.protocol == IPPROTO_UDP)
			note_caller(slot, bpf_get_socket_cookie(skb), &packet.source,
				    !flow || !(flow->marks & FLOW_VETTED) ||
					    !same_peer(&flow->dest, &packet.source));
		count_bytes(slot, &packet.source, PK_RES_INGRESS, payload_len(skb, &packet), 0);
		return PASS;
	}

	if (!flow)
		return PASS;
	/* A listener's last packet is the one that makes the next accepted socket. */
	if (listening || flow->marks & FLOW_SERVER)
		flow->marks = FLOW_SERVER | (from_inside ? FLOW_OWN : 0);
	if (listening)
		return PASS;
	if (trusted && dns_segment_in(skb, slot, &packet, flow) != PASS)
		return DROP;
	if (settings.server_names && flow->marks & FLOW_HELLO)
		server_name_in(skb, &packet, hello_of(skb, 0));
	count_stream(skb, slot, &packet, flow, PK_RES_INGRESS);
	return PASS;
}

SEC("cgroup_skb/ingress")
int gate_ingress(struct __sk_buff *skb)
{
	struct pk_slot *slot = slot_at((__u32)find_packet(skb));

	return !slot || !in_force() || judge_ingress(skb, slot) == PASS ? PASS : DROP;
}
