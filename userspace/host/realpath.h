/* Where a path leads under some root, for a tree in which others may have been making links. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/macro.h"

struct pk_real_path {
	char text[PATH_MAX]; /* absolute, with no final slash: "" is the root */
	bool exists;	     /* if not, `text` ends with what was not found, as it was written */
	struct stat info;
};

/*
 * Opens nothing but with O_PATH, and never leaves `root`. -ESTALE: it leads through a link that was
 * made after the wall time `believed_until`, or through one of /proc's, which differ by reader.
 */
int pk_real_path(int root, const char *path, uint64_t believed_until, struct pk_real_path *real);
/* No symlink is followed. */
int pk_real_path_open(int root, const char *path, int flags);
bool pk_changed_after(const struct stat *info, uint64_t time);
