/* Kills a cgroup, and goes on until it is seen to be empty. */
#pragma once

#include "base/loop.h"

struct pk_kill;

/*
 * Called from the loop: with `empty` false, once, if the tasks outlast our patience; and with
 * `empty` true when they are gone, which may be never. It may free the kill.
 */
typedef void pk_kill_fn(void *context, bool empty);

/* The first signal goes before this returns, even if it then fails. Borrows `cgroup`. */
int pk_kill_start(struct event_base *loop, int cgroup, pk_kill_fn *done, void *context,
		  struct pk_kill **result);
void pk_kill_free(struct pk_kill *kill);

/* The same for a process with nothing else to do. Returns whether the cgroup is empty. */
bool pk_kill_and_wait(int cgroup);
