/* An Ethernet frame from a kernel that may be hostile: what is read here must be what is routed. */
#pragma once

#include "bpf/lib/packet.h"

#define IP_MORE_FRAGMENTS 0x2000
#define IP_FRAGMENT_OFFSET 0x1fff
#define IP6_FRAGMENT_OFFSET 0xfff8
#define BIG_TCP_MIN 65536

#define TCP_CHECKSUM_AT 16
#define UDP_CHECKSUM_AT 6
#define CHECKSUM_PARTIAL 3

enum frame {
	FRAME_WHOLE,
	FRAME_FIRST_FRAGMENT,
	FRAME_LATER_FRAGMENT, /* it has no ports, and neither has the next */
	FRAME_UNREADABLE,
};

static __always_inline bool frame_is_v4(const struct __sk_buff *skb)
{
	return skb->protocol == bpf_htons(ETH_P_IP);
}

static __always_inline bool frame_is_ip(const struct __sk_buff *skb)
{
	return !skb->vlan_present && (frame_is_v4(skb) || skb->protocol == bpf_htons(ETH_P_IPV6));
}

/* For a packet with no options. */
static __always_inline __u32 transport_offset(const struct __sk_buff *skb)
{
	return ETH_HLEN + (frame_is_v4(skb) ? sizeof(struct iphdr) : sizeof(struct ipv6hdr));
}

/* The sender can still write to the pages of a frame, but not to its linear part. */
static __always_inline void pull_headers(struct __sk_buff *skb)
{
	__u32 len = min(transport_offset(skb) + TCP_HEADER_LEN, skb->len);

	if ((void *)(long)skb->data + WITHIN(len, 128) > (void *)(long)skb->data_end)
		bpf_skb_pull_data(skb, len);
}

static __always_inline long pull_payload(struct __sk_buff *skb, const struct packet *packet)
{
	return payload_len(skb, packet) ? bpf_skb_pull_data(skb, skb->len) : 0;
}

/* Cuts off what follows the IP packet, which the gate would read and the receiver would not. */
static __always_inline bool trim_padding(struct __sk_buff *skb, __u32 stated, __u32 uncounted)
{
	if (!stated)
		return skb->gso_size && skb->len > BIG_TCP_MIN;
	stated += ETH_HLEN + uncounted;
	return stated == skb->len ||
	       (stated < skb->len && !skb->gso_size && bpf_skb_change_tail(skb, stated, 0) == 0);
}

static __always_inline enum frame read_v4(struct __sk_buff *skb)
{
	struct {
		__be16 first, len, id, fragment;
	} ip;

	if (LOAD_HEADER(skb, ETH_HLEN, &ip) < 0 || !trim_padding(skb, bpf_ntohs(ip.len), 0))
		return FRAME_UNREADABLE;
	if (ip.fragment & bpf_htons(IP_FRAGMENT_OFFSET))
		return FRAME_LATER_FRAGMENT;
	return ip.fragment & bpf_htons(IP_MORE_FRAGMENTS) ? FRAME_FIRST_FRAGMENT : FRAME_WHOLE;
}

static __always_inline enum frame read_v6(struct __sk_buff *skb)
{
	struct {
		__be32 first;
		__be16 len;
		__u8 next, hops;
	} ip;
	__be16 fragment = 0;

	if (LOAD_HEADER(skb, ETH_HLEN, &ip) < 0 ||
	    !trim_padding(skb, bpf_ntohs(ip.len), sizeof(struct ipv6hdr)))
		return FRAME_UNREADABLE;
	if (ip.next != IPPROTO_FRAGMENT)
		return FRAME_WHOLE;
	bpf_skb_load_bytes(skb, transport_offset(skb) + 2, &fragment, sizeof(fragment));
	return fragment & bpf_htons(IP6_FRAGMENT_OFFSET) ? FRAME_LATER_FRAGMENT
							 : FRAME_FIRST_FRAGMENT;
}

/* Returns an enum frame. */
__global int parse_frame(struct __sk_buff *skb, struct packet *packet)
{
	enum frame frame;

	if (!packet || !frame_is_ip(skb))
		return FRAME_UNREADABLE;
	pull_headers(skb);
	frame = frame_is_v4(skb) ? read_v4(skb) : read_v6(skb);
	if (parse_headers(skb, packet, ETH_HLEN) < 0 || packet->payload > skb->len)
		return FRAME_UNREADABLE;
	packet->is_frame = true;
	/* It would be judged as the one kind of address, and routed as the other. */
	if (!frame_is_v4(skb) && (peer_is_v4(&packet->source) || peer_is_v4(&packet->dest)))
		return FRAME_UNREADABLE;
	if (packet->protocol == IPPROTO_TCP && frame == FRAME_WHOLE &&
	    packet->payload < transport_offset(skb) + TCP_HEADER_LEN)
		return FRAME_UNREADABLE;
	return (int)frame;
}

/*
 * A sender can leave a checksum for the host to fill in, and say where. That could rewrite a port,
 * or a name, after the gate has read it. A tunnel's lies within its payload.
 */
__global int misplaces_checksum(struct __sk_buff *skb, struct packet *packet)
{
	struct sk_buff *buffer = (struct sk_buff *)address_of(skb);
	bool stream;
	__u32 at;

	if (!packet || BPF_CORE_READ_BITFIELD_PROBED(buffer, ip_summed) != CHECKSUM_PARTIAL)
		return false;
	stream = packet->protocol == IPPROTO_TCP;
	at = (__u32)(PEEK(buffer, csum_start) + PEEK(buffer, csum_offset) -
		     PEEK(buffer, mac_header));
	if (stream)
		return at != packet->transport + TCP_CHECKSUM_AT;
	if (packet->protocol == IPPROTO_UDP && at == packet->transport + UDP_CHECKSUM_AT)
		return false;
	return at < packet->payload || packet->dest.port == PK_DNS_PORT;
}
