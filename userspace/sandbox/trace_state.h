/* The inside of a trace, for trace.c and trace_connects.c. */
#pragma once

#include "emulation/gate.h"

#define PK_TRACE_WAITING_MAX 64

/* One side's word of a connection, until the other's comes. The trace's has `traced`. */
struct pk_half_connect {
	struct pk_event event;
	char program[PK_PROGRAM_MAX];
	uint64_t until;
};

struct pk_trace {
	uint64_t incarnation;
	struct pk_policy *policy; /* the gate's */
	struct pk_gate gate;
	struct event *timer;
	bool is_open;
	bool has_spoken;
	bool is_ending;	   /* it has told of the exit of its first process */
	uint64_t gap_at;   /* if it is still silent or closed then; or 0 */
	uint64_t given_up; /* when its removal waits no more; or 0 */
	uint64_t lost;	   /* and not yet reported */

	bool host_sees_egress;
	bool host_sees_loopback;
	size_t waiting_count;
	struct pk_half_connect waiting[PK_TRACE_WAITING_MAX]; /* oldest first */
};
