/*
 * An open connection keeps all that its verdict rested on. When the sandbox's policy changes, it is
 * judged again at its next packet, or when userspace asks, whichever comes first.
 */
#pragma once

#include "bpf/lib/flow.h"

enum connection_state {
	CONNECTION_DENIED, /* a datagram socket that was never let through */
	CONNECTION_OPEN,
	CONNECTION_REVOKED,
};

struct connection {
	__u64 serial; /* of the policy that last judged it */
	struct pk_peer peer;
	__u8 state;
	__u8 stream;
	__u8 inside; /* enum holder: whether the other end is the sandbox's own */
	__u8 moved;  /* a datagram socket that was connected elsewhere before, and may still be */
	__u32 tool_ids[PK_TOOLS_MAX];
	__u64 sets[PK_GRANT_SETS];
	struct pk_text_key names[PK_GRANT_SETS]; /* those that it may have been opened by */
};

PK_MAP(connections, SK_STORAGE, int, struct connection, 0, BPF_F_NO_PREALLOC);

/*
 * The kernel sees only an address, so any name that holds it open may be the one. But a program
 * connects soon after it looks a name up: if the names that no connection has followed yet would
 * allow this one, they alone are taken.
 */
__global int keep_names(struct pk_slot *slot, struct connection *connection, __u32 tools)
{
	struct grant_place place;
	struct pk_access access = {};
	struct pk_grant *grant;
	__u32 places, fresh;

	if (!slot || !connection)
		return 0;
	for (__u32 i = 0; i < PK_GRANT_SETS; i++)
		connection->sets[i] = connection->names[i].bits = 0;
	grant = grant_of(slot, &connection->peer, &place.grant);
	if (!grant)
		return 0;

	places = (__u32)live_places(grant);
	fresh = places & grant->fresh;
	if (fresh && fresh != places) {
		add_granted_access(&access, slot, slot->policy, &connection->peer, fresh);
		places = pk_decide_name(access, tools) ? places : fresh;
	}
	/* Resolvers connect datagram sockets just to sort addresses. */
	if (connection->stream)
		grant->fresh = 0;

	for (__u32 i = 0; i < PK_GRANT_SETS; i++) {
		struct pk_text_key *name;

		if (!(places >> i & 1))
			continue;
		place.index = i;
		name = bpf_map_lookup_elem(&grant_names, &place);
		connection->sets[i] = grant->sets[i];
		if (name)
			bpf_probe_read_kernel(&connection->names[i], sizeof(*name), name);
	}
	return 0;
}

/* `policy` is as it was before the peer was judged, so that no change of it is missed. */
__global int connection_begin(struct pk_slot *slot, struct pk_wire_policy *policy,
			      struct flow *flow, struct connection *connection)
{
	if (!policy || !flow || !connection)
		return 0;
	connection->serial = policy->serial;
	connection->state = CONNECTION_OPEN;
	for (__u32 i = 0; i < PK_TOOLS_MAX; i++)
		connection->tool_ids[i] = policy->tool_ids[i] * (flow->tools >> i & 1);
	if (slot && !slot->has_connected)
		slot->has_connected = true;
	return keep_names(slot, connection, flow->tools & policy->binds_network);
}

/* The bit of the tool with this id, or 0. */
__global int tool_bit(struct pk_wire_policy *policy, __u32 id)
{
	for (__u32 i = 0; policy && id && i < PK_TOOLS_MAX; i++)
		if (policy->tool_ids[i] == id)
			return 1 << i;
	return 0;
}

/* As a process does, a connection leaves a tool for good when the policy drops that tool. */
__global int renumber_tools(struct pk_wire_policy *policy, struct connection *connection)
{
	int tools = 0;

	for (__u32 i = 0; connection && i < PK_TOOLS_MAX; i++) {
		int bit = tool_bit(policy, connection->tool_ids[i]);

		connection->tool_ids[i] *= !!bit;
		tools |= bit;
	}
	return tools;
}

/* Its sets must be those of the policy with this number. */
__global int connection_judge(struct pk_slot *slot, __u32 number, struct flow *flow,
			      struct connection *connection)
{
	struct pk_wire_policy *policy = policy_at(number);
	struct pk_access access = {};
	__u32 flags, marks = 0;
	bool own;

	if (!policy || !flow || !connection)
		return 0;
	flow->tools = (__u32)renumber_tools(policy, connection);
	for (__u32 i = 0; i < PK_GRANT_SETS; i++)
		add_access(&access, number, connection->sets[i], connection->peer.port);
	flags = (__u32)judge_access(&access, slot, number, &connection->peer, flow->tools);
	own = connection->inside && pk_may_be_own(flags, policy->loopback) &&
	      (connection->inside != HELD_IN_POD || policy->loopback == PK_LOOPBACK_POD);

	if (flags & PK_F_RESOLVER)
		marks = FLOW_RESOLVER;
	if (!connection->stream && (flags & PK_F_DENIED || connection->moved))
		marks |= FLOW_TAINTED;
	if (flags & PK_F_DENIED && !own && !policy->observe) {
		marks |= connection->stream ? FLOW_REFUSED : 0;
		connection->state = CONNECTION_REVOKED;
	}
	__sync_fetch_and_or(&flow->marks, marks);
	/* Only now may another CPU take the state for this policy's verdict. */
	__sync_lock_test_and_set(&connection->serial, policy->serial);
	return 0;
}

/* Whether a change of policy has taken the connection's right away. That is final. */
static __always_inline bool is_revoked(struct pk_slot *slot, struct flow *flow,
				       struct connection *connection)
{
	__u32 number = policy_number(slot);
	struct pk_wire_policy *policy = policy_at(number);

	if (policy && connection->serial != policy->serial &&
	    connection->state == CONNECTION_OPEN) {
		for (__u32 i = 0; i < PK_GRANT_SETS; i++)
			if (connection->names[i].bits)
				connection->sets[i] = set_of_name(&connection->names[i], number);
		connection_judge(slot, number, flow, connection);
	}
	return connection->state == CONNECTION_REVOKED;
}
