/* The end of a sandbox on request: by `rm`, by its lease, or with the cgroup that it adopted. */
#pragma once

#include "daemon/requested.h"

/*
 * Kills what is left, writes its `end` with this outcome, removes what was made for it, and frees
 * `requested`: all in later turns of the loop. Twice is as good as once.
 */
int pk_remove(struct pk_requested *requested, const char *outcome);
/* Only the last step, as for a daemon that stops. */
void pk_remove_from_memory(struct pk_requested *requested);

/* Answers with its last report. */
pk_request_fn pk_request_remove;
/* As in struct pk_observer. */
void pk_remove_on_release(struct pk_daemon *daemon, struct pk_sandbox *sandbox);
