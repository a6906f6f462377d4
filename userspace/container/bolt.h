/*
 * Reads a bbolt database, in which containerd and Podman keep their labels. Its owner holds the
 * lock for good, so this takes none, and reads again if a commit came in between.
 */
#pragma once

#include "base/buf.h"

/*
 * `path` is names of buckets and then a key, and ends with NULL. Gives the key's value; or, if
 * that is a bucket too, each of its keys and values as a string with a NUL.
 */
int pk_bolt_get(const char *file, const char *const *path, struct pk_buf *out);
