#pragma once

#include "daemon/daemon.h"

/*
 * Reads the config and the policies again, and puts all of them in force or none. Logs either.
 * Returns how many sandboxes have another policy now.
 */
int pk_reload(struct pk_daemon *daemon, struct pk_error *error);
