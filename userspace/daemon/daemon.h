/* The long-running monitor, with its journal and its control socket. */
#pragma once

#include "daemon/config.h"

/*
 * Returns after SIGTERM or SIGINT. The hooks stay in force, for the next daemon to take over.
 * A reload replaces what `config` holds.
 */
int pk_daemon_run(struct pk_daemon_config *config, const struct pk_config_source *source,
		  struct pk_error *error);
