/* Which addresses are a sandbox's own, and what it must say on its link to get and keep them. */
#pragma once

#include "bpf/lib/frame.h"
#include "bpf/wire_interface.h"

#define ARP_SENDER_AT (ETH_HLEN + 14)

#define ICMP6_MLD_REPORT 131
#define ICMP6_MLD_DONE 132
#define ICMP6_ROUTER_SOLICITATION 133
#define ICMP6_NEIGHBOUR_SOLICITATION 135
#define ICMP6_NEIGHBOUR_ADVERTISEMENT 136
#define ICMP6_MLD2_REPORT 143
#define DISCOVERY_MAX 40 /* a target, a link-layer address and a nonce */
#define MLD_MAX 256
#define HOP_BY_HOP_LEN 8

#define DHCP_SERVER_PORT 67
#define DHCP_CLIENT_PORT 68
#define DHCP6_CLIENT_PORT 546
#define DHCP6_SERVER_PORT 547
#define DHCP_TRANSACTION_AT 4
#define DHCP_LEASE_AT 16

static __always_inline bool is_link_local(const struct pk_peer *peer)
{
	return bpf_ntohl(peer->addr[0]) >> 22 == 0xfe80 >> 6;
}

static __always_inline bool is_link_multicast(const struct pk_peer *peer)
{
	return bpf_ntohl(peer->addr[0]) >> 16 == 0xff02;
}

static __always_inline bool is_unspecified(const struct pk_peer *peer)
{
	return !(peer->addr[0] | peer->addr[1] | peer->addr[3]) &&
	       (!peer->addr[2] || peer_is_v4(peer));
}

__global int is_among_sources(struct pk_wire_interface *interface, struct pk_peer *peer)
{
	for (__u32 i = 0; interface && peer && i < PK_SOURCES_MAX && i < interface->source_count;
	     i++) {
		const struct pk_source *source = &interface->sources[i];
		__u32 differs = 0;

		for (__u32 word = 0; word < 4; word++)
			differs |= (peer->addr[word] ^ source->addr[word]) & source->mask[word];
		if (!differs)
			return true;
	}
	return false;
}

/* With another's address, the sandbox could have an allowed peer's replies carry data out. */
__global int is_own_source(struct pk_slot *slot, struct pk_wire_interface *interface,
			   struct pk_peer *source)
{
	struct pk_peer address;

	if (!interface || !source)
		return false;
	if (interface->own_v4 && peer_is_v4(source))
		return source->addr[3] == interface->own_v4;
	address = *source;
	address.port = 0;
	if (!is_link_local(source) && !is_among_sources(interface, source))
		return false;
	/* Or it could answer its own queries. */
	if (is_resolver(slot, &address))
		return false;
	return !interface->learns_v4 || !peer_is_v4(source) ||
	       !__sync_val_compare_and_swap(&interface->own_v4, 0, source->addr[3]);
}

__global int is_own_arp(struct __sk_buff *skb, struct pk_slot *slot,
			struct pk_wire_interface *interface)
{
	struct pk_peer sender = {};
	__be32 address;

	if (skb->vlan_present || skb->protocol != bpf_htons(ETH_P_ARP) ||
	    skb->len > ETH_ZLEN + ETH_FCS_LEN ||
	    bpf_skb_load_bytes(skb, ARP_SENDER_AT, &address, sizeof(address)) < 0)
		return false;
	peer_set_v4(&sender, address);
	return !address || is_own_source(slot, interface, &sender);
}

static __always_inline __u8 byte_at(struct __sk_buff *skb, __u32 offset)
{
	__u8 byte = 0;

	bpf_skb_load_bytes(skb, offset, &byte, sizeof(byte));
	return byte;
}

/* No router passes these on. */
static __always_inline bool stays_on_link(const struct packet *packet)
{
	return is_link_multicast(&packet->dest) || is_link_local(&packet->dest) ||
	       is_link_local(&packet->source) ||
	       (packet->source.addr[0] && packet->source.addr[0] == packet->dest.addr[0] &&
		packet->source.addr[1] == packet->dest.addr[1]);
}

