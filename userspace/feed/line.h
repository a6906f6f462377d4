/* What a sandbox may be told of one of its denials. */
#pragma once

#include "base/buf.h"
#include "model/event.h"
#include "policy/policy.h"

/* Appends the feed's line for it, or nothing. `entry` is as for pk_denial_fn. */
void pk_feed_line(const struct pk_policy *policy, const struct pk_event *event, const char *entry,
		  struct pk_buf *out);
