/* One command in a fresh sandbox, with the monitor embedded. */
#pragma once

#include "policy/policy.h"
#include "sensor/choice.h"

struct pk_run_config {
	const char *policy;
	const char *phase;
	struct pk_strings allow;
	const char *user;
	const char *report;
	const char *record;
	bool quiet;
	struct pk_hook_choice hooks;
	char **argv;
};

/* Returns the exit status. If a signal ended the command, the same signal ends us. */
int pk_run(const struct pk_run_config *config);
