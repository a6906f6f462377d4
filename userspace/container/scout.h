/*
 * The process that finds containers for the daemon. It is apart so that no engine's files can delay
 * a kill, and so that an unselected container's start never waits for the daemon.
 *
 * Its standard input is a socket to the daemon. It ends when that does, and sends these on it:
 */
#pragma once

#include "container/inquiry.h"

#define PK_SCOUT_HOLDING 'h' /* from now on, starts are held */
#define PK_SCOUT_SWEPT 's'   /* the containers that were running have been dealt with */

int pk_scout_run(const struct pk_scout_config *config, struct pk_error *error);
