/* `limits.egress_to`: what has been sent to each entry, by whichever of its addresses. */
#pragma once

#include "bpf/lib/connection.h"

PK_MAP(spent, HASH, struct pk_spent_key, struct pk_spent, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);

/* Whose bytes they are, as one argument: a function can have only five. */
#define USER(pid, tools) ((__u64)(pid) << 32 | (tools))

static __always_inline bool has_budgets(const struct pk_slot *slot)
{
	struct pk_wire_policy *policy = settings.budgets && slot ? policy_of(slot) : NULL;

	return policy && policy->budget_count;
}

struct budget_walk {
	struct pk_port_key key;
	__u32 budgets;
};

static long budget_step(__u32 step, struct budget_walk *walk)
{
	struct pk_port_rule *rule = bpf_map_lookup_elem(&ports, &walk->key);

	if (!rule)
		return 1;
	walk->budgets |= rule->budgets;
	walk->key.set = rule->next;
	return !rule->next;
}

/* Of these budgets, a bit for each that has no narrower one among them. */
__global int narrowest_budgets(__u32 number, __u32 budgets)
{
	struct pk_wire_policy *policy = budgets ? policy_at(number) : NULL;
	__u32 narrowest = 0;

	/* With no branch, so that the verifier has one path to follow. */
	for (__u32 i = 0; policy && i < PK_BUDGETS_MAX; i++) {
		__u64 within = policy->budgets[i].narrower & budgets;

		narrowest |= (__u32)(WITHIN(within - 1, 1ULL << 33) >> 32) << i;
	}
	return (int)(budgets & narrowest);
}

__global int budgets_of_set(__u32 number, __u64 set, __u32 port)
{
	struct budget_walk walk = {
		.key.bits = (offsetof(struct pk_port_key, pad) - sizeof(walk.key.bits)) * 8,
		.key.policy = number,
		.key.set = set,
		.key.port = bpf_htons((__u16)port),
	};

	if (!set)
		return 0;
	bpf_loop(NESTING_MAX, budget_step, &walk, 0);
	return narrowest_budgets(number & ~PK_AS_WRITTEN, walk.budgets);
}

__global int budgets_of_address(__u32 number, struct pk_peer *peer)
{
	struct pk_address_key key = {.bits = PK_KEY_BITS(key), .policy = number};
	__u64 *set;

	if (!peer)
		return 0;
	__builtin_memcpy(key.addr, peer->addr, sizeof(key.addr));
	set = bpf_map_lookup_elem(&addresses, &key);
	return set ? budgets_of_set(number, *set, peer->port) : 0;
}

/* Those of the name in one place of the address's grant. */
__global int budgets_of_place(struct pk_slot *slot, __u32 number, struct pk_peer *peer, __u32 index)
{
	struct pk_wire_policy *policy = policy_at(number);
	struct grant_place place = {.index = WITHIN(index, PK_GRANT_SETS)};
	struct pk_grant *grant = slot && peer ? grant_of(slot, peer, &place.grant) : NULL;
	__u64 i = WITHIN(index, PK_GRANT_SETS);
	struct pk_text_key *name = NULL;

	if (!policy || !grant || grant->expires[i] <= bpf_ktime_get_ns())
		return 0;
	if (settings.reloads && grant->serials[i] != policy->serial)
		name = bpf_map_lookup_elem(&grant_names, &place);
	return budgets_of_set(number, name ? set_of_name(name, number) : grant->sets[i],
			      peer->port);
}

/* Unless its server name was read, bytes count for every name that they may be meant for. */
__global int budgets_of_peer(struct pk_slot *slot, struct pk_peer *peer, struct flow *flow,
			     struct connection *connection)
{
	__u32 number = slot ? policy_number(slot) : 0;
	struct pk_wire_policy *policy = policy_at(number);
	int budgets = 0;

	if (!policy || !peer)
		return 0;
	if (connection && same_peer(&connection->peer, peer)) {
		for (__u32 i = 0; i < PK_GRANT_SETS; i++)
			budgets |= budgets_of_set(number, connection->sets[i], peer->port);
		if (flow && flow->marks & FLOW_NAMED)
			return budgets | budgets_of_address(as_written(policy, number), peer);
	}
	for (__u32 i = 0; i < PK_GRANT_SETS; i++)
		budgets |= budgets_of_place(slot, number, peer, i);
	return budgets | budgets_of_address(number, peer);
}

/* Returns whether that passes it for the first time under this policy, and then fills in `fact`. */
__global int spend_budget(struct pk_slot *slot, __u32 index, __u32 len, __u32 tools,
			  struct pk_fact *fact)
{
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	struct pk_wire_budget *budget;
	struct pk_spent_key key;
	struct pk_spent *entry;
	__u64 bytes;

	if (!policy || !fact || index >= policy->budget_count)
		return false;
	budget = &policy->budgets[WITHIN(index, PK_BUDGETS_MAX)];
	if (budget->tools & ~tools)
		return false;
	key = (struct pk_spent_key){slot->life, budget->id};
	entry = bpf_map_lookup_elem(&spent, &key);
	if (!entry) {
		bpf_map_update_elem(&spent, &key, &(struct pk_spent){.slot = slot->index},
				    BPF_NOEXIST);
		entry = bpf_map_lookup_elem(&spent, &key);
	}
	if (!entry) {
		count_loss(slot);
		return false;
	}
	bytes = __sync_fetch_and_add(&entry->bytes, len) + len;
	if (bytes <= budget->limit ||
	    __sync_lock_test_and_set(&entry->reported, policy->serial) == policy->serial)
		return false;
	fact->limit.resource = PK_RES_EGRESS;
	fact->limit.tools = budget->tools;
	fact->limit.used = (__s64)bytes;
	fact->limit.limit = (__s64)budget->limit;
	fact->limit.budget = budget->id;
	return true;
}

/* A rule that kills for it has contained the sandbox by the time this returns. */
__global int spend_budgets(struct pk_slot *slot, __u32 budgets, __u32 len, __u64 user)
{
	struct pk_fact fact = {.kind = PK_EVENT_LIMIT, .count = 1, .pid = (__u32)(user >> 32)};

	for (__u32 i = 0; i < PK_BUDGETS_MAX && budgets; i++, budgets &= budgets - 1)
		if (spend_budget(slot, lowest_bit(budgets), len, (__u32)user, &fact))
			report(slot, &fact);
	return 0;
}
