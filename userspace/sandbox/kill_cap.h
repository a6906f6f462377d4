/* The cap on automatic kills. Past it, a sandbox that has earned a kill is frozen instead. */
#pragma once

#include "base/macro.h"

#define PK_CAP_MAX 1024

struct pk_kill_cap {
	uint32_t per_minute; /* 0: there is none */
	uint64_t kills;
	uint64_t times[PK_CAP_MAX]; /* of the last few */
};

void pk_kill_cap_count(struct pk_kill_cap *cap, uint64_t now);
/* Until this time the cap is reached. It may be 0, or past. */
uint64_t pk_kill_cap_until(const struct pk_kill_cap *cap);
