/*
 * Every engine starts a container in two steps: `RUNTIME create` leaves its first process waiting
 * in its cgroup, and `RUNTIME start ID` lets that run the workload. fanotify holds the second exec.
 */
#pragma once

#include <limits.h>

#include "container/settings.h"

/* Returns the fanotify descriptor. Closing it lets go of all that it holds. */
int pk_hold_open(void);
/* From now on, holds each exec of the runtimes that exist. An upgrade makes new files. */
void pk_hold_mark(int hold, const struct pk_container_settings *settings);
void pk_hold_unmark(int hold);

/* Takes the next held exec: the descriptor that stands for it, and its thread. -EAGAIN if none. */
int pk_hold_next(int hold, uint32_t *thread);
/* Closes `exec`. */
void pk_hold_answer(int hold, int exec, bool allow);

/* Whether the held thread is about to run `... start ID`. */
bool pk_hold_is_start(uint32_t thread, char id[NAME_MAX + 1]);
