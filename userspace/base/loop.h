/* Small comforts on top of libevent. */
#pragma once

#include <event2/event.h>

#include "base/clock.h"
#include "base/macro.h"

PK_DEFINE_CLEANUP(struct event *, event_free)
PK_DEFINE_CLEANUP(struct event_base *, event_base_free)

/* Arms a timer, or an event's timeout. */
static inline int pk_loop_after(struct event *event, uint64_t delay)
{
	struct timeval timeout = {(time_t)(delay / PK_SEC),
				  (suseconds_t)(delay % PK_SEC / PK_USEC)};

	return event_add(event, &timeout) < 0 ? -ENOMEM : 0;
}
