/*
 * The gate for a sandbox with a network stack of its own, on the host's end of its veth or tap. It
 * has no socket and no process to go by, and believes nothing but what the other side answers.
 *
 * A daemon puts its two programs in the place of the last one's, so these are always in force.
 */
#include "bpf/lib/on_link.h"
#include "bpf/lib/refusal.h"
#include "bpf/lib/stream_table.h"
#include "bpf/lib/volume.h"

PK_MAP(interfaces, HASH, struct pk_interface_key, struct pk_wire_interface, SIZED_AT_LOAD,
       BPF_F_NO_PREALLOC);

/* Whatever else is attached to the interface goes on to see what passes. */
#define NEXT TC_ACT_UNSPEC
#define STOP TC_ACT_SHOT

#define ICMP_ECHO_REPLY 0
#define ICMP_ECHO 8
#define ICMP6_ECHO 128
#define ICMP6_ECHO_REPLY 129

/* A SYN is sent again for two minutes, and a datagram socket may fall silent for as long. */
#define REMEMBERED_FOR (120 * SECOND)

static __always_inline bool observes(const struct pk_slot *slot)
{
	struct pk_wire_policy *policy = policy_of(slot);

	return policy && policy->observe;
}

/* For what is malformed, or is no attempt of the sandbox's to reach anything. */
static __always_inline int stop_unscored(const struct pk_slot *slot)
{
	return observes(slot) ? NEXT : STOP;
}

/*
 * Whether the sandbox has lately sent to this peer from the socket or in the attempt that `which`
 * stands for. With `sends`, it does so now.
 */
__global int has_sent(struct pk_slot *slot, struct pk_peer *peer, __u32 which, __u32 sends)
{
	struct repeat first = {.last = bpf_ktime_get_coarse_ns()}, *repeat;
	struct pk_peer_key key = {.pad = which | 1U << 31};
	bool has;

	if (!slot || !peer)
		return false;
	key.life = slot->life;
	key.peer = *peer;
	repeat = bpf_map_lookup_elem(&repeats, &key);
	has = repeat && (__s64)(first.last - repeat->last) < (__s64)REMEMBERED_FOR;
	if (sends && repeat)
		repeat->last = first.last;
	else if (sends)
		bpf_map_update_elem(&repeats, &key, &first, BPF_ANY);
	return has;
}

/* The host's loopback is not the sandbox's, and nothing of the sandbox's own lies out here. */
static __always_inline __u32 judge_dest(struct pk_slot *slot, struct packet *packet)
{
	__u32 flags = judge_peer(slot, &packet->dest, 0);

	if (flags & PK_F_LOOPBACK || is_unspecified(&packet->dest))
		flags = (flags & ~(__u32)PK_F_RESOLVER) | PK_F_DENIED;
	return flags;
}

/* One that was denied has no entry, and is known by its port and number if it is sent again. */
__global int admit_syn(struct pk_slot *slot, struct packet *packet, __u32 flags)
{
	if (!slot || !packet)
		return false;
	if (flags & PK_F_DENIED && !observes(slot) &&
	    has_sent(slot, &packet->dest, packet->source.port ^ packet->seq, true))
		return false;
	return attempt(slot, &packet->dest, flags, IPPROTO_TCP, 0);
}

