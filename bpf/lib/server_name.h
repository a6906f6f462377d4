/*
 * An allowed name opens its address to every site behind it. So where only a name did, the gate
 * judges the host that the client asks for. Nothing here needs a socket or a task: the caller keeps
 * a struct hello from the SYN until hello_is_settled(), and gives it the segments of both ends.
 */
#pragma once

#include "bpf/lib/connection.h"
#include "bpf/lib/dns.h"
#include "bpf/lib/hello_stream.h"

#define TCP_FLAGS_AT 13
#define TCP_FLAG_URG 0x20
#define SKBFL_ZEROCOPY_ENABLE 1
#define SKBFL_SHARED_FRAG 2

/* Two hellos, or a target and a Host, and then the rest. */
#define HELLO_FINDINGS_MAX 3

#define QUIC_LONG_HEADER 0x80
#define QUIC_V1 1
#define QUIC_V2 0x6b3343cf
#define QUIC_DRAFTS 0xff0000 /* these, with any last byte */
#define QUIC_META 0xfaceb0
#define QUIC_GOOGLE 0x5130 /* "Q0", with any two */
#define UDP_SEGMENTS_MAX 1024

/* All 0 at first. */
struct hello {
	__u32 netns; /* where userspace is to reset a refused connection; 0 if the caller does */
	__u8 has_new_name; /* `key` and `set` are for name_connection() */
	__u64 set;
	__u64 hash; /* of the name that was read, as a grant has it; or 0 */
	struct pk_text_key key;
	struct hello_stream stream;
};

static __always_inline bool is_observed(const struct pk_slot *slot)
{
	struct pk_wire_policy *policy = policy_of(slot);

	return policy && policy->observe;
}

/* Whether the policy reads names on that port, and the address is not open by itself. */
__global int rests_on_name(struct pk_slot *slot, struct pk_peer *peer, __u32 tools)
{
	__u32 number = slot ? policy_number(slot) : 0;
	struct pk_wire_policy *policy = policy_at(number);
	struct pk_access access = {};

	return policy && peer && pk_reads_names_on(policy->server_names, peer->port) &&
	       judge_access(&access, slot, as_written(policy, number), peer, tools) & PK_F_DENIED;
}

/* For a connection that goes ahead. Under `observe` it may be denied already, and counts once. */
static __always_inline bool needs_server_name(struct pk_slot *slot, struct pk_peer *peer,
					      __u32 tools)
{
	return slot && rests_on_name(slot, peer, tools) &&
	       !(is_observed(slot) && judge_peer(slot, peer, tools) & PK_F_DENIED);
}

/*
 * A name with an odd byte is in no list, or a wildcard would
 * cover "evil.test\0.good.test".
 */
__global int look_up_server_name(struct pk_slot *slot, struct hello *hello)
{
	struct dns_work *work;
	__u32 index;

	if (!slot || !hello)
		return 0;
	hello->set = hello->key.bits = 0;
	if (hello->stream.parser.is_odd)
		return 0;
	index = (__u32)dns_work_reserve();
	work = bpf_map_lookup_elem(&dns_work, &index);
	if (!work) {
		count_loss(slot);
		return 0;
	}
	work->slot = slot->index;
	work->message.name.len = hello->stream.parser.name_len;
	bpf_probe_read_kernel(work->message.name.text, PK_TEXT_MAX, hello->stream.parser.name);
	judge_name(index);
	hello->set = work->access.set;
	bpf_probe_read_kernel(&hello->key, sizeof(hello->key), &work->key);
	dns_work_put(work);
	return 0;
}

struct name_walk {
	struct hello *hello;
	const struct pk_text_key *whole;
	__u64 value;
};

static long hash_step(__u32 i, struct name_walk *walk)
{
	walk->value =
		(walk->value ^ (__u8)walk->hello->stream.parser.name[WITHIN(i, PK_TEXT_MAX)]) *
		FNV_PRIME;
	return 0;
}

/* Returns whether it has given no other name, which a server might go by instead. */
__global int hash_server_name(struct hello *hello)
{
	struct name_walk walk = {hello, NULL, FNV_BASIS};
	__u64 before;

	if (!hello)
		return false;
	bpf_loop(hello->stream.parser.name_len, hash_step, &walk, 0);
	before = hello->hash;
	hello->hash = walk.value;
	return !before || before == walk.value;
}

