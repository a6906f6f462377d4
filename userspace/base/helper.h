/* The programs named picket-*, which link the libraries that the daemon must not load. */
#pragma once

#include <limits.h>

#include "base/error.h"

#define PK_HELPER_EXPORT "picket-export"
#define PK_HELPER_GVISOR "picket-gvisor"

/* Finds `name` beside the running binary, or in ../libexec/picket. */
int pk_helper_find(const char *name, char path[PATH_MAX], struct pk_error *error);
/* Whoever keeps the descriptor can start this version after an upgrade has replaced the file. */
int pk_helper_open(const char *name, struct pk_error *error);

/*
 * Starts that helper in a session of its own, with no signal blocked. Its descriptor N is fds[N],
 * or /dev/null where that is -1, and the only other is that of its own file. Returns a pidfd.
 */
int pk_helper_spawn(int helper, const char *const argv[], const int fds[], int count);
