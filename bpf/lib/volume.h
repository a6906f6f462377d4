/* Counts the bytes that a sandbox exchanges with each peer. */
#pragma once

#include "bpf/lib/budget.h"

PK_MAP(volumes, LRU_HASH, struct pk_peer_key, struct pk_volume, SIZED_AT_LOAD, 0);

/* In jiffies, as a shift: from 8 to 82 s, which is well within a grant's grace. */
#define RENEWAL_SPAN 13

__global int add_to_volumes(struct pk_slot *slot, struct pk_peer *peer, __u32 resource, __u32 len,
			    __u64 user)
{
	struct pk_peer_key key = {};
	struct pk_volume *volume;

	if (!slot || !peer || !len)
		return 0;
	key.life = slot->life;
	key.peer = *peer;
	volume = bpf_map_lookup_elem(&volumes, &key);
	if (!volume) {
		struct pk_volume none = {};

		bpf_map_update_elem(&volumes, &key, &none, BPF_NOEXIST);
		volume = bpf_map_lookup_elem(&volumes, &key);
	}
	if (volume)
		__sync_fetch_and_add(resource == PK_RES_EGRESS ? &volume->egress : &volume->ingress,
				     len);
	if (volume && resource == PK_RES_EGRESS &&
	    volume->renewed != bpf_jiffies64() >> RENEWAL_SPAN) {
		volume->renewed = bpf_jiffies64() >> RENEWAL_SPAN;
		renew_grant(slot, peer);
	}
	charge(slot, (__u32)user, call_number_of(slot, (__u32)(user >> 32)), resource, len);
	return 0;
}

/*
 * For bytes of a connection, which is known by its names for longer than its address is. `flow` and
 * `connection` may be NULL. These calls lie side by side, since the stack has no room to nest them.
 */
static __always_inline void count_connection_bytes(struct pk_slot *slot, struct pk_peer *peer,
						   __u32 resource, __u32 len, __u64 user,
						   struct flow *flow, struct connection *connection)
{
	add_to_volumes(slot, peer, resource, len, user);
	if (resource == PK_RES_EGRESS && len && has_budgets(slot))
		spend_budgets(slot, (__u32)budgets_of_peer(slot, peer, flow, connection), len,
			      user);
}

static __always_inline void count_bytes(struct pk_slot *slot, struct pk_peer *peer, __u32 resource,
					__u32 len, __u64 user)
{
	count_connection_bytes(slot, peer, resource, len, user, NULL, NULL);
}
