/* The calls of one sandbox: who each is, how far it has got, and its own report. */
#pragma once

#include "base/hash.h"
#include "engine/report.h"

/* Past this the oldest is forgotten. Of those that are over, only so many are kept. */
#define PK_TOOL_CALLS_MAX 1024
#define PK_TOOL_CALLS_OVER_MAX 64

struct pk_tool_call {
	uint64_t number;
	char *id;
	char *members; /* of its object in records, after the id; or NULL */
	struct pk_report report;
	bool killed;   /* by a rule, and alone */
	bool returned; /* its command has ended */
	bool gone;     /* and so has all that it started */

	/* The engine only saves these, for whoever feeds it. */
	struct pk_tool_call_progress {
		bool launched; /* by picket, which will say how it returns */
		bool is_named; /* by whoever started it */
		bool timed_out;
		uint32_t pid;
		int32_t exit_code;
		uint32_t signal;
		uint32_t left_running;
		uint64_t began;
		uint64_t lost; /* the sandbox's count as it began, and its own once it has returned
				*/
		struct pk_usage usage;
		char *kill_members; /* of the kill's record, until that is written */
		uint64_t offence_at;
		char *landlock; /* these two are as in struct pk_launch */
		uint64_t lists;
		bool outdated; /* the lists have changed under it */
	} progress;

	UT_hash_handle hh;
};

/* Oldest first. A zeroed one is empty. */
struct pk_tool_calls {
	struct pk_tool_call *by_number;
};

void pk_tool_calls_release(struct pk_tool_calls *calls);
struct pk_tool_call *pk_tool_calls_find(const struct pk_tool_calls *calls, uint64_t number);
/* The newest with this id. */
struct pk_tool_call *pk_tool_calls_named(const struct pk_tool_calls *calls, const char *id);
/* It may forget others. NULL if memory ran out. */
struct pk_tool_call *pk_tool_calls_add(struct pk_tool_calls *calls, uint64_t number, const char *id,
				       const char *members);
/* An event that has no number of the kernel's, as in a replay, goes by its call's id. */
uint64_t pk_tool_call_number(const struct pk_event *event);
void pk_tool_calls_code(struct pk_tool_calls *calls, struct pk_codec *codec);

#define pk_tool_calls_for_each(call, calls) \
	for (struct pk_tool_call *call = (calls)->by_number; (call); (call) = (call)->hh.next)
