/* The events that a policy sends to the journal, held to the sandbox's budget. */
#pragma once

#include "base/codec.h"
#include "model/view.h"
#include "policy/policy.h"

/* `type` is "event" or "gap". `context` is that of the verdicts, and `time` is an event's. */
typedef void pk_stream_fn(void *context, uint64_t time, const char *type, const char *members);

/* A zeroed one has its whole budget, and streams nothing. */
struct pk_stream {
	pk_stream_fn *emit;
	void *context;
	uint64_t paid_until; /* each event moves this on by its share of a second */
	uint64_t next_sample[PK_TOOLS_MAX + 1];
	uint64_t dropped;
	uint64_t report_due;
	bool changed; /* `dropped`; the owner clears it */
};

/* `now` is the latest time of any event. */
void pk_stream_offer(struct pk_stream *stream, const struct pk_stream_policy *policy,
		     struct pk_view *view, uint64_t now);
void pk_stream_flush(struct pk_stream *stream, uint64_t now);
void pk_stream_code(struct pk_stream *stream, struct pk_codec *codec);
