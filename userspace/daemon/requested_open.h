/* The sandboxes on request, as a daemon starts and stops. */
#pragma once

#include "daemon/context.h"

/* Takes up an earlier daemon's. Call it after the watches, and before the containers. */
int pk_requested_open(struct pk_daemon *daemon, struct pk_error *error);
void pk_requested_close(struct pk_requested_set *set);
