/* Shuts the doors that a command would inherit, and that the hooks cannot watch. */
#pragma once

#include "base/error.h"

/* Closes each IP or packet socket but stdio, and gives the inodes of those that stdio holds. */
void pk_isolate_sockets(uint64_t stdio_inodes[3]);

/* Hides the host's helpers, if it has any, in a mount namespace that this process then shares. */
int pk_isolate_helpers(struct pk_error *error);

/* Keeps this process and its descendants from typing into a terminal that it was given. */
int pk_isolate_terminal(void);
