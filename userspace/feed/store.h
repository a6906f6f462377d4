/* One feed's directory, `name` within `parent`, from the side that writes it. */
#pragma once

#include "base/buf.h"

/* Whole lines that follow those of the file, but for `skipped` in between. Zeroed, it is empty. */
struct pk_feed_lines {
	struct pk_buf text;
	uint64_t skipped;
};

/* Adds whole lines, and gives up the oldest if there are too many. */
void pk_feed_lines_add(struct pk_feed_lines *lines, const char *text, size_t len);

/* Makes it if need be, and empties it unless it is of this incarnation. Returns a descriptor. */
int pk_feed_store_open(int parent, const char *name, const char *id);
/* All of them, or none. */
int pk_feed_store_append(int dir, const struct pk_feed_lines *lines);
int pk_feed_store_remove(int parent, const char *name);

/* Puts a file that anyone can read in the place of `name`, in one step. */
int pk_feed_store_replace(int dir, const char *name, const struct pk_buf *content, mode_t mode);
/* Opens a directory that anyone can read, and first makes it if need be. */
int pk_feed_store_directory(int parent, const char *name);
