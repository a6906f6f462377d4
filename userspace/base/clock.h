/* All times are nanoseconds. Events carry the monotonic clock, which is the kernel hooks' own. */
#pragma once

#include <stdint.h>
#include <time.h>

#define PK_USEC UINT64_C(1000)
#define PK_MSEC (1000 * PK_USEC)
#define PK_SEC (1000 * PK_MSEC)

static inline uint64_t pk_clock_read(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * PK_SEC + (uint64_t)now.tv_nsec;
}

static inline uint64_t pk_clock_now(void)
{
	return pk_clock_read(CLOCK_MONOTONIC);
}

/* What to add to a monotonic time to get the time since 1970. */
static inline uint64_t pk_clock_offset(void)
{
	return pk_clock_read(CLOCK_REALTIME) - pk_clock_now();
}

#define PK_TIME_TEXT 40

/* RFC 3339 in UTC with nine decimals, from nanoseconds since 1970. Returns `text`. */
const char *pk_clock_format(uint64_t time, char text[PK_TIME_TEXT]);
/* RFC 3339, or as people type it: a space for the T, no seconds, no time, no zone for local. */
int pk_clock_parse(const char *text, uint64_t *time);
