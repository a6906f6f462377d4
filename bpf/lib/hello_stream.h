/*
 * Feeds hello.h from the segments of a TCP connection, so that it reads what the server will. A
 * segment that was read may never arrive, and other bytes may be sent in its place. So each byte
 * that mattered is kept until the server has acknowledged it, and a later copy must be equal.
 *
 * Its only helpers are bpf_loop() and bpf_skb_load_bytes(), so it too compiles for the host.
 */
#pragma once

#include "bpf/lib/hello.h"

#define HELLO_KEPT_MAX 1536
#define HELLO_LONG_GAP 255

/* A HelloRetryRequest is a ServerHello with a fixed random, of which this is the start. */
#define TLS_SERVER_HELLO 2
#define TLS_REPLY_TYPE_AT 5
#define TLS_RETRY_AT 11
#define TLS_RETRY_MARK 0xcf21ad74e59a6111ULL
#define TLS_RETRY_END (TLS_RETRY_AT + sizeof(__u64))

struct hello_segment {
	__u32 seq; /* of its first byte, so one more than a SYN's */
	__u32 ack_seq;
	__u32 offset; /* of that byte in the packet */
	__u32 len;
	__u8 syn;
	__u8 ack;
	__u8 urgent;
	__u8 can_change; /* the sender can still write to its bytes */
};

/* With HELLO_LONG_GAP, it is no byte, and stands for `byte` gaps of that length. */
struct hello_kept {
	__u8 gap; /* bytes since the last that was kept */
	__u8 byte;
};

/* All 0 before the SYN. Positions count from the client's first byte. */
struct hello_stream {
	__u32 first_seq;
	__u32 read_to;
	__u32 hello_end; /* of the first; until that is whole, as far as it has been read */
	__u32 kept_from;
	__u32 kept_to;
	__u32 kept_count;
	__u8 has_begun;

	/* Only the server's segments change these. */
	__u8 is_accepted;
	__u8 is_answered; /* it has replied to a hello, and asked for no other */
	__u8 reply_at;
	__u32 reply_seq;
	__u32 acked;

	struct hello_parser parser;
	struct hello_kept kept[HELLO_KEPT_MAX];
};

/* Whether nothing that the client sends can change the name any more. */
static __always_inline bool hello_is_settled(const struct hello_stream *stream)
{
	return stream->parser.step != HELLO_UNREADABLE &&
	       (stream->is_answered ||
		(stream->parser.step == HELLO_DONE && stream->acked >= stream->read_to));
}

struct hello_walk {
	struct __sk_buff *skb;
	struct hello_stream *stream;
	const struct hello_segment *segment;
	__u32 at;
};

/* -1 if the segment has none at this position. */
static __always_inline int hello_byte_at(const struct hello_walk *walk, __u32 at)
{
	__u32 index = walk->stream->first_seq + at - walk->segment->seq;
	__u8 byte = 0;

	if (index >= walk->segment->len ||
	    bpf_skb_load_bytes(walk->skb, walk->segment->offset + index, &byte, 1) < 0)
		return -1;
	return byte;
}

static long hello_compare_step(__u32 i, struct hello_walk *walk)
{
	struct hello_kept *kept = &walk->stream->kept[AT_MOST(i, HELLO_KEPT_MAX - 1)];
	int byte;

	if (kept->gap == HELLO_LONG_GAP) {
		walk->at += kept->byte * HELLO_LONG_GAP;
		return 0;
	}
	walk->at += kept->gap + 1U;
	byte = hello_byte_at(walk, walk->at - 1);
	if (byte < 0 || byte == kept->byte)
		return 0;
	walk->stream->parser.step = HELLO_UNREADABLE;
	return 1;
}

/* Returns whether there was room. No gap is longer than a record and its header. */
__global int hello_keep(struct hello_stream *stream, __u32 byte)
{
	__u32 gap;

	if (!stream || stream->kept_count + 2 > HELLO_KEPT_MAX)
		return false;
	gap = stream->read_to - stream->kept_to;
	if (gap >= HELLO_LONG_GAP)
		stream->kept[AT_MOST(stream->kept_count++, HELLO_KEPT_MAX - 1)] =
			(struct hello_kept){HELLO_LONG_GAP, (__u8)(gap / HELLO_LONG_GAP)};
	stream->kept[AT_MOST(stream->kept_count++, HELLO_KEPT_MAX - 1)] =
		(struct hello_kept){(__u8)(gap % HELLO_LONG_GAP), (__u8)byte};
	stream->kept_to = stream->read_to + 1;
	return true;
}

/* To change a long HTTP head would gain no more than to send a second request. */
static __always_inline void hello_take_kept(struct hello_stream *stream, int byte)
{
	if (byte < 0 || (hello_take(&stream->parser, (__u32)byte) &&
			 !hello_keep(stream, (__u32)byte) && stream->parser.is_tls))
		stream->parser.step = HELLO_UNREADABLE;
}

