/* The programs named picket-*, which link the libraries that the daemon must not load. */
#pragma once

#include "base/error.h"

/*
 * Finds `name` beside the running binary, or in ../libexec/picket. Returns a descriptor: whoever
 * keeps it goes on starting the helper of its own version after an upgrade has replaced the file.
 */
int pk_helper_open(const char *name, struct pk_error *error);

/*
 * Starts that helper in a session of its own, with no signal blocked. Its descriptor N is fds[N],
 * or /dev/null where that is -1, and the only other is that of its own file. Returns a pidfd.
 */
int pk_helper_spawn(int helper, const char *const argv[], const int fds[], int count);
