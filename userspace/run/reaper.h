/* A process that outlives picket only to see that the sandbox does not. */
#pragma once

#include "sandbox/sandbox.h"

struct pk_reaper {
	pid_t pid;
	int lifeline; /* it acts when this closes */
};

/* It shares the hooks' descriptors, so they stay in force until it has done. */
int pk_reaper_start(struct pk_sandbox *sandbox, const char *cgroup_path, struct pk_reaper *reaper);
/* Has it clear up, and waits for that. */
void pk_reaper_stop(struct pk_reaper *reaper);
