/* The kernel takes seconds to remove a set of narrow hooks, and makes whoever closes them wait. */
#pragma once

#include "base/buf.h"

/* Closes the descriptors in `fds` on a thread of its own, and leaves `fds` empty. */
void pk_async_close(struct pk_buf *fds);
