/* Finds the journal's last records from its end. */
#pragma once

#include "journal/filter.h"
#include "journal/reader.h"

/*
 * Returns 1 with a cursor that has at least `count` matching records after it, and few more; or 0
 * if the whole journal has not so many. `count` must not be 0.
 */
int pk_recent_find(int dir, const struct pk_filter *filter, uint64_t count,
		   struct pk_cursor *cursor);
