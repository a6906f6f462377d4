/* Nothing tells when a zombie is reaped, so a worker counts them for the sandboxes that ask. */
#pragma once

#include "monitor/state.h"

void pk_census_ask(struct pk_monitor *monitor);
/* The callback of monitor->census_timer. */
void pk_census_take(evutil_socket_t fd, short what, void *context);
