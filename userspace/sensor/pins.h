/* What a daemon leaves in the kernel. */
#pragma once

#include "base/error.h"

/* Removes every link and map that is pinned under `path`. It is no error if there are none. */
int pk_pins_detach(const char *path, struct pk_error *error);