/* Both are backwards, so the short name is at the end of the whole one, after a dot. */
static long compare_step(__u32 i, struct name_walk *walk)
{
	__u32 len = walk->hello->stream.parser.name_len;
	__u32 end = walk->whole->bits / 8 - (__u32)sizeof(walk->whole->policy) - 2;
	char wanted = i < len ? walk->hello->stream.parser.name[WITHIN(i, PK_TEXT_MAX)] : '.';

	walk->value = i < end && walk->whole->text[AT_MOST(end - i, DNS_NAME_TEXT_MAX)] == wanted;
	return !walk->value;
}

/* Whether the name in this place of the address's grant begins with the one that was read. */
__global int shortens_place(struct pk_slot *slot, struct pk_peer *peer, struct hello *hello,
			    __u32 index)
{
	struct grant_place place = {.index = index};
	struct name_walk walk = {hello, NULL, false};

	if (!slot || !peer || !hello || !grant_of(slot, peer, &place.grant))
		return false;
	walk.whole = bpf_map_lookup_elem(&grant_names, &place);
	if (walk.whole)
		bpf_loop(hello->stream.parser.name_len + 1U, compare_step, &walk, 0);
	return (int)walk.value;
}

static __always_inline bool peer_is_private(const struct pk_peer *peer)
{
	__u32 v4 = bpf_ntohl(peer->addr[3]);

	if (!peer_is_v4(peer))
		return bpf_ntohl(peer->addr[0]) >> 25 == 0xfc >> 1;
	return v4 >> 24 == 10 || v4 >> 20 == 0xac1 || v4 >> 16 == 0xc0a8 || v4 >> 22 == 0x6440 >> 6;
}

/*
 * A client names a host as it was given it, before any search domain. Returns the places of the
 * grant whose names it is short for. With a dot, it could be another site at a public address.
 */
__global int places_shortened(struct pk_slot *slot, struct pk_peer *peer, struct hello *hello)
{
	int places = 0;

	if (!peer || !hello || hello->stream.parser.is_odd ||
	    (hello->stream.parser.has_dot && !peer_is_private(peer)))
		return 0;
	for (__u32 i = 0; i < PK_GRANT_SETS; i++)
		places |= (shortens_place(slot, peer, hello, i) & 1) << i;
	return places;
}

/* -ENOENT if no lookup opened the address; else whether one for this very name did. */
__global int is_granted_name(struct pk_slot *slot, struct pk_peer *peer, __u64 hash)
{
	struct pk_grant_key key;
	struct pk_grant *grant = slot && peer ? grant_of(slot, peer, &key) : NULL;

	for (__u32 i = 0; grant && i < PK_GRANT_SETS; i++)
		if (grant->names[i] == hash)
			return true;
	return grant ? false : -ENOENT;
}

/* The flags of the connection, given what was found. The policy may have changed since the SYN. */
__global int judge_hello(struct pk_slot *slot, struct flow *flow, struct hello *hello, __u32 found)
{
	__u32 number = slot ? policy_number(slot) : 0;
	struct pk_wire_policy *policy = policy_at(number);
	struct pk_access access = {};
	bool is_only_name = true;
	__u32 flags;

	if (!policy || !flow || !hello)
		return PK_F_DENIED;
	if (found == PK_HELLO_NAMED) {
		int granted;

		is_only_name = hash_server_name(hello);
		look_up_server_name(slot, hello);
		add_access(&access, number, hello->set, flow->dest.port);
		/* Any server can accept any name, whose budget and whose phases are not its own. */
		granted = is_granted_name(slot, &flow->dest, hello->hash);
		hello->has_new_name = granted > 0;
		if (!granted)
			add_granted_access(&access, slot, number, &flow->dest,
					   (__u32)places_shortened(slot, &flow->dest, hello));
		/* The hosts file may give the address a short name too. */
		else if (granted < 0 && policy->has_hosts && !hello->set &&
			 !hello->stream.parser.has_dot)
			found = PK_HELLO_NAMELESS;
	}
	if (!pk_reads_names_on(policy->server_names, flow->dest.port) ||
	    (found == PK_HELLO_NAMELESS && policy->server_names != PK_SERVER_NAMES_REQUIRE))
		return 0;
	flags = (__u32)judge_access(&access, slot, as_written(policy, number), &flow->dest,
				    flow->tools);
	if (flags & PK_F_DENIED || is_only_name)
		return (int)pk_flags_of_hello(flags, found);
	hello->stream.parser.step = HELLO_UNREADABLE;
	return PK_F_DENIED;
}

