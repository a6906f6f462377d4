/* Makes a frame into its own refusal, so that the sender fails at once, with or without a daemon.
 */
#pragma once

#include <linux/pkt_cls.h>

#include "bpf/lib/dns_message.h"
#include "bpf/lib/frame.h"

#define DNS_RECURSION_DESIRED 0x0100
#define DNS_NO_SUCH_NAME 0x8483 /* a reply, with authority, recursion available, NXDOMAIN */

/* Exchanges two neighbouring fields of `size` bytes, which changes no checksum. */
#define EXCHANGE(skb, offset, size)                                                   \
	({                                                                            \
		__u8 pair_[2][size];                                                  \
		bpf_skb_load_bytes(skb, offset, pair_, sizeof(pair_)) ?:            \
			bpf_skb_store_bytes(skb, offset, pair_[1], size, 0) ?:      \
			bpf_skb_store_bytes(skb, (offset) + (size), pair_[0], size, 0); \
	})

/* Makes the frame's sender its receiver. */
__global int turn_round(struct __sk_buff *skb)
{
	long r = EXCHANGE(skb, 0, ETH_ALEN) ?: EXCHANGE(skb, transport_offset(skb), 2);

	if (frame_is_v4(skb))
		return (int)(r ?: EXCHANGE(skb, ETH_HLEN + offsetof(struct iphdr, saddr), 4));
	return (int)(r ?: EXCHANGE(skb, ETH_HLEN + offsetof(struct ipv6hdr, saddr), 16));
}

static __always_inline long cut_to_header(struct __sk_buff *skb)
{
	__u32 at = ETH_HLEN + offsetof(struct iphdr, tot_len);
	__be16 len = bpf_htons(TCP_HEADER_LEN), before = 0;
	long r = bpf_skb_change_tail(skb, transport_offset(skb) + TCP_HEADER_LEN, 0);

	if (frame_is_v4(skb)) {
		len = bpf_htons(sizeof(struct iphdr) + TCP_HEADER_LEN);
		r = r ?: bpf_skb_load_bytes(skb, at, &before, sizeof(before));
		r = r
			    ?: bpf_l3_csum_replace(skb, ETH_HLEN + offsetof(struct iphdr, check),
						   before, len, sizeof(len));
	} else {
		at = ETH_HLEN + offsetof(struct ipv6hdr, payload_len);
	}
	return r ?: bpf_skb_store_bytes(skb, at, &len, sizeof(len), 0);
}

/* The prefix of a mapped address adds 0xffff, which changes nothing: one sum serves both kinds. */
static __always_inline __u32 sum_of_pseudo_header(struct packet *packet)
{
	__s64 sum = bpf_csum_diff(NULL, 0, packet->source.addr, sizeof(packet->source.addr),
				  bpf_htonl(IPPROTO_TCP + TCP_HEADER_LEN));

	return (__u32)bpf_csum_diff(NULL, 0, packet->dest.addr, sizeof(packet->dest.addr),
				    (__u32)sum);
}

/*
 * Leaves the addresses and ports. The checksum is built up from 0 by the kernel's helper, which
 * knows whether a device is yet to finish it.
 */
__global int make_reset(struct __sk_buff *skb, struct packet *packet, __be32 seq, __be32 ack_seq)
{
	__u32 at = transport_offset(skb);
	union {
		struct transport_header header;
		__be32 words[TCP_HEADER_LEN / 4];
	} tcp = {.words = {}};
	long r;

	if (!packet || packet->transport != at)
		return -EINVAL;
	r = bpf_skb_load_bytes(skb, at, &tcp.header.ports, sizeof(tcp.header.ports));
	tcp.header.seq = seq;
	tcp.header.ack_seq = ack_seq;
	tcp.header.words = TCP_HEADER_LEN / 4 << 4;
	tcp.header.flags = TCP_FLAG_RST | (ack_seq ? TCP_FLAG_ACK : 0);
	r = r ?: cut_to_header(skb) ?: bpf_skb_store_bytes(skb, at, &tcp, sizeof(tcp), 0);
	at += TCP_CHECKSUM_AT;
	r = r ?: bpf_l4_csum_replace(skb, at, 0, sum_of_pseudo_header(packet), BPF_F_PSEUDO_HDR);
	return (int)(r
			     ?: bpf_l4_csum_replace(
					skb, at, 0,
					(__u32)bpf_csum_diff(NULL, 0, tcp.words, sizeof(tcp), 0),
					0));
}

static __always_inline int send_back(struct __sk_buff *skb)
{
	return turn_round(skb) < 0 ? TC_ACT_SHOT : (int)bpf_redirect(skb->ifindex, 0);
}

/* For a segment from the sandbox. This and the next two return the frame's verdict. */
__global int reset_sender(struct __sk_buff *skb, struct packet *packet)
{
	int r;

	if (!packet || packet->rst)
		return TC_ACT_SHOT;
	if (packet->ack)
		r = make_reset(skb, packet, packet->ack_seq, 0);
	else
		r = make_reset(skb, packet, 0, bpf_htonl(bpf_ntohl(packet->seq) + 1));
	return r < 0 ? TC_ACT_SHOT : send_back(skb);
}

/* The same, and the peer gets a reset too, as of the first byte that it was not given. */
__global int reset_both(struct __sk_buff *skb, struct packet *packet)
{
	if (!packet || make_reset(skb, packet, packet->ack_seq, 0) < 0 || turn_round(skb) < 0)
		return TC_ACT_SHOT;
	bpf_clone_redirect(skb, skb->ifindex, 0);
	return turn_round(skb) < 0 || make_reset(skb, packet, packet->seq, 0) < 0 ? TC_ACT_SHOT
										  : TC_ACT_UNSPEC;
}

/* For a well-formed query. */
__global int answer_no_such_name(struct __sk_buff *skb, struct packet *packet)
{
	__be16 before, flags;

	if (!packet || bpf_skb_load_bytes(skb, packet->payload + 2U, &before, sizeof(before)) < 0)
		return TC_ACT_SHOT;
	flags = (before & bpf_htons(DNS_RECURSION_DESIRED)) | bpf_htons(DNS_NO_SUCH_NAME);
	if (bpf_skb_store_bytes(skb, packet->payload + 2U, &flags, sizeof(flags), 0) < 0 ||
	    bpf_l4_csum_replace(skb, packet->transport + UDP_CHECKSUM_AT, before, flags,
				BPF_F_MARK_MANGLED_0 | sizeof(flags)) < 0)
		return TC_ACT_SHOT;
	return send_back(skb);
}
