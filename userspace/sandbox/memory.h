/* A sandbox's memory, where no controller counts it. For workers. */
#pragma once

#include "base/buf.h"

/*
 * Sums up the processes. `unmapped` is the shared memory that the hooks have counted, which those
 * may or may not map. A figure above `limit` is a floor; one below it may be too high.
 */
int pk_memory_measure(const struct pk_buf *pids, uint64_t unmapped, uint64_t limit,
		      uint64_t *bytes);
