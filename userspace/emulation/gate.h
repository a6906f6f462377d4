/*
 * Decides as the kernel's hooks would under a policy: which acts are denied, which tools a process
 * is in, and which limits are passed. It serves events that no kernel judged under that policy.
 */
#pragma once

#include "host/resolv.h"
#include "model/event.h"
#include "policy/policy.h"

/* Set the first five members and zero the rest. */
struct pk_gate {
	const struct pk_policy *policy;
	const struct pk_policy *recorded; /* the one that numbered the tools of samples */
	struct pk_resolv resolv;	  /* only its search domains matter */
	bool follows_a_run; /* the hooks judged the events under `recorded`, and saw more than text
			     */
	bool is_live;	    /* it serves a trace, in the daemon */

	struct pk_gate_process *processes;
	struct pk_gate_grant *grants;
	char sets[PK_SET_NAMES_MAX]; /* those of the last event */
};

void pk_gate_release(struct pk_gate *gate);
/* At a change of policy or phase. The old two must still be alive. Tools are matched by name. */
void pk_gate_set_policies(struct pk_gate *gate, const struct pk_policy *policy,
			  const struct pk_policy *recorded);
/* Rewrites the event's flags and tools. Returns false if there would have been no such event. */
bool pk_gate_judge(struct pk_gate *gate, struct pk_event *event);

/* The tool of `in` that has the name and the entries of `tool`, or -1. */
int pk_gate_same_tool(const struct pk_tool *tool, const struct pk_policy *in);