static long hello_read_step(__u32 i, struct hello_walk *walk)
{
	struct hello_stream *stream = walk->stream;
	bool is_first = !stream->parser.hellos;
	__u32 len;

	if (stream->parser.found || hello_has_ended(&stream->parser) || stream->read_to >= walk->at)
		return 1;
	len = (__u32)hello_skip(&stream->parser, walk->at - stream->read_to);
	if (!len)
		hello_take_kept(stream, hello_byte_at(walk, stream->read_to));
	stream->read_to += len ?: 1;
	if (is_first)
		stream->hello_end = stream->read_to;
	return 0;
}

/*
 * Returns whether a segment of the client's is one to read. Any other must be dropped, and TCP will
 * send again what was honest in it.
 */
__global int hello_admit(struct __sk_buff *skb, struct hello_stream *stream,
			 struct hello_segment *segment)
{
	struct hello_walk walk = {skb, stream, segment, 0};
	__u32 at;

	if (!stream || !segment)
		return false;
	if (segment->syn && !stream->has_begun) {
		stream->first_seq = segment->seq;
		stream->has_begun = true;
	}
	at = segment->seq - stream->first_seq;
	if (!stream->has_begun || (segment->syn && at))
		return false;
	/* The server's kernel would take a byte out of the stream. */
	if (segment->urgent)
		stream->parser.step = HELLO_UNREADABLE;
	if (!segment->len)
		return true;
	if ((__s32)at < 0 || (!segment->syn && !stream->is_accepted) ||
	    (at > stream->read_to && !hello_has_ended(&stream->parser)))
		return false;

	if (segment->can_change && (at < stream->read_to || !hello_has_ended(&stream->parser)))
		stream->parser.step = HELLO_UNREADABLE;
	if (stream->acked >= stream->read_to) {
		stream->kept_from = stream->kept_to = stream->read_to;
		stream->kept_count = 0;
	}
	walk.at = stream->kept_from;
	if (at < stream->read_to)
		bpf_loop(stream->kept_count, hello_compare_step, &walk, 0);
	return true;
}

/* Reads on in an admitted segment. Returns an enum pk_hello: with any but 0, call it again. */
__global int hello_read(struct __sk_buff *skb, struct hello_stream *stream,
			struct hello_segment *segment)
{
	struct hello_walk walk = {skb, stream, segment, 0};

	if (!stream || !segment)
		return PK_HELLO_UNREADABLE;
	stream->parser.found = PK_HELLO_NONE;
	walk.at = segment->seq - stream->first_seq + segment->len;
	bpf_loop(segment->len, hello_read_step, &walk, 0);
	return stream->parser.step == HELLO_UNREADABLE ? PK_HELLO_UNREADABLE : stream->parser.found;
}

static __always_inline bool hello_may_be_retry(__u32 at, __u8 byte)
{
	if (at >= TLS_RETRY_AT)
		return byte == (__u8)(TLS_RETRY_MARK >> (TLS_RETRY_END - 1 - at) * 8);
	return at == TLS_REPLY_TYPE_AT ? byte == TLS_SERVER_HELLO : at || byte == TLS_HANDSHAKE;
}

static long hello_reply_step(__u32 i, struct hello_walk *walk)
{
	struct hello_stream *stream = walk->stream;
	__u8 byte = 0;

	if (stream->reply_at >= TLS_RETRY_END || walk->at + i >= walk->segment->len ||
	    bpf_skb_load_bytes(walk->skb, walk->segment->offset + walk->at + i, &byte, 1) < 0)
		return 1;
	if (hello_may_be_retry(stream->reply_at++, byte))
		return 0;
	stream->is_answered = true;
	return 1;
}

/* Takes a segment of the server's. */
__global int hello_hear(struct __sk_buff *skb, struct hello_stream *stream,
			struct hello_segment *segment)
{
	struct hello_walk walk = {skb, stream, segment, 0};
	__u32 acked;

	if (!stream || !segment || !stream->has_begun || !segment->ack)
		return 0;
	acked = segment->ack_seq - stream->first_seq;
	if (segment->syn && !stream->is_accepted && acked <= stream->read_to) {
		stream->reply_seq = segment->seq;
		stream->is_accepted = true;
	}
	if (!stream->is_accepted || (__s32)acked < 0)
		return 0;
	if (acked > stream->acked)
		stream->acked = acked;

	walk.at = stream->reply_seq - segment->seq;
	if (walk.at >= segment->len)
		return 0;
	stream->reply_seq = segment->seq + segment->len;
	/* What it says before it has a whole hello is no answer to one. */
	if (stream->parser.hellos && acked >= stream->hello_end)
		bpf_loop(TLS_RETRY_END, hello_reply_step, &walk, 0);
	return 0;
}
