/* Answers that wait until a change is in force. */
#pragma once

#include "base/loop.h"

struct pk_monitor;

/*
 * Has the loop call `done` once the sandbox of this cgroup is settled or gone; with 0, each that
 * there is now. No sandbox can put that off for more than 20 s.
 */
int pk_monitor_when_settled(struct pk_monitor *monitor, uint64_t cgroup_id,
			    void (*done)(void *context, uint64_t ticket), void *context,
			    uint64_t ticket);

/* For the monitor's own use. The second calls nothing. */
void pk_waiters_check(evutil_socket_t fd, short what, void *context);
void pk_waiters_free(struct pk_monitor *monitor);
