/* Starts picket-api, and again if it ends. The socket is ours, so no request is lost in between. */
#pragma once

#include "daemon/context.h"

int pk_api_helper_start(struct pk_daemon *daemon, struct pk_error *error);
/* Takes NULL. The requests that are under way go on, and wait for the next daemon. */
void pk_api_helper_stop(struct pk_api_helper *helper);

/* Refuses a connection of picket-api's that was made from inside any sandbox. */
pk_request_fn pk_request_admit;
