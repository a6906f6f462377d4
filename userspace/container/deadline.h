/* A timer that has the kernel kill this process. It works on one that is stopped or frozen too. */
#pragma once

#include <signal.h>

#include "base/clock.h"

/* How long an unselected container's start can wait for any one step of ours. */
#define PK_SCOUT_PATIENCE (5 * PK_SEC)

static inline void pk_deadline_move(timer_t timer, uint64_t delay)
{
	struct itimerspec when = {.it_value = {(time_t)(delay / PK_SEC), (long)(delay % PK_SEC)}};

	timer_settime(timer, 0, &when, NULL);
}

/* A process that cannot have one must hold nobody up, and so ends here. */
static inline timer_t pk_deadline_new(uint64_t delay)
{
	struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
	timer_t timer = NULL;

	if (timer_create(CLOCK_MONOTONIC, &death, &timer) < 0)
		raise(SIGKILL);
	pk_deadline_move(timer, delay);
	return timer;
}
