/* The inside of an engine, for its own files only. */
#pragma once

#include "engine/evidence.h"
#include "engine/meter.h"
#include "engine/mistakes.h"
#include "engine/names.h"
#include "engine/pipes.h"
#include "engine/report.h"
#include "engine/sequence.h"
#include "engine/stream.h"
#include "engine/tool_calls.h"
#include "engine/window.h"

/* The alerts that one rule has given in its current minute, and its last freeze. */
struct pk_throttle {
	uint64_t start;
	uint64_t last_freeze;
	uint64_t held; /* since the last verdict that got through */
	uint32_t given[PK_ALERTS_PER_RULE];
	uint32_t count;
	bool has_frozen;
};

/* Made when the rule first matches. */
struct pk_rule_state {
	struct pk_windows windows;
	struct pk_sequence sequence;
	struct pk_throttle throttle;
	bool has_fired;
	double points; /* its part of the score */
	uint64_t scored_at;
	struct pk_rule_state *next; /* among the retired */
};

/* A rule that fired, or a threshold of the score that was crossed. */
struct pk_finding {
	const struct pk_rule *rule; /* NULL for the score */
	enum pk_action action;
	uint64_t key;
	struct pk_tally tally;
	uint64_t held;
};

struct pk_engine {
	struct pk_policy *policy;
	pk_verdict_fn *on_verdict;
	pk_denial_fn *on_denial;
	void *context;

	uint64_t now; /* the latest time of any event */
	uint64_t order;
	bool freeze_instead; /* of killing */
	bool killed;
	bool has_counted; /* these two: in the tallies, since their last save began */
	bool has_changed;
	uint32_t save_next; /* the record that a save of them has got to; 0 makes it begin anew */
	char kill_rule[PK_RULE_ID_MAX]; /* these two pick the kill's evidence */
	uint64_t kill_key;

	double score;
	uint64_t scored_at;
	const char *last_scorer; /* only while an event is being judged */
	struct pk_throttle score_throttle;

	struct pk_rule_state **states; /* in the order of the policy's rules */
	struct pk_rule_state
		*retired; /* of rules that are gone; each event frees one, as that is slow */
	struct pk_processes processes;
	struct pk_names names;
	struct pk_mistakes mistakes;
	struct pk_pipes pipes;
	struct pk_meter meter;
	struct pk_report report;
	struct pk_tool_calls calls;
	struct pk_stream stream;
	/* Apart, so that a flood of what only counts does not hide how the score rose. */
	struct pk_evidence counted;
	struct pk_evidence fired;
};

/* All of a policy that the tallies depend on, but for its rules. */
struct pk_policy_summary {
	uint64_t digest;
	uint64_t half_life;
	const char *tool_names[PK_TOOLS_MAX];
};

struct pk_policy_summary pk_policy_summarize(const struct pk_policy *policy);
/* Carries tallies that were made under `old` over to the engine's policy. */
void pk_engine_carry_over(struct pk_engine *engine, const struct pk_policy_summary *old);
/* The place of the rule with this digest among the policy's, or -1. */
int pk_engine_find_rule(const struct pk_engine *engine, uint64_t digest);
void pk_engine_clear_tallies(struct pk_engine *engine);

/* The event's call, or NULL. `event` may be NULL too. */
struct pk_tool_call *pk_engine_call_of(const struct pk_engine *engine,
				       const struct pk_event *event);
/* `line` is the view's scratch. */
struct pk_view pk_engine_view(const struct pk_engine *engine, const struct pk_event *event,
			      struct pk_image *image, char line[PK_LINE_MAX]);
/* Gives the finding's verdict, unless it is an alert that repeats a recent one. */
void pk_engine_decide(struct pk_engine *engine, struct pk_view *view, struct pk_finding *finding,
		      struct pk_throttle *throttle);
uint64_t pk_score_threshold(const struct pk_rules *rules, enum pk_action action);
