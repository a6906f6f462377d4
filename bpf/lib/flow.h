/* What the gate remembers about a socket, and how it tells of an attempt. */
#pragma once

#include "bpf/lib/own.h"

/*
 * The packet hook sees addresses after NAT, which no policy names. So the hooks at connect() and
 * sendmsg() judge the address that was asked for, and leave word here. The marks only ever add up
 * on a datagram socket, so that threads racing on one gain nothing.
 */
enum flow_mark {
	FLOW_VETTED = 1 << 0,	/* it was pointed at an allowed address */
	FLOW_RESOLVER = 1 << 1, /* at a DNS server */
	FLOW_TAINTED = 1 << 2,	/* at one not known to be allowed: judge each packet as it is */
	FLOW_OWN = 1 << 3,	/* both ends are inside */
	FLOW_SERVER = 1 << 4,	/* the other end opened it */
	FLOW_REPORTED = 1 << 5, /* userspace knows that `pid` uses it for `dest` */
	FLOW_REFUSED = 1 << 6,	/* a stream with bytes that must never go: TCP would try for ever */
	FLOW_AIMED = 1 << 7,	/* a datagram socket that was given a destination */
	FLOW_MOVED = 1 << 8,	/* and then another, so `dest` need not be that of a packet */
	FLOW_HELLO = 1 << 9,	/* a stream whose server name is being read */
	FLOW_NAMED = 1 << 10,	/* that name is now the only one of its connection */
	FLOW_OTHER_DNS = 1 << 11,  /* it was pointed at a DNS server that is not its resolver */
	FLOW_TRANSLATED = 1 << 12, /* a query went elsewhere than it was pointed */
};

struct flow {
	__u64 life; /* in which it was first used, or 0 */
	__u32 marks;
	__u32 pid;
	__u32 tools;
	struct pk_peer dest;
};

/* An accepted socket starts with its listener's. */
PK_MAP(flows, SK_STORAGE, int, struct flow, 0, BPF_F_NO_PREALLOC | BPF_F_CLONE);

struct repeat {
	__u64 last;
	__u32 held; /* attempts not yet reported */
	__u32 batch;
};

PK_MAP(repeats, LRU_HASH, struct pk_peer_key, struct repeat, SIZED_AT_LOAD, 0);

/* Denials go one by one up to a thousand at once, and a thousand a second. */
#define DENIAL_COST (SECOND / 1000)
#define DENIAL_BURST SECOND
#define REPEAT_BATCH_MIN 4
#define REPEAT_BATCH_MAX 4096

/* Past that rate, denials of one destination go in batches that double. Returns the batch or 0. */
__global int fold_denial(struct pk_slot *slot, struct pk_peer *peer, __u32 pid)
{
	struct repeat first = {.held = 1, .batch = REPEAT_BATCH_MIN};
	struct pk_peer_key key = {};
	struct repeat *repeat;

	if (!slot || !peer)
		return 1;
	first.last = bpf_ktime_get_ns();
	if (slot->denials_until <= first.last + DENIAL_BURST) {
		slot->denials_until = max(slot->denials_until, first.last) + DENIAL_COST;
		return 1;
	}
	key.life = slot->life;
	key.peer = *peer;
	key.pad = call_number_of(slot, pid);
	repeat = bpf_map_lookup_elem(&repeats, &key);
	if (!repeat) {
		first.held = 0;
		bpf_map_update_elem(&repeats, &key, &first, BPF_ANY);
		return 1;
	}

	if (first.last - repeat->last > SECOND)
		repeat->batch = REPEAT_BATCH_MIN;
	repeat->last = first.last;
	if (__sync_fetch_and_add(&repeat->held, 1) + 1 < repeat->batch)
		return 0;
	repeat->batch = min(repeat->batch * 2, REPEAT_BATCH_MAX);
	return (int)__sync_lock_test_and_set(&repeat->held, 0);
}

/* Reports a connection or a datagram, and returns whether it may go ahead. */
__global int attempt(struct pk_slot *slot, struct pk_peer *peer, __u32 flags, __u32 protocol,
		     __u32 pid)
{
	struct pk_fact fact = {.kind = PK_EVENT_CONNECT, .flags = flags, .count = 1, .pid = pid};
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	bool contained = false;

	if (!policy || !peer)
		return false;
	fact.net.peer = *peer;
	fact.net.protocol = (__u16)protocol;

	fact.flags |= flags & PK_F_DENIED && !policy->observe ? PK_F_PREVENTED : 0;
	if (settings.sequences &&
	    policy->tripwires.steps & policy->tripwires.by_kind[PK_EVENT_CONNECT]) {
		fact.net.detail = (__u32)lists_of_peer(slot, peer);
		contained = tripwire_test(slot, &fact);
		fact.flags |= fact.completes && !policy->observe ? PK_F_PREVENTED : 0;
	}

	if (fact.flags & (PK_F_DENIED | PK_F_PREVENTED)) {
		__sync_fetch_and_add(&slot->denials, 1);
		fact.count = (__u32)fold_denial(slot, peer, pid);
	} else if (slot->grants) {
		renew_grant(slot, peer);
	}
	if (fact.count || contained || tripwire_test(slot, &fact)) {
		fact.count = max(fact.count, 1);
		report(slot, &fact);
	}
	return !(fact.flags & PK_F_PREVENTED) && !slot->contained;
}