static __always_inline void describe_segment(struct __sk_buff *skb, const struct packet *packet,
					     struct hello_segment *segment)
{
	__u8 flags = 0;

	bpf_skb_load_bytes(skb, packet->transport + TCP_FLAGS_AT, &flags, sizeof(flags));
	*segment = (struct hello_segment){
		.seq = bpf_ntohl(packet->seq) + !!packet->syn,
		.ack_seq = bpf_ntohl(packet->ack_seq),
		.offset = packet->payload,
		.len = payload_len(skb, packet),
		.syn = packet->syn,
		.ack = packet->ack && !packet->rst,
		.urgent = flags & TCP_FLAG_URG,
	};
}

/*
 * Whether its pages came by splice() or MSG_ZEROCOPY. Relays splice honest hellos, and their pages
 * look no different, so only `require` minds.
 */
__global int has_borrowed_pages(struct __sk_buff *skb, struct pk_slot *slot)
{
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	struct sk_buff *buffer = (struct sk_buff *)address_of(skb);
	struct skb_shared_info *info;

	if (!policy || policy->server_names != PK_SERVER_NAMES_REQUIRE)
		return false;
	info = (struct skb_shared_info *)(PEEK(buffer, head) + PEEK(buffer, end));
	return PEEK(info, nr_frags) &&
	       PEEK(info, flags) & (SKBFL_ZEROCOPY_ENABLE | SKBFL_SHARED_FRAG);
}

/* Returns -EAGAIN for a segment that is only dropped, or else the flags of a denial, or 0. */
__global int judge_hello_segment(struct __sk_buff *skb, struct pk_slot *slot, struct packet *packet,
				 struct flow *flow, struct hello *hello)
{
	struct hello_segment segment;

	if (!packet || !hello)
		return -EAGAIN;
	describe_segment(skb, packet, &segment);
	segment.can_change = (__u8)has_borrowed_pages(skb, slot);
	if (!hello_admit(skb, &hello->stream, &segment))
		return -EAGAIN;
	for (__u32 i = 0; i < HELLO_FINDINGS_MAX; i++) {
		int found = hello_read(skb, &hello->stream, &segment);
		int flags = found ? judge_hello(slot, flow, hello, (__u32)found) : 0;

		if (flags || !found)
			return flags;
	}
	return 0;
}

/* The record is that of a denied query over TCP, which has all that a reset takes. */
__global int send_hello_record(struct pk_slot *slot, struct pk_fact *fact, struct packet *packet,
			       struct hello *hello, __u32 admission)
{
	struct pk_dns_record *record;

	if (!slot || !fact || !packet || !hello || admission == REFUSED)
		return 0;
	record = bpf_ringbuf_reserve(&ring, sizeof(*record), 0);
	if (!record) {
		count_loss(slot);
		return 0;
	}
	record->head.fact = *fact;
	describe(slot, &record->head);
	record->query = (struct pk_query){packet->source, packet->dest, packet->seq,
					  packet->ack_seq, .netns = hello->netns};
	bpf_probe_read_kernel(record->name, sizeof(record->name), hello->stream.parser.name);
	record->origin[0] = '\0';
	bpf_ringbuf_submit(record, wakeup_for((int)admission));
	return 0;
}

__global int deny_hello(struct pk_slot *slot, struct packet *packet, struct flow *flow,
			struct hello *hello, __u32 flags)
{
	struct pk_fact fact = {.kind = PK_EVENT_CONNECT, .flags = flags, .count = 1};
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;

	if (!policy || !flow || !hello)
		return 0;
	if (!policy->observe) {
		fact.flags |= PK_F_PREVENTED;
		__sync_fetch_and_or(&flow->marks, FLOW_REFUSED);
	}
	fact.pid = flow->pid;
	fact.net.peer = flow->dest;
	fact.net.protocol = IPPROTO_TCP;
	fact.net.hello = hello->stream.parser.step == HELLO_UNREADABLE ? PK_HELLO_UNREADABLE
								       : hello->stream.parser.found;
	if (settings.sequences)
		fact.net.detail = (__u32)lists_of_peer(slot, &flow->dest);
	/* Under `observe` it goes on, and counts once. */
	hello->stream.parser.step = HELLO_DONE;
	hello->stream.is_answered = true;
	__sync_fetch_and_add(&slot->denials, 1);
	send_hello_record(slot, &fact, packet, hello,
			  (__u32)admit(slot, &fact, sizeof(struct pk_dns_record)));
	return 0;
}

