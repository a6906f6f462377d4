/* The agents whose hooks picket can serve, and what it tells their models. */
#pragma once

#include "feed/reader.h"
#include "feed/told.h"

/* Claude Code puts more than 10,000 characters in a file, and Codex more than 2,500 tokens. */
#define PK_AGENT_CONTEXT_MAX 6000

struct pk_agent {
	const char *name;
	const char *settings; /* the file that its hooks go in */
	const char *before;   /* its names for the events around a tool call */
	const char *after[3]; /* ends with NULL */
};

/* Ends with a zeroed row. */
extern const struct pk_agent pk_agents[];

/* What goes in its settings, as JSON for people to read. `program` is the path of picket. */
void pk_agent_write_settings(const struct pk_agent *agent, const char *program, struct pk_buf *out);

struct pk_hook_request {
	const char *event; /* one of the agent's */
	uint64_t tool_use; /* these two are from pk_told_hash() */
	uint64_t call;
};

/* Returns false for an event of another kind. Input that names none is of a tool call's end. */
bool pk_agent_read_request(const struct pk_agent *agent, struct pk_span input,
			   struct pk_hook_request *request);
/* Brings `told` up to date, and appends the hook's output if there is anything to say. */
void pk_agent_answer(const struct pk_agent *agent, const struct pk_hook_request *request,
		     const struct pk_feed_copy *feed, struct pk_told *told, struct pk_buf *out);
