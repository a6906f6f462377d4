#include "sandbox/kill_cap.h"

#include "base/clock.h"

void pk_kill_cap_count(struct pk_recent_kills *kills, uint64_t now)
{
	kills->times[kills->count++ % PK_CAP_MAX] = now;
}

uint64_t pk_kill_cap_until(const struct pk_recent_kills *kills, uint32_t per_minute)
{
	if (!per_minute || kills->count < per_minute)
		return 0;
	return kills->times[(kills->count - per_minute) % PK_CAP_MAX] + 60 * PK_SEC;
}
