/* High-rate signals are counters. Only the moment at which one passes its limit is an event. */
#pragma once

#include "bpf/lib/report.h"

__global int charge_scope(struct pk_slot *slot, __u32 scope_index, __u32 resource_index,
			  __s64 amount)
{
	__u64 resource = AT_MOST(resource_index, PK_COUNTED - 1);
	__u64 scope = AT_MOST(scope_index, PK_TOOLS_MAX);
	struct pk_wire_policy *policy;
	struct pk_account *account;
	__s64 used;

	if (!slot)
		return 0;
	account = &slot->accounts[scope];
	used = __sync_fetch_and_add(&account->used[resource], amount) + amount;
	policy = policy_of(slot);
	if (amount > 0 && policy && used > policy->limits[scope][resource] &&
	    !(account->over >> resource & 1)) {
		account->over |= 1U << resource;
		slot->passed = (__u32)(scope << 8 | resource) + 1;
	}
	return 0;
}

__global int charge_tools(struct pk_slot *slot, __u32 tools, __u32 resource, __s64 amount)
{
	for (__u32 tool = 0; tool < PK_TOOLS_MAX; tool++)
		if (tools >> tool & 1)
			charge_scope(slot, tool, resource, amount);
	return 0;
}

/* A hook that may have added to a use ends with check_limits(). */
static __always_inline void charge(struct pk_slot *slot, __u32 tools, __u32 call, __u32 resource,
				   __s64 amount)
{
	if (settings.fleet && call)
		charge_tool_call(slot, call, resource, amount);
	if (tools)
		charge_tools(slot, tools, resource, amount);
	charge_scope(slot, PK_TOOLS_MAX, resource, amount);
}

static __always_inline void charge_current(struct pk_slot *slot, __u32 resource, __s64 amount)
{
	__u32 pid = current_pid();

	charge(slot, tools_of(slot, pid), call_number_of(slot, pid), resource, amount);
}

/* If two limits were passed at once, the other shows in the next sample. */
__global int report_limit(struct pk_slot *slot, __u32 pid)
{
	struct pk_fact fact = {.kind = PK_EVENT_LIMIT, .count = 1, .pid = pid};
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	__u64 scope, resource;
	__u32 passed;

	if (!policy)
		return 0;
	passed = __sync_lock_test_and_set(&slot->passed, 0);
	if (!passed--)
		return 0;
	scope = AT_MOST(passed >> 8, PK_TOOLS_MAX);
	resource = AT_MOST(passed & 0xff, PK_COUNTED - 1);

	fact.limit.resource = (__u32)resource;
	fact.limit.tools = 1U << scope & ~PK_SCOPE_SANDBOX;
	fact.limit.used = slot->accounts[scope].used[resource];
	fact.limit.limit = policy->limits[scope][resource];
	if (fact.limit.used > fact.limit.limit)
		report(slot, &fact);
	return 0;
}

/* This is apart from charge() because the verifier allows only eight frames of calls. */
static __always_inline void check_limits(struct pk_slot *slot, __u32 pid)
{
	if (slot && slot->passed)
		report_limit(slot, pid);
}
