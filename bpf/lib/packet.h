/* The headers of a packet, from the IP header on. */
#pragma once

#include <linux/if_ether.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include "bpf/lib/access.h"

#define UDP_HEADER_LEN 8
#define TCP_HEADER_LEN 20
#define TCP_FLAG_FIN 0x01
#define TCP_FLAG_SYN 0x02
#define TCP_FLAG_RST 0x04
#define TCP_FLAG_ACK 0x10

struct packet {
	struct pk_peer source;
	struct pk_peer dest;
	__be32 seq;
	__be32 ack_seq;
	__u16 payload; /* its offset, like the next */
	__u8 transport;
	__u8 protocol;
	__u8 syn;
	__u8 rst;
	__u8 rerouted; /* it has options or extension headers, which can send it on elsewhere */
	bool ack : 1;
	bool fin : 1;
	bool is_frame : 1; /* it is at an interface, and of no socket that we know */
};

struct port_pair {
	__be16 source, dest;
};

/* UDP's begins with the ports too. */
struct transport_header {
	struct port_pair ports;
	__be32 seq, ack_seq;
	__u8 words, flags;
};

/* `offset` is below 128. A header is nearly always where it can be read without a helper. */
#define LOAD_HEADER(skb, offset, header)                                                 \
	({                                                                               \
		typeof(header) from_ = (void *)(long)(skb)->data + WITHIN(offset, 128);  \
		long r_ = 0;                                                             \
		if ((void *)(from_ + 1) <= (void *)(long)(skb)->data_end)                \
			*(header) = *from_;                                              \
		else                                                                     \
			r_ = bpf_skb_load_bytes(skb, offset, header, sizeof(*(header))); \
		r_;                                                                      \
	})

static __always_inline int parse_ip(struct __sk_buff *skb, struct packet *packet, __u32 at)
{
	union {
		struct iphdr v4;
		struct ipv6hdr v6;
	} ip;

	if (LOAD_HEADER(skb, at, &ip.v4) < 0)
		return -EINVAL;
	if (skb->protocol == bpf_htons(ETH_P_IP)) {
		peer_set_v4(&packet->source, ip.v4.saddr);
		peer_set_v4(&packet->dest, ip.v4.daddr);
		packet->protocol = ip.v4.protocol;
		packet->transport = (__u8)(at + ip.v4.ihl * 4U);
		packet->rerouted = ip.v4.ihl * 4U != sizeof(ip.v4);
		return 0;
	}

	if (LOAD_HEADER(skb, at, &ip.v6) < 0)
		return -EINVAL;
	__builtin_memcpy(packet->source.addr, &ip.v6.saddr, sizeof(ip.v6.saddr));
	__builtin_memcpy(packet->dest.addr, &ip.v6.daddr, sizeof(ip.v6.daddr));
	packet->protocol = ip.v6.nexthdr;
	packet->transport = (__u8)(at + sizeof(ip.v6));
	/* BIG TCP puts a hop-by-hop header of 8 bytes on a packet too long for the length field. */
	if (packet->protocol == IPPROTO_HOPOPTS && !ip.v6.payload_len) {
		bpf_skb_load_bytes(skb, packet->transport, &packet->protocol, 1);
		packet->transport += 8;
	}
	packet->rerouted = packet->protocol == IPPROTO_HOPOPTS ||
			   packet->protocol == IPPROTO_ROUTING ||
			   packet->protocol == IPPROTO_DSTOPTS;
	return 0;
}

/* The IP header is at the offset `at`. Ports stay 0 for protocols other than TCP and UDP. */
__global int parse_headers(struct __sk_buff *skb, struct packet *packet, __u32 at)
{
	struct transport_header header = {};

	if (!packet)
		return -EINVAL;
	*packet = (struct packet){};
	if (parse_ip(skb, packet, at) < 0)
		return -EINVAL;

	packet->payload = packet->transport;
	if (packet->protocol == IPPROTO_TCP) {
		LOAD_HEADER(skb, packet->transport, &header);
		packet->payload += (header.words >> 4) * 4U;
	} else if (packet->protocol == IPPROTO_UDP) {
		LOAD_HEADER(skb, packet->transport, &header.ports);
		packet->payload += UDP_HEADER_LEN;
	}
	packet->source.port = bpf_ntohs(header.ports.source);
	packet->dest.port = bpf_ntohs(header.ports.dest);
	packet->seq = header.seq;
	packet->ack_seq = header.ack_seq;
	packet->syn = header.flags & TCP_FLAG_SYN;
	packet->rst = header.flags & TCP_FLAG_RST;
	packet->ack = header.flags & TCP_FLAG_ACK;
	packet->fin = header.flags & TCP_FLAG_FIN;
	return 0;
}

/* As the cgroup hooks see one. */
static __always_inline int parse_packet(struct __sk_buff *skb, struct packet *packet)
{
	return parse_headers(skb, packet, 0);
}

/* Stands for the cookie of a socket in another kernel, which is known only by its port. */
static __always_inline __u64 socket_at_port(const struct pk_slot *slot, const struct pk_peer *end)
{
	return 1ULL << 63 | slot->life << 16 | end->port;
}

static __always_inline bool is_icmp(const struct packet *packet)
{
	return packet->protocol == IPPROTO_ICMP || packet->protocol == IPPROTO_ICMPV6;
}

static __always_inline struct bpf_sock *full_socket(struct __sk_buff *skb)
{
	struct bpf_sock *sk = skb->sk;

	return sk ? bpf_sk_fullsock(sk) : NULL;
}

static __always_inline __u32 payload_len(const struct __sk_buff *skb, const struct packet *packet)
{
	return skb->len > packet->payload ? skb->len - packet->payload : 0;
}
