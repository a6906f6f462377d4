/* The first process of a call: from its birth in the call's cgroup to its exec. */
#pragma once

#include "launch/session.h"

struct pk_command_plan {
	const struct pk_api_request *request;
	const struct pk_user *user;
	bool is_roots; /* root has asked for it */
	int caller;    /* this and the next are directories in /proc */
	int init;
	int cgroup;
	int stdio[3];
	int ruleset; /* Landlock's, or -1 */
};

/*
 * Returns its pid, and in *channel a socket to it. It sends a byte once it is in the cgroup, and
 * then waits for the call's id. After that the socket closes at its exec, or brings a struct
 * pk_error. With `by_moving`, it is born outside and then moves in, which takes longer.
 */
pid_t pk_command_start(const struct pk_command_plan *plan, bool by_moving, int *channel);
