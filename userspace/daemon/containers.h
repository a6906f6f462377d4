/*
 * The containers that the start gate has brought. Its request for each is the sandbox's origin, so
 * the next daemon can name them before it starts, those that have ended since too.
 */
#pragma once

#include "daemon/context.h"

/* Call this before the monitor starts. */
int pk_containers_open(struct pk_daemon *daemon, struct pk_error *error);
void pk_containers_free(struct pk_containers *containers);

/* The policy that a sandbox should have now, or NULL if the one that it names is gone. */
const struct pk_binding *pk_containers_binding(const struct pk_daemon *daemon,
					       const struct pk_sandbox *sandbox);

/* For the monitor's observer, whose context is the daemon. */
void pk_containers_on_verdict(void *context, struct pk_sandbox *sandbox,
			      const struct pk_verdict *verdict);
void pk_containers_on_release(void *context, struct pk_sandbox *sandbox);

/* The start gate asks the first, which gives whether it is watched. picket 0.1.0 asks both. */
pk_request_fn pk_request_adopt, pk_request_unidentified;
