/*
 * How far one rule's sequence has got, for each process, lineage or call. Nothing is ever pushed
 * out: past the caps, and for an event with no owner, progress goes to a track that counts for all.
 */
#pragma once

#include "engine/evidence.h"
#include "engine/tool_calls.h"
#include "policy/rules.h"

#define PK_TRACKS_MAX 1024 /* for a sequence of two steps; a longer one has fewer */
#define PK_TRACK_OWNERS_MAX 8192

/* The steps up to one. Of all ways to get there, it is the one that began last. */
struct pk_stage {
	uint64_t began;
	struct pk_evidence steps; /* empty if it has not been reached */
};

/* A zeroed one is empty. */
struct pk_sequence {
	struct pk_track *common;
	struct pk_track_owner *owners;
	size_t tracks;
	uint64_t swept_at;
	bool overflowed;
};

struct pk_sequence_context {
	const struct pk_rule *rule;
	struct pk_processes *processes;
	const struct pk_tool_calls *calls;
	uint64_t now;
	uint64_t order; /* of the event */
};

void pk_sequence_release(struct pk_sequence *sequence, struct pk_processes *processes);
/*
 * What led up to the event, if that is the last step. `shared` says that it may be another owner's,
 * as there were too many. Ask before the event is fed, so that it is never two steps of one match.
 */
const struct pk_stage *pk_sequence_completed(const struct pk_sequence *sequence,
					     const struct pk_sequence_context *context,
					     struct pk_view *view, bool *shared);
/* Returns whether the event was any of the earlier steps. */
bool pk_sequence_feed(struct pk_sequence *sequence, const struct pk_sequence_context *context,
		      struct pk_view *view);
/* Learns from a fork, before it is judged, or from an exit, after. Returns whether it changed. */
bool pk_sequence_follow(struct pk_sequence *sequence, const struct pk_sequence_context *context,
			const struct pk_event *event);
/* For when another policy numbers the tools. */
void pk_sequence_forget_tools(struct pk_sequence *sequence);
void pk_sequence_code(struct pk_sequence *sequence, struct pk_processes *processes,
		      struct pk_codec *codec);
