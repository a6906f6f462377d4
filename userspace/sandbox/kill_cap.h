/* The cap on automatic kills. Past it, a sandbox that has earned a kill is frozen instead. */
#pragma once

#include "base/macro.h"
#include "bpf/wire.h"

void pk_kill_cap_count(struct pk_recent_kills *kills, uint64_t now);
/* Until this time the cap is reached. It may be past, and is 0 if `per_minute` is. */
uint64_t pk_kill_cap_until(const struct pk_recent_kills *kills, uint32_t per_minute);
