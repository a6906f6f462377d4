/* Finds the containers whose start was not held: those that ran first, or under another runtime. */
#pragma once

#include "container/inquiry.h"

struct pk_sweep {
	const struct pk_scout_config *config;
	struct pk_buf known; /* what the last round found */
	struct pk_buf found;
};

/* Inquires into each that is new since the last round. */
void pk_sweep_round(struct pk_sweep *sweep);
