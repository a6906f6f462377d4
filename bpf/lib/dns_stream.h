/* DNS over TCP: finds the messages, each led by its length, in both directions of a stream. */
#pragma once

#include "bpf/lib/dns.h"

#define DNS_PIECES_MAX 256 /* lengths and messages in one segment */
#define DNS_CHUNK 1024

/* A socket's storage cannot be allocated if it passes 8 KiB. */
struct dns_stream {
	__u32 out_next; /* the sequence number up to which all has been judged */
	__u32 out_len;	/* a length that has gone without its message, or 0 */
	__u32 in_next;
	__u32 in_have; /* bytes of the current message, with its length */
	__u32 in_len;
	__u32 started;
	__u8 in[DNS_MESSAGE_MAX + DNS_CHUNK]; /* the last chunk only reassures the verifier */
};

PK_MAP(dns_streams, SK_STORAGE, int, struct dns_stream, 0, BPF_F_NO_PREALLOC);

struct segment {
	struct __sk_buff *skb;
	struct pk_slot *slot;
	struct packet *packet;
	struct flow *flow;
	struct dns_stream *stream;
	struct dns_work *work;
};

/* The offset in the packet of the byte with this sequence number. */
static __always_inline __u32 offset_of_seq(const struct packet *packet, __u32 seq)
{
	return packet->payload + seq - bpf_ntohl(packet->seq) - !!packet->syn;
}

static __always_inline __u32 bytes_from(const struct segment *segment, __u32 offset)
{
	return segment->skb->len > offset ? segment->skb->len - offset : 0;
}

/* A query must be whole within one segment, since no part of it can be let go unjudged. */
static long out_step(__u32 i, struct segment *segment)
{
	struct dns_stream *stream = segment->stream;
	__u32 offset = offset_of_seq(segment->packet, stream->out_next);
	__u32 left = bytes_from(segment, offset);
	__be16 len = 0;

	if (!left)
		return 1;
	if (!stream->out_len) {
		bpf_skb_load_bytes(segment->skb, offset, &len, sizeof(len));
		stream->out_len = bpf_ntohs(len);
		if (stream->out_len && stream->out_len <= DNS_QUERY_MAX) {
			stream->out_next += sizeof(len);
			return 0;
		}
		left = 0;
	}

	dns_load(segment->skb, segment->work, offset, left < stream->out_len ? 0 : stream->out_len);
	if (dns_query(segment->slot, segment->work, segment->packet, &segment->flow->dest) !=
	    PASS) {
		segment->flow->marks |= FLOW_REFUSED;
		return 1;
	}
	stream->out_next += stream->out_len;
	stream->out_len = 0;
	return !left;
}

static long in_step(__u32 i, struct segment *segment)
{
	struct dns_stream *stream = segment->stream;
	__u32 offset = offset_of_seq(segment->packet, stream->in_next);
	__u32 left = bytes_from(segment, offset);
	struct dns_work *work = segment->work;
	__u32 have = stream->in_have - 2;
	__u32 take = 1;
	__u8 byte = 0;
	__u64 size;

	if (!left)
		return 1;
	if (stream->in_have < 2) {
		bpf_skb_load_bytes(segment->skb, offset, &byte, 1);
		stream->in_len = (stream->in_have ? stream->in_len << 8 : 0) | byte;
	} else {
		take = min(min(left, DNS_CHUNK), stream->in_len - have);
		if (have < DNS_MESSAGE_MAX)
			load_bytes(segment->skb, offset, &stream->in[WITHIN(have, DNS_MESSAGE_MAX)],
				   take, DNS_CHUNK);
	}
	stream->in_next += take;
	stream->in_have += take;
	if (stream->in_have < 2 + stream->in_len)
		return 0;

	stream->in_have = 0;
	size = AT_MOST(stream->in_len, DNS_MESSAGE_MAX);
	bpf_probe_read_kernel(work->message.bytes, (__u32)size, stream->in);
	work->message.len = (__u32)size;
	work->cut = stream->in_len > DNS_MESSAGE_MAX;
	dns_reply(work);
	return 0;
}

static __always_inline struct dns_stream *stream_of(struct __sk_buff *skb, __u64 flags)
{
	struct bpf_sock *sk = full_socket(skb);

	return sk ? bpf_sk_storage_get(&dns_streams, sk, NULL, flags) : NULL;
}

/* Runs `step` over the bytes from *next on. A segment passes once they have all been taken. */
static __always_inline int take_segment(struct segment *segment, const struct pk_peer *inside,
					const __u32 *next, void *step)
{
	__u32 offset = offset_of_seq(segment->packet, *next);

	/* Bytes beyond a hole will be sent again. */
	if ((__s32)(offset - segment->packet->payload) < 0)
		return DROP;
	if (!bytes_from(segment, offset))
		return PASS;
	segment->work = dns_work_get(segment->skb, segment->slot, segment->packet, inside);
	if (!segment->work)
		return DROP;

	segment->work->pid = segment->flow->pid;
	segment->work->tools = segment->flow->tools;
	bpf_loop(DNS_PIECES_MAX, step, segment, 0);
	dns_work_put(segment->work);
	return bytes_from(segment, offset_of_seq(segment->packet, *next)) ? DROP : PASS;
}

__global int dns_stream_out(struct __sk_buff *skb, struct pk_slot *slot, struct packet *packet,
			    struct flow *flow, struct dns_stream *stream)
{
	struct segment segment = {skb, slot, packet, flow, stream, NULL};

	if (!slot || !packet || !flow || !stream)
		return DROP;
	if (packet->syn || !stream->started) {
		stream->out_next = bpf_ntohl(packet->seq) + !!packet->syn;
		stream->out_len = 0;
		stream->started = true;
	}
	if (!payload_len(skb, packet))
		return PASS;
	return take_segment(&segment, &packet->source, &stream->out_next, out_step);
}

__global int dns_stream_in(struct __sk_buff *skb, struct pk_slot *slot, struct packet *packet,
			   struct flow *flow, struct dns_stream *stream)
{
	struct segment segment = {skb, slot, packet, flow, stream, NULL};

	if (!slot || !packet || !flow || !stream)
		return PASS;
	if (packet->syn) {
		stream->in_next = bpf_ntohl(packet->seq) + 1;
		stream->in_have = 0;
	}
	if (!payload_len(skb, packet) || !stream->in_next)
		return PASS;
	return take_segment(&segment, &packet->dest, &stream->in_next, in_step);
}

static __always_inline int dns_segment_out(struct __sk_buff *skb, struct pk_slot *slot,
					   struct packet *packet, struct flow *flow)
{
	return dns_stream_out(skb, slot, packet, flow, stream_of(skb, BPF_SK_STORAGE_GET_F_CREATE));
}

static __always_inline int dns_segment_in(struct __sk_buff *skb, struct pk_slot *slot,
					  struct packet *packet, struct flow *flow)
{
	return dns_stream_in(skb, slot, packet, flow, stream_of(skb, 0));
}
