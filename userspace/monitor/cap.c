#include "monitor/cap.h"

#include "monitor/monitor.h"

#define MINUTE (60 * PK_SEC)

/* The tripwires go by the same time, which passes even if the daemon dies. */
static void publish(struct pk_monitor *monitor)
{
	const struct pk_cap *cap = &monitor->cap;
	uint64_t until = 0;

	if (cap->per_minute && cap->kills >= cap->per_minute)
		until = cap->times[(cap->kills - cap->per_minute) % PK_CAP_MAX] + MINUTE;
	PK_STORE(monitor->shared->no_kills_until, until);
}

void pk_cap_set(struct pk_monitor *monitor, uint32_t per_minute)
{
	monitor->cap.per_minute = per_minute;
	publish(monitor);
}

void pk_cap_count_kill(struct pk_monitor *monitor)
{
	monitor->cap.times[monitor->cap.kills++ % PK_CAP_MAX] = pk_clock_now();
	publish(monitor);
}

bool pk_cap_is_reached(const struct pk_monitor *monitor)
{
	uint64_t until = monitor->shared->no_kills_until;

	return until && pk_clock_now() < until;
}