/* Forgets a SYN's data. TCP sends the SYN again without, and the bytes later, when a reset works.
 */
__global int put_off_hello(struct hello *hello)
{
	if (!hello)
		return 0;
	hello->has_new_name = false;
	hello->hash = 0;
	hello->stream.read_to = hello->stream.kept_to = hello->stream.kept_count = 0;
	__builtin_memset(&hello->stream.parser, 0, offsetof(struct hello_parser, name));
	return 0;
}

/*
 * For each of the client's segments, one at a time. `flow` gives the peer, the pid and the tools.
 * Returns PASS or DROP, which under `observe` is to be ignored. A denial sets FLOW_REFUSED.
 */
static __always_inline int server_name_out(struct __sk_buff *skb, struct pk_slot *slot,
					   struct packet *packet, struct flow *flow,
					   struct hello *hello)
{
	bool can_wait;
	int flags;

	if (!hello)
		return DROP;
	can_wait = packet->syn && !hello->stream.read_to && payload_len(skb, packet) &&
		   !is_observed(slot);
	flags = judge_hello_segment(skb, slot, packet, flow, hello);
	if (flags > 0 && can_wait)
		put_off_hello(hello);
	else if (flags > 0)
		deny_hello(slot, packet, flow, hello, (__u32)flags);
	return flags ? DROP : PASS;
}

/* For each of the server's. */
__global int server_name_in(struct __sk_buff *skb, struct packet *packet, struct hello *hello)
{
	struct hello_segment segment;

	if (!packet || !hello)
		return 0;
	describe_segment(skb, packet, &segment);
	return hello_hear(skb, &hello->stream, &segment);
}

/* Call after server_name_out(). Later policies, and budgets, then go by the name that was read. */
__global int name_connection(struct flow *flow, struct hello *hello, struct connection *connection)
{
	if (!flow || !hello || !connection || !hello->has_new_name)
		return 0;
	hello->has_new_name = false;
	for (__u32 i = 1; i < PK_GRANT_SETS; i++)
		connection->sets[i] = connection->names[i].bits = 0;
	connection->sets[0] = hello->set;
	bpf_probe_read_kernel(&connection->names[0], sizeof(hello->key), &hello->key);
	__sync_fetch_and_or(&flow->marks, FLOW_NAMED);
	return 0;
}

struct quic_walk {
	struct __sk_buff *skb;
	__u32 offset;
	__u32 found;
};

/* With UDP_SEGMENT, one packet here is many on the wire. */
static long quic_step(__u32 i, struct quic_walk *walk)
{
	__u8 head[5] = {};
	__u32 version;

	if (bpf_skb_load_bytes(walk->skb, walk->offset, head, sizeof(head)) < 0)
		return 1;
	version = (__u32)head[1] << 24 | (__u32)head[2] << 16 | (__u32)head[3] << 8 | head[4];
	walk->found = head[0] & QUIC_LONG_HEADER &&
		      (version == QUIC_V1 || version == QUIC_V2 || version >> 8 == QUIC_DRAFTS ||
		       version >> 8 == QUIC_META || version >> 16 == QUIC_GOOGLE);
	walk->offset += walk->skb->gso_size;
	return walk->found || !walk->skb->gso_size;
}

__global int begins_quic(struct __sk_buff *skb, __u32 payload)
{
	struct quic_walk walk = {skb, payload, false};

	bpf_loop(UDP_SEGMENTS_MAX, quic_step, &walk, 0);
	return (int)walk.found;
}

/*
 * For a datagram that is allowed. QUIC encrypts its hello, so it is dropped, with no event, and
 * clients fall back to TCP. On its own port any datagram is taken for it.
 */
static __always_inline bool refuses_quic(struct __sk_buff *skb, struct pk_slot *slot,
					 const struct packet *packet, struct pk_peer *peer,
					 __u32 tools)
{
	return packet->protocol == IPPROTO_UDP && rests_on_name(slot, peer, tools) &&
	       !is_observed(slot) &&
	       (peer->port == PK_HTTPS_PORT || begins_quic(skb, packet->payload));
}
