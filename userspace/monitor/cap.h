/* The cap on automatic kills. Past it, a sandbox that has earned a kill is frozen instead. */
#pragma once

#include "base/macro.h"

#define PK_CAP_MAX 1024

struct pk_monitor;

struct pk_cap {
	uint32_t per_minute; /* 0: there is none */
	uint64_t kills;
	uint64_t times[PK_CAP_MAX]; /* of the last few */
};

void pk_cap_set(struct pk_monitor *monitor, uint32_t per_minute);
void pk_cap_count_kill(struct pk_monitor *monitor);
bool pk_cap_is_reached(const struct pk_monitor *monitor);
