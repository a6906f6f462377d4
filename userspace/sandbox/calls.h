/* The tool calls that picket launches in a sandbox, and the reports of all its calls. */
#pragma once

#include "base/buf.h"

#define PK_STATUS_TIMEOUT 124

struct pk_sandbox;

struct pk_launch {
	uint32_t number; /* from pk_sandbox_number_call() */
	const char *id;	 /* these three may be NULL */
	const char *tool;
	const char *traceparent;
	const char *landlock; /* the members of its report's `landlock`, or NULL */
	uint64_t lists;	      /* pk_landlock_digest() of the policy that those came from */
};

/* What only the launcher can tell of a call whose command has ended. */
struct pk_return {
	int exit_code;
	uint32_t signal;
	bool timed_out;
	uint64_t cpu;
	uint64_t memory;
};

uint32_t pk_sandbox_number_call(struct pk_sandbox *sandbox);
/*
 * For a process that is in the call's cgroup, and stands still. Appends the call's id. Twice is as
 * good as once. -ENOENT: there is no such tool. -ESRCH: the process is not on file. -EAGAIN: not
 * yet.
 */
int pk_sandbox_begin_call(struct pk_sandbox *sandbox, const struct pk_launch *launch, uint32_t pid,
			  struct pk_buf *id);
/* Appends its report. It need not have begun. -EAGAIN: not yet, as a kill is under way. */
int pk_sandbox_end_call(struct pk_sandbox *sandbox, const struct pk_launch *launch,
			const struct pk_return *how, struct pk_buf *report);
/* Appends the report of the newest call with this id. -ENOENT: it has none, or has forgotten it. */
int pk_sandbox_report_call(struct pk_sandbox *sandbox, const char *id, struct pk_buf *report);
/* Whether some launcher is yet to say how its call ended. */
bool pk_sandbox_awaits_a_return(struct pk_sandbox *sandbox);
