/* Who writes to whom, from the pipes that programs have as their input and output at an exec. */
#pragma once

#include "model/event.h"

#define PK_PIPE_ENDS 64 /* programs that are remembered; those that have ended go first */

/* A zeroed one is empty. */
struct pk_pipes {
	struct pk_pipe_end *ends;
	size_t count;
	uint64_t added;
};

typedef void pk_pipe_fn(void *context, const struct pk_event *pipe);

void pk_pipes_release(struct pk_pipes *pipes);
/*
 * Learns from an exec or an exit. Each pair of a reader and a feeder that is new gives a `pipe`
 * event, whichever of the two started first, and however many programs lie between them.
 */
void pk_pipes_note(struct pk_pipes *pipes, const struct pk_event *event, pk_pipe_fn *emit,
		   void *context);
