#include "sandbox/kill_cap.h"

#include "base/clock.h"

void pk_kill_cap_count(struct pk_kill_cap *cap, uint64_t now)
{
	cap->times[cap->kills++ % PK_CAP_MAX] = now;
}

uint64_t pk_kill_cap_until(const struct pk_kill_cap *cap)
{
	if (!cap->per_minute || cap->kills < cap->per_minute)
		return 0;
	return cap->times[(cap->kills - cap->per_minute) % PK_CAP_MAX] + 60 * PK_SEC;
}
