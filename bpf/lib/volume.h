/* Counts the bytes that a sandbox exchanges with each peer. */
#pragma once

#include "bpf/lib/access.h"

PK_MAP(volumes, LRU_HASH, struct pk_peer_key, struct pk_volume, SIZED_AT_LOAD, 0);

/* In jiffies, as a shift: from 8 to 82 s, which is well within a grant's grace. */
#define RENEWAL_SPAN 13

/* Whose bytes they are, as one argument: a function can have only five. */
#define USER(pid, tools) ((__u64)(pid) << 32 | (tools))

__global int count_bytes(struct pk_slot *slot, struct pk_peer *peer, __u32 resource, __u32 len,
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
