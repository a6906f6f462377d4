/* The start gate's processes. Whatever may hang runs in one that can be killed. */
#pragma once

#include <signal.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/macro.h"

/* A child that ends with us. It has only the standard descriptors, and so holds no start up. */
static inline pid_t pk_child_fork(void)
{
	pid_t parent = getpid();
	pid_t child = fork();

	if (child != 0)
		return child < 0 ? -errno : child;
	closefrom(STDERR_FILENO + 1);
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
		raise(SIGKILL);
	return 0;
}

/* A delay of 0 lifts it. */
static inline void pk_deadline_move(timer_t timer, uint64_t delay)
{
	struct itimerspec when = {.it_value = {(time_t)(delay / PK_SEC), (long)(delay % PK_SEC)}};

	timer_settime(timer, 0, &when, NULL);
}

/*
 * A timer that has the kernel kill this process, even if it is stopped or frozen. One that cannot
 * have the timer must hold nobody up, and so ends here.
 */
static inline timer_t pk_deadline_new(uint64_t delay)
{
	struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
	timer_t timer = NULL;

	if (timer_create(CLOCK_MONOTONIC, &death, &timer) < 0)
		raise(SIGKILL);
	pk_deadline_move(timer, delay);
	return timer;
}
