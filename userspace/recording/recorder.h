/* Writes all that an engine is fed, so that the run can be judged again. Secrets are masked. */
#pragma once

#include "engine/engine.h"

struct pk_recorder;

/* Of the file. A recording that reaches it ends there, as one that was cut off. */
#define PK_RECORDING_SIZE_MAX (UINT64_C(1) << 30)

struct pk_recorded_run {
	struct pk_policy *policy;
	const char *sandbox; /* the members of a record's "sandbox", as JSON */
	uint64_t start;	     /* monotonic */
	uint64_t clock_offset;
	const char *search; /* as in struct pk_resolv */
};

/* Writes to a duplicate of `fd`. It never waits for a pipe: a slow reader gets a cut recording. */
int pk_recorder_new(int fd, const struct pk_recorded_run *run, struct pk_recorder **recorder);
/* Without pk_recorder_finish(), the recording reads as cut off. */
void pk_recorder_free(struct pk_recorder *recorder);
PK_DEFINE_CLEANUP(struct pk_recorder *, pk_recorder_free)

/* These take NULL for a run that is not recorded. A failure is kept for pk_recorder_finish(). */
void pk_recorder_add(struct pk_recorder *recorder, const struct pk_event *event);
/* Takes every verdict, and writes those that were reached elsewhere, which no replay could reach
 * itself. */
void pk_recorder_note(struct pk_recorder *recorder, const struct pk_verdict *verdict);
/* Before the call's first event, so that a replay's records have its tool and its trace too. */
void pk_recorder_add_call(struct pk_recorder *recorder, const struct pk_tool_call *call);
/* Whenever the engine is given another policy or phase. The same one again adds nothing. */
int pk_recorder_set_policy(struct pk_recorder *recorder, const struct pk_policy *policy);
/*
 * Makes the file, at the size that it then has, a whole recording of the run so far. It needs no
 * end frame, and the recorder goes on. A copy that has some of the later bytes reads as cut off.
 */
int pk_recorder_flush(struct pk_recorder *recorder);
int pk_recorder_finish(struct pk_recorder *recorder);
