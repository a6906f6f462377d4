/* How the exporter gives up root. */
#pragma once

#include "base/error.h"

/*
 * If this is root, becomes `user`, or if that is NULL a user of this instance's own, who gets the
 * directory `cursors` and leave to read `journal`. Then, root or not, bars writes to any other
 * directory, where the kernel has Landlock. Call it before any thread starts.
 */
int pk_privileges_drop(const char *user, int journal, int cursors, struct pk_error *error);

/* Only says whether pk_privileges_drop() would accept `user`. */
int pk_privileges_check(const char *user, struct pk_error *error);
