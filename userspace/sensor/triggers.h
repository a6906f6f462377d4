/* Harmless acts that fire the hooks. They run in a forked child, and so use only syscalls. */
#pragma once

#include "sensor/internal.h"

struct pk_trigger {
	const char *what;
	/* Returns whether it happened. NULL for what the probe does merely by existing. */
	bool (*act)(int cgroup);
	enum pk_proof_depth depth; /* the least that includes it */
	pk_program_ref hooks[20];
};

/* Ends with a zeroed row. There are fewer than 64. */
extern const struct pk_trigger pk_triggers[];

bool pk_trigger_lsm(int cgroup);
