/* A second source of events: the trace that a sandbox's own gVisor kernel sends. */
#pragma once

#include "gvisor/note.h"

struct pk_interface;
struct pk_sandbox;

/* -EINVAL: it has no kernel of its own. -EBUSY: it has a stream already. */
int pk_trace_attach(struct pk_sandbox *sandbox);
/* Returns false if the stream is to end: the note is no event, or its incarnation is over. */
bool pk_trace_take(struct pk_sandbox *sandbox, const struct pk_trace_note *note, size_t size);
/* The stream has ended. That is a `gap`, unless the sandbox does too. */
void pk_trace_detach(struct pk_sandbox *sandbox);
/* That interface is gated, so its connections are counted there. */
void pk_trace_note_interface(struct pk_sandbox *sandbox, const struct pk_interface *interface);

/* The rest is for this folder. Each may be called for any sandbox. */

/* Feeds whatever is waiting. */
void pk_trace_flush(struct pk_sandbox *sandbox);
/* Whether the last notes of a sandbox that has been removed are still worth waiting for. */
bool pk_trace_lingers(struct pk_sandbox *sandbox);
/* Gives the `gap` for a stream that went with an earlier daemon. */
void pk_trace_resume(struct pk_sandbox *sandbox);
void pk_trace_free(struct pk_sandbox *sandbox);
