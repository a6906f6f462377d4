/* Judges a recorded run again, under its own policy or another. */
#pragma once

#include "recording/recording.h"

struct pk_replay {
	struct pk_recording *recording;
	struct pk_policy *policy; /* NULL for the recording's own */
	bool fixed_phase;	  /* in place of the recorded phases, `phase` holds throughout */
	const char *phase;	  /* NULL for none */
	/* Each may be NULL. They get the replay, with the last three members set. */
	void (*on_event)(struct pk_replay *replay, const struct pk_event *event);
	void (*on_verdict)(struct pk_replay *replay, const struct pk_verdict *verdict);
	void *context;
	const char *label; /* shown with the progress on a terminal; NULL for none */

	struct pk_engine *engine;
	struct pk_policy *in_force;
	uint64_t time; /* of the latest event */
};

/*
 * Another policy is put in the phase that the run was in, by name, or else in its own `phase`. If
 * it lacks that one, the replay fails there. Appends to `lacks` one line for each thing that the
 * recording cannot tell.
 */
int pk_replay_run(struct pk_replay *replay, struct pk_buf *lacks, struct pk_error *error);
/* Writes each line to stderr, after the file's name. */
void pk_replay_tell(const char *file, const struct pk_buf *lines);