static __always_inline bool is_discovery(struct __sk_buff *skb, const struct packet *packet)
{
	__u8 type = byte_at(skb, packet->payload);

	return packet->protocol == IPPROTO_ICMPV6 && payload_len(skb, packet) <= DISCOVERY_MAX &&
	       stays_on_link(packet) &&
	       (type == ICMP6_ROUTER_SOLICITATION || type == ICMP6_NEIGHBOUR_SOLICITATION ||
		type == ICMP6_NEIGHBOUR_ADVERTISEMENT);
}

/* A bridge that snoops passes solicitations on only to those who have sent one of these. */
static __always_inline bool is_listener_report(struct __sk_buff *skb, const struct packet *packet)
{
	__u8 type = byte_at(skb, packet->payload + HOP_BY_HOP_LEN);

	return packet->protocol == IPPROTO_HOPOPTS && is_link_multicast(&packet->dest) &&
	       payload_len(skb, packet) <= MLD_MAX &&
	       byte_at(skb, packet->payload) == IPPROTO_ICMPV6 &&
	       !byte_at(skb, packet->payload + 1) &&
	       (type == ICMP6_MLD_REPORT || type == ICMP6_MLD_DONE || type == ICMP6_MLD2_REPORT);
}

static __always_inline bool has_udp_ports(const struct packet *packet, __u16 source, __u16 dest)
{
	return packet->protocol == IPPROTO_UDP && !packet->rerouted &&
	       packet->source.port == source && packet->dest.port == dest;
}

static __always_inline bool is_dhcp_request(const struct packet *packet)
{
	return has_udp_ports(packet, DHCP_CLIENT_PORT, DHCP_SERVER_PORT);
}

static __always_inline bool take_dhcp_request(struct __sk_buff *skb,
					      struct pk_wire_interface *interface,
					      const struct packet *packet)
{
	return is_dhcp_request(packet) && packet->dest.addr[3] == INADDR_BROADCAST &&
	       bpf_skb_load_bytes(skb, packet->payload + DHCP_TRANSACTION_AT,
				  &interface->dhcp_transaction, sizeof(__be32)) == 0;
}

/* Whether the packet is DHCP or neighbour discovery, which need no entry in the policy. */
__global int is_link_upkeep(struct __sk_buff *skb, struct pk_slot *slot,
			    struct pk_wire_interface *interface, struct packet *packet)
{
	bool is_upkeep;

	if (!interface || !packet || packet->protocol == IPPROTO_TCP || skb->gso_size)
		return false;
	if (frame_is_v4(skb))
		is_upkeep = take_dhcp_request(skb, interface, packet);
	else
		is_upkeep = is_discovery(skb, packet) || is_listener_report(skb, packet) ||
			    (has_udp_ports(packet, DHCP6_CLIENT_PORT, DHCP6_SERVER_PORT) &&
			     is_link_multicast(&packet->dest));
	return is_upkeep &&
	       (is_unspecified(&packet->source) || is_own_source(slot, interface, &packet->source));
}

/* For a packet to the sandbox. Returns whether it is a DHCP server's. */
__global int take_dhcp_reply(struct __sk_buff *skb, struct pk_slot *slot,
			     struct pk_wire_interface *interface, struct packet *packet)
{
	__be32 transaction = 0, address = 0;
	struct pk_peer lease = {};

	if (!interface || !packet)
		return false;
	if (!frame_is_v4(skb))
		return has_udp_ports(packet, DHCP6_SERVER_PORT, DHCP6_CLIENT_PORT);
	if (!has_udp_ports(packet, DHCP_SERVER_PORT, DHCP_CLIENT_PORT))
		return false;
	bpf_skb_load_bytes(skb, packet->payload + DHCP_TRANSACTION_AT, &transaction,
			   sizeof(transaction));
	bpf_skb_load_bytes(skb, packet->payload + DHCP_LEASE_AT, &address, sizeof(address));
	peer_set_v4(&lease, address);
	if (interface->learns_v4 && transaction && transaction == interface->dhcp_transaction &&
	    is_among_sources(interface, &lease) && !is_resolver(slot, &lease))
		interface->own_v4 = address;
	return true;
}
