/* Tells systemd that we are ready, and goes on telling it that the loop turns. */
#pragma once

#include "base/loop.h"

/* With no systemd, does nothing. Returns the watchdog's timer, to be freed, or NULL. */
struct event *pk_notify_ready(struct event_base *loop);
