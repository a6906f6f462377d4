/* Takes the API's connections, and gives each a process, within the limits of its user. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Returns at SIGTERM, or when `lifeline` hangs up, which may be -1. Sessions go on. */
int pk_listener_run(const char *state_dir, gid_t group, int socket, int lifeline,
		    struct pk_error *error);