/* Fills in a new entry, for a connection of the sandbox's. */
__global int open_outward(struct pk_slot *slot, struct packet *packet, struct stream *stream,
			  __u32 marks)
{
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;

	if (!policy || !packet || !stream)
		return 0;
	stream->id = (__u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32();
	stream->first_seq = packet->seq;
	stream->marks = packet->syn ? 0 : STREAM_OPEN;
	stream->flow.life = slot->life;
	stream->flow.dest = stream->connection.peer = packet->dest;
	stream->connection.stream = true;
	connection_begin(slot, policy, &stream->flow, &stream->connection);
	__sync_fetch_and_or(&stream->flow.marks, marks);
	return 0;
}

static __always_inline bool is_refused(struct pk_slot *slot, struct stream *stream)
{
	return stream->flow.marks & FLOW_REFUSED ||
	       (!(stream->flow.marks & FLOW_SERVER) &&
		is_revoked(slot, &stream->flow, &stream->connection));
}

/* The peer is told once, as each reset carries some bits that the sandbox chose. */
__global int refuse_segment(struct __sk_buff *skb, struct packet *packet, struct stream *stream)
{
	if (!packet || !stream)
		return STOP;
	__sync_fetch_and_or(&stream->flow.marks, FLOW_REFUSED);
	if (!packet->ack || !(stream->marks & STREAM_OPEN) ||
	    __sync_fetch_and_or(&stream->marks, STREAM_PEER_RESET) & STREAM_PEER_RESET)
		return reset_sender(skb, packet);
	return reset_both(skb, packet);
}

/*
 * The sandbox could send other bytes under the numbers of those that were judged. So a query goes
 * once, and a connection that has to send one again is reset.
 */
static __always_inline int read_queries(struct __sk_buff *skb, struct pk_slot *slot,
					struct packet *packet, struct stream *stream)
{
	struct dns_stream *dns = packet->syn ? add_blank(&frame_dns, &stream->id)
					     : bpf_map_lookup_elem(&frame_dns, &stream->id);

	if (!packet->syn && !payload_len(skb, packet))
		return PASS;
	if (dns && (packet->syn || dns->out_next == bpf_ntohl(packet->seq)))
		return dns_stream_out(skb, slot, packet, &stream->flow, dns);
	stream->flow.marks |= observes(slot) ? 0 : FLOW_REFUSED;
	return DROP;
}

static __always_inline int read_replies(struct __sk_buff *skb, struct pk_slot *slot,
					struct packet *packet, struct stream *stream)
{
	if (!is_resolver(slot, &packet->source))
		return PASS;
	return dns_stream_in(skb, slot, packet, &stream->flow,
			     bpf_map_lookup_elem(&frame_dns, &stream->id));
}

static __always_inline int read_hello(struct __sk_buff *skb, struct pk_slot *slot,
				      struct pk_wire_interface *interface, struct packet *packet,
				      struct stream *stream)
{
	struct hello *hello = find_hello(interface, key_of(packet));
	int verdict;

	if (hello && hello_is_settled(&hello->stream)) {
		__sync_fetch_and_and(&stream->flow.marks, ~(__u32)FLOW_HELLO);
		remove_hello(interface, key_of(packet));
		return PASS;
	}
	verdict = server_name_out(skb, slot, packet, &stream->flow, hello);
	name_connection(&stream->flow, hello, &stream->connection);
	return verdict;
}

static __always_inline bool is_read(const struct stream *stream)
{
	return stream->flow.marks & (FLOW_RESOLVER | FLOW_HELLO);
}

/*
 * Until the peer has answered the SYN, the gate cannot know at which number the bytes begin. One
 * with Fast Open is dropped, and the next comes without.
 */
static __always_inline int read_outward(struct __sk_buff *skb, struct pk_slot *slot,
					struct pk_wire_interface *interface, struct packet *packet,
					struct stream *stream)
{
	int verdict;

	if (payload_len(skb, packet) && (packet->syn || !(stream->marks & STREAM_OPEN)))
		return DROP;
	/* It has no SYN to answer, and this one would be taken for the start of its bytes. */
	if (packet->syn && packet->ack)
		return DROP;
	if (packet->syn && stream->marks & STREAM_OPEN)
		return PASS;
	if (pull_payload(skb, packet) < 0 || __sync_lock_test_and_set(&stream->busy, true))
		return DROP;
	verdict = stream->flow.marks & FLOW_RESOLVER
			  ? read_queries(skb, slot, packet, stream)
			  : read_hello(skb, slot, interface, packet, stream);
	__sync_lock_test_and_set(&stream->busy, false);
	return verdict;
}

static __always_inline void count_segment(struct __sk_buff *skb, struct pk_slot *slot,
					  struct packet *packet, struct stream *stream,
					  __u32 resource)
{
	if (payload_len(skb, packet))
		count_connection_bytes(slot, &stream->flow.dest, resource, payload_len(skb, packet),
				       0, &stream->flow, &stream->connection);
}

__global int marks_for(struct pk_slot *slot, struct packet *packet, __u32 flags)
{
	if (flags & PK_F_RESOLVER)
		return FLOW_RESOLVER;
	return packet && needs_server_name(slot, &packet->dest, 0) ? FLOW_VETTED | FLOW_HELLO
								   : FLOW_VETTED;
}

static __always_inline int segment_out(struct __sk_buff *skb, struct pk_slot *slot,
				       struct pk_wire_interface *interface, void *table,
				       struct packet *packet, struct stream *stream)
{
	const struct stream_key *key = key_of(packet);
	bool opens = packet->syn && !packet->ack;
	__u32 flags, marks;

	if (!stream ||
	    (opens && (packet->seq != stream->first_seq || stream->marks & STREAM_BEGUN ||
		       stream->flow.marks & FLOW_SERVER))) {
		flags = judge_dest(slot, packet);
		marks = (__u32)marks_for(slot, packet, flags);
		/* The rest of a connection that has ended, or that is older than the gate. */
		if (!opens && !payload_len(skb, packet))
			return flags & PK_F_DENIED ? stop_unscored(slot) : NEXT;
		if (!opens && (flags & PK_F_DENIED || marks != FLOW_VETTED))
			return observes(slot) ? NEXT : reset_sender(skb, packet);
		if (opens && !admit_syn(slot, packet, flags))
			return reset_sender(skb, packet);
		stream = add_stream(table, interface, key);
		if (!stream || (marks & FLOW_HELLO && !add_hello(interface, key))) {
			count_loss(slot);
			return observes(slot) ? NEXT : reset_sender(skb, packet);
		}
		open_outward(slot, packet, stream, marks);
	}

	if (is_refused(slot, stream))
		return refuse_segment(skb, packet, stream);
	if (is_read(stream) && read_outward(skb, slot, interface, packet, stream) != PASS &&
	    !observes(slot))
		return stream->flow.marks & FLOW_REFUSED ? refuse_segment(skb, packet, stream)
							 : STOP;
	follow_outward(stream, packet, payload_len(skb, packet));
	count_segment(skb, slot, packet, stream, PK_RES_EGRESS);
	if (ends_stream(stream, packet))
		remove_stream(table, interface, key, stream);
	return NEXT;
}

/* For all but TCP. Where a protocol has no ports, the whole address must be allowed. */
static __always_inline int datagram_out(struct __sk_buff *skb, struct pk_slot *slot,
					struct packet *packet)
{
	__u32 flags = judge_dest(slot, packet);
	__u8 type = is_icmp(packet) ? byte_at(skb, packet->payload) : ICMP_ECHO;
	int verdict;

	if (packet->protocol != IPPROTO_UDP && !is_icmp(packet) && is_resolver(slot, &packet->dest))
		flags |= PK_F_DENIED;
	if (flags & PK_F_DENIED &&
	    (packet->protocol == IPPROTO_UDP ||
	     (is_icmp(packet) &&
	      type == (frame_is_v4(skb) ? ICMP_ECHO_REPLY : ICMP6_ECHO_REPLY))) &&
	    is_answer(socket_at_port(slot, &packet->source), &packet->dest, flags)) {
		packet->dest.port = 0;
	} else if (flags & PK_F_DENIED &&
		   ((type != ICMP_ECHO && type != ICMP6_ECHO) || packet->protocol == IPPROTO_IGMP ||
		    is_dhcp_request(packet))) {
		/* These are sent unasked. A DHCP client that gets no answer goes on to broadcast.
		 */
		return stop_unscored(slot);
	} else if ((flags & PK_F_DENIED ||
		    !has_sent(slot, &packet->dest, packet->source.port, false)) &&
		   !attempt(slot, &packet->dest, flags, packet->protocol, 0)) {
		return STOP;
	} else {
		has_sent(slot, &packet->dest, packet->source.port, true);
	}

	if (flags & PK_F_RESOLVER) {
		verdict = pull_payload(skb, packet) < 0
				  ? DROP
				  : dns_datagram_out(skb, slot, packet, &packet->dest, 0);
		if (verdict != PASS)
			return verdict == DROP_QUIETLY ? answer_no_such_name(skb, packet) : STOP;
	} else if (!(flags & PK_F_DENIED) && refuses_quic(skb, slot, packet, &packet->dest, 0)) {
		return STOP;
	}
	count_bytes(slot, &packet->dest, PK_RES_EGRESS, payload_len(skb, packet), 0);
	return NEXT;
}

/* A packet of a socket in the sandbox's cgroup has been through that gate. */
static __always_inline bool has_passed_gate(struct __sk_buff *skb, const struct pk_slot *slot)
{
	struct bpf_sock *sk = full_socket(skb);

	return sk && (sk->family == AF_INET || sk->family == AF_INET6) &&
	       socket_is_in(slot, (struct sock *)address_of(sk));
}

__global int deny_packet(struct pk_slot *slot, struct packet *packet)
{
	if (!slot || !packet)
		return STOP;
	if (packet->protocol == IPPROTO_IGMP)
		return stop_unscored(slot);
	return attempt(slot, &packet->dest, judge_dest(slot, packet) | PK_F_DENIED,
		       packet->protocol, 0)
		       ? NEXT
		       : STOP;
}

static __always_inline int frame_out(struct __sk_buff *skb, struct pk_slot *slot,
				     struct pk_wire_interface *interface, void *table)
{
	struct packet packet = {};
	int frame = parse_frame(skb, &packet);
	struct stream *stream = NULL;
	bool is_vouched_for;

	if (frame >= FRAME_LATER_FRAGMENT)
		return is_own_arp(skb, slot, interface) ? NEXT : stop_unscored(slot);
	if (packet.protocol == IPPROTO_TCP)
		stream = find_stream(table, slot, key_of(&packet));
	/* What opened a connection has passed the tests of where it comes from. */
	is_vouched_for = stream && !(stream->flow.marks & FLOW_SERVER);
	if (!is_vouched_for && has_passed_gate(skb, slot)) {
		interface->has_sockets = true;
		return NEXT;
	}
	if (frame == FRAME_FIRST_FRAGMENT || misplaces_checksum(skb, &packet))
		return deny_packet(slot, &packet);
	if (!stream && is_link_upkeep(skb, slot, interface, &packet))
		return NEXT;
	if (packet.rerouted || (!is_vouched_for && !is_own_source(slot, interface, &packet.source)))
		return deny_packet(slot, &packet);
	if (packet.protocol == IPPROTO_TCP)
		return segment_out(skb, slot, interface, table, &packet, stream);
	return datagram_out(skb, slot, &packet);
}

__global int report_refusal(struct pk_slot *slot, struct stream *stream)
{
	struct pk_fact fact = {.kind = PK_EVENT_FAILURE, .count = 1};

	if (!stream)
		return 0;
	fact.net.peer = stream->flow.dest;
	fact.net.protocol = IPPROTO_TCP;
	fact.net.detail = ECONNREFUSED;
	return report(slot, &fact);
}

/* Whether the segment may go on. The answer to another SYN would leave the gate misreading. */
static __always_inline bool take_answer(struct pk_slot *slot, struct packet *packet,
					struct stream *stream)
{
	if (stream->flow.marks & FLOW_SERVER)
		return true;
	if (packet->rst && !(stream->marks & STREAM_OPEN))
		report_refusal(slot, stream);
	if (!packet->syn)
		return true;
	if (is_read(stream) && bpf_ntohl(packet->ack_seq) != bpf_ntohl(stream->first_seq) + 1)
		return observes(slot);
	return true;
}

/* The stack has no room for a whole key beside the packet, which begins with its source. */
struct inward {
	struct pk_peer inside;
	struct packet packet;
};

static __always_inline int segment_in(struct __sk_buff *skb, struct pk_slot *slot,
				      struct pk_wire_interface *interface, void *table,
				      struct inward *inward)
{
	const struct stream_key *key = (const struct stream_key *)inward;
	struct packet *packet = &inward->packet;
	struct stream *stream;
	int verdict = PASS;

	inward->inside = packet->dest;
	stream = find_stream(table, slot, key);
	if (packet->syn && !packet->ack &&
	    (!stream || stream->flow.marks & FLOW_REFUSED || stream->marks & STREAM_FIN_OUT)) {
		stream = add_stream(table, interface, key);
		if (!stream)
			return stop_unscored(slot);
		stream->flow.life = slot->life;
		/* A server's clients are counted by address alone. */
		stream->flow.dest = packet->source;
		stream->flow.dest.port = 0;
		__sync_fetch_and_or(&stream->flow.marks, FLOW_SERVER);
	}
	if (!stream) {
		/* Or one false reset would end the count of a download. */
		if (!interface->has_sockets)
			count_bytes(slot, &packet->source, PK_RES_INGRESS, payload_len(skb, packet),
				    0);
		return NEXT;
	}
	if (is_refused(slot, stream))
		return packet->rst || make_reset(skb, packet, packet->seq, packet->ack_seq) == 0
			       ? NEXT
			       : STOP;
	if (!take_answer(slot, packet, stream))
		return STOP;
	if (stream->flow.marks & FLOW_HELLO)
		server_name_in(skb, packet, find_hello(interface, key));
	if (stream->flow.marks & FLOW_RESOLVER) {
		if (__sync_lock_test_and_set(&stream->busy, true))
			return stop_unscored(slot);
		verdict = read_replies(skb, slot, packet, stream);
		__sync_lock_test_and_set(&stream->busy, false);
	}
	if (verdict != PASS)
		return STOP;
	count_segment(skb, slot, packet, stream, PK_RES_INGRESS);
	follow_inward(stream, packet);
	if (ends_stream(stream, packet))
		remove_stream(table, interface, key, stream);
	return NEXT;
}

static __always_inline int datagram_in(struct __sk_buff *skb, struct pk_slot *slot,
				       struct packet *packet)
{
	bool is_udp = packet->protocol == IPPROTO_UDP;
	__u8 type = is_icmp(packet) ? byte_at(skb, packet->payload) : ICMP_ECHO_REPLY;

	if (is_udp && packet->source.port && is_resolver(slot, &packet->source) &&
	    dns_datagram_in(skb, slot, packet) != PASS)
		return STOP;
	/* What the sandbox asked for itself is no call, even if its policy has changed since. */
	if (is_udp || type == (frame_is_v4(skb) ? ICMP_ECHO : ICMP6_ECHO))
		note_caller(slot, socket_at_port(slot, &packet->dest), &packet->source,
			    !has_sent(slot, &packet->source, packet->dest.port, false));
	count_bytes(slot, &packet->source, PK_RES_INGRESS, payload_len(skb, packet), 0);
	return NEXT;
}

/* What is meant for the whole link is no traffic of the sandbox's. */
static __always_inline int frame_in(struct __sk_buff *skb, struct pk_slot *slot,
				    struct pk_wire_interface *interface, void *table)
{
	struct inward inward = {};
	struct packet *packet = &inward.packet;
	int frame = parse_frame(skb, packet);

	if (frame == FRAME_UNREADABLE)
		return NEXT;
	if (frame == FRAME_LATER_FRAGMENT) {
		packet->source.port = 0;
		count_bytes(slot, &packet->source, PK_RES_INGRESS, skb->len - packet->transport, 0);
		return NEXT;
	}
	if (packet->protocol == IPPROTO_TCP)
		return segment_in(skb, slot, interface, table, &inward);
	if (take_dhcp_reply(skb, slot, interface, packet) || byte_at(skb, 0) & 1 ||
	    is_discovery(skb, packet))
		return NEXT;
	return datagram_in(skb, slot, packet);
}

/* An interface whose sandbox has gone stays shut until userspace takes the gate off. */
static __always_inline int gate_frame(struct __sk_buff *skb, bool outward)
{
	struct net_device *device = PEEK((struct sk_buff *)address_of(skb), dev);
	struct pk_interface_key key = {PEEK(PEEK(device, nd_net.net), ns.inum), skb->ifindex};
	struct pk_wire_interface *interface = bpf_map_lookup_elem(&interfaces, &key);
	void *table = bpf_map_lookup_elem(&stream_tables, &key);
	struct pk_slot *slot = interface ? slot_at(interface->slot) : NULL;
	int verdict;

	if (!table || !slot || slot->cgroup != interface->cgroup || slot->contained)
		return STOP;
	verdict = outward ? frame_out(skb, slot, interface, table)
			  : frame_in(skb, slot, interface, table);
	check_limits(slot, 0);
	return slot->contained ? STOP : verdict;
}

SEC("tc")
int from_sandbox(struct __sk_buff *skb)
{
	return gate_frame(skb, true);
}

SEC("tc")
int to_sandbox(struct __sk_buff *skb)
{
	return gate_frame(skb, false);
}
