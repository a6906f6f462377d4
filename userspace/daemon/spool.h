/* The recording of a sandbox on request. It goes through a pipe, so that no kill waits for a disk.
 */
#pragma once

#include "daemon/requested.h"

int pk_spool_start(struct pk_requested *requested, struct pk_policy *policy);
/* These two do nothing for a sandbox that is not being recorded. */
void pk_spool_stop(struct pk_requested *requested);
void pk_spool_note_policy(struct pk_requested *requested);

/* Answers with the name and the size of the file, once all that has happened is in it. */
pk_request_fn pk_request_recording;

/* As in struct pk_observer. The context is the daemon. */
void pk_spool_on_event(void *context, struct pk_sandbox *sandbox, const struct pk_event *event);
void pk_spool_on_verdict(void *context, struct pk_sandbox *sandbox,
			 const struct pk_verdict *verdict);
void pk_spool_on_call(void *context, struct pk_sandbox *sandbox, const struct pk_tool_call *call);
