/*
 * Every engine starts a container in two steps: `RUNTIME create` leaves its first process waiting
 * in its cgroup, and `RUNTIME start ID` lets that run the workload. fanotify holds the second exec.
 * It holds `RUNTIME run ID` too, which is both steps in one.
 */
#pragma once

#include <limits.h>
#include <sys/fanotify.h>

#include "base/buf.h"
#include "base/error.h"

/* Returns the fanotify descriptor. Its last close lets go of all that it holds. */
int pk_hold_open(void);
/* Begins or ceases to hold each exec of a file, which may be open with O_PATH. */
int pk_hold_mark(int hold, int file, bool held);
int pk_hold_unmark_all(int hold);

/*
 * Takes the next held exec, whose `pid` is a thread's. -EAGAIN if there is none. On any other
 * failure the kernel has refused one.
 */
int pk_hold_next(int hold, struct fanotify_event_metadata *exec);
/* Closes the exec's descriptor. */
int pk_hold_answer(int hold, const struct fanotify_event_metadata *exec, bool allow);

/* The real uid of whoever made the exec, or UINT32_MAX if that cannot be read. */
uint32_t pk_hold_caller(const struct fanotify_event_metadata *exec);
/* Whether the held thread is about to `start` or `run` a container: 1, 0 or a negative errno. */
int pk_hold_is_start(uint32_t thread, char id[NAME_MAX + 1]);
/* The same, and gives its arguments, each with a NUL. */
int pk_hold_read_start(uint32_t thread, char id[NAME_MAX + 1], struct pk_buf *line);

/* Holds an exec of a file of its own making, reads its arguments, and refuses it. */
int pk_hold_prove(struct pk_error *error);
