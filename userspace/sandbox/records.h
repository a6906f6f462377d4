/* What is written in the journal about sandboxes. With no journal, these write nothing. */
#pragma once

#include "sandbox/state.h"

/* A record about a sandbox, or about none, with further members in JSON. Returns its seq, or 0. */
uint64_t pk_records_write(struct pk_sandbox_env *env, const struct pk_sandbox *sandbox,
			  const char *type, const char *members);
void pk_records_gap(struct pk_sandbox_env *env, const struct pk_sandbox *sandbox, uint64_t lost,
		    const char *reason);
/* Takes the result of something that is done again and again. -ETIMEDOUT: it has not returned. */
void pk_records_trouble(struct pk_sandbox *sandbox, enum pk_trouble trouble, int r);
/* Writes a gap for the events that the hooks have dropped since the last, and returns how many. */
uint64_t pk_records_losses(struct pk_sandbox *sandbox);

/* Writes the incarnation's start, unless an earlier daemon has. */
void pk_records_start(const struct pk_sandbox *sandbox);
void pk_records_end(struct pk_sandbox *sandbox, const char *outcome);

/* A kill's record is held back until pk_records_kill() knows how it went. */
void pk_records_verdict(struct pk_sandbox *sandbox, const struct pk_verdict *verdict);
/* `died_at` is 0 if that is unknown. */
void pk_records_kill(struct pk_sandbox *sandbox, bool confirmed, uint64_t died_at);
/* The same two for the kill of a call. */
void pk_records_call_verdict(struct pk_sandbox *sandbox, struct pk_tool_call *call,
			     const struct pk_verdict *verdict);
void pk_records_call_kill(struct pk_sandbox *sandbox, struct pk_tool_call *call, bool confirmed);
/* Which of the incarnation's `kill` and `end` an earlier daemon got into the journal: pk_effects.
 */
unsigned int pk_records_find(const struct pk_sandbox *sandbox);

/* Its context is the sandbox. */
pk_stream_fn pk_records_stream;
