/*
 * Events in, verdicts out. The engine does no I/O and reads no clock, so a live run, a replay and
 * a scenario agree exactly. There is one engine for each incarnation of a sandbox.
 */
#pragma once

#include "base/buf.h"
#include "engine/stream.h"
#include "engine/tool_calls.h"
#include "policy/policy.h"

struct pk_engine;

/* Takes a reference to the policy. */
int pk_engine_new(struct pk_policy *policy, pk_verdict_fn *on_verdict, void *context,
		  struct pk_engine **engine);
/* A full engine takes milliseconds to free, and any thread may do it. */
void pk_engine_free(struct pk_engine *engine);
PK_DEFINE_CLEANUP(struct pk_engine *, pk_engine_free)

/* Keeps all but what belongs to a rule that has changed. Tools are matched by name. */
int pk_engine_set_policy(struct pk_engine *engine, struct pk_policy *policy);

/* What an engine remembers is saved in parts, none of which needs another. */
enum pk_engine_part {
	PK_ENGINE_TALLIES = 1,	 /* the score, the rules' counts, evidence, the report and names */
	PK_ENGINE_PROCESSES = 2, /* what each process runs, and its ancestors */
};

/*
 * Saves a part in steps of bounded time, and returns true after the last. Most take only one.
 * An empty `out` begins a save; give it again, as it is, for each further step. The engine may be
 * used in between, and what that changes may be left to the next save.
 */
bool pk_engine_save_step(struct pk_engine *engine, enum pk_engine_part part, struct pk_buf *out);
/* Appends a whole part at once. It must not come between the steps of a save of the same part. */
void pk_engine_save(struct pk_engine *engine, enum pk_engine_part part, struct pk_buf *out);
/*
 * Loads a part into an engine that has been fed nothing. Under another policy than the saved one
 * it keeps what pk_engine_set_policy() would. Fails with -EBADMSG, and leaves the part empty.
 */
int pk_engine_load(struct pk_engine *engine, enum pk_engine_part part, const void *data,
		   size_t len);
/* The parts that are worth saving again since their last save began. Idle samples change none. */
unsigned int pk_engine_changed(const struct pk_engine *engine);
/* Whether, since the tallies' last save began, anything was counted, denied or given a verdict. */
bool pk_engine_counted(const struct pk_engine *engine);

/*
 * Gives the gravest verdict of an event first, at most one kill of each call, and at most one of
 * the sandbox. After that one it only keeps its tallies.
 */
void pk_engine_feed(struct pk_engine *engine, const struct pk_event *event);

/*
 * Gives a verdict that was reached elsewhere, by an operator or in the kernel, through the same
 * callback and into the same report. `event` may be NULL. Observe mode does not soften it.
 */
void pk_engine_add_verdict(struct pk_engine *engine, enum pk_action action, const char *rule,
			   const char *reason, const struct pk_event *event);

/* While this is set, a rule that would kill freezes instead. */
void pk_engine_freeze_instead(struct pk_engine *engine, bool freeze_instead);

/* From now on, each chosen event goes to `emit` before any verdict on it is given. */
void pk_engine_stream_to(struct pk_engine *engine, pk_stream_fn *emit);
/* Reports the drops that no gap has told of yet. Call it when the watching ends. */
void pk_engine_flush_stream(struct pk_engine *engine);

/* From now on, each denied event goes to `tell` before any verdict on it is given. */
void pk_engine_tell_denials(struct pk_engine *engine, pk_denial_fn *tell);

/* As pk_tool_calls_add(). An event's call is added too, unless it is there. */
struct pk_tool_call *pk_engine_add_call(struct pk_engine *engine, uint64_t number, const char *id,
					const char *members);
/* After changing any, call the second. */
struct pk_tool_calls *pk_engine_calls(struct pk_engine *engine);
void pk_engine_calls_changed(struct pk_engine *engine);
/* As pk_engine_add_verdict(), for the kill of the event's call alone. */
void pk_engine_add_call_kill(struct pk_engine *engine, const char *rule, const char *reason,
			     const struct pk_event *event);

double pk_engine_score(const struct pk_engine *engine, uint64_t now);

/* Whether the rule has ever fired, even if only to score. */
bool pk_engine_has_fired(const struct pk_engine *engine, const char *rule);

/* The name whose lookup last gave this address, or NULL. */
const char *pk_engine_name_of(const struct pk_engine *engine, const struct pk_addr *addr);

/*
 * These append members to an open JSON object. `clock_offset` turns event times into wall time.
 *
 * A verdict's are rule, reason, would, score, process, evidence and so on; call it from the
 * callback. The report's are killed_for, reason, denied and alerts, cut to fit `budget` bytes, with
 * counts of what was left out.
 */
void pk_engine_write_verdict(const struct pk_engine *engine, const struct pk_verdict *verdict,
			     uint64_t clock_offset, struct pk_buf *out);
void pk_engine_write_report(const struct pk_engine *engine, size_t budget, struct pk_buf *out);

/*
 * A verdict's members in two parts, for a kill that the engine reached itself. The evidence is most
 * of the work, and nothing is added to it after a kill, so it can wait until the sandbox is dead.
 */
void pk_engine_write_grounds(const struct pk_engine *engine, const struct pk_verdict *verdict,
			     struct pk_buf *out);
void pk_engine_write_kill_evidence(const struct pk_engine *engine, uint64_t clock_offset,
				   struct pk_buf *out);
