/* Work on the kernel's tables that is for no one sandbox. Workers do all that can take long. */
#pragma once

#include "monitor/state.h"

/* Call at each tick. Returns true about once a second, when the slower tasks have their turn. */
bool pk_upkeep_tick(struct pk_monitor *monitor);
/* The callback of monitor->measure_timer. */
void pk_upkeep_measure(evutil_socket_t fd, short what, void *context);
