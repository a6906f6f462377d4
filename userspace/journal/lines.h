/* The whole lines of one segment, plain or packed, while it may still be growing. */
#pragma once

#include <zlib.h>

#include "base/buf.h"
#include "journal/segment.h"

struct pk_lines {
	int fd;	       /* -1 while closed */
	gzFile packed; /* owns `fd`, if set */
	off_t offset;  /* of the end of `buf`, in a plain file */
	struct pk_buf buf;
	size_t used;
	bool overlong; /* inside a line that cannot be a record */
	bool passed;   /* set by the caller, who wants no more of this segment */
};

/* Replaces the segment that was open, unless it fails. */
int pk_lines_open(struct pk_lines *lines, int dir, uint64_t first);
void pk_lines_close(struct pk_lines *lines);

/* Returns 1 with a line that lasts until the next call, or 0 if there is no more for now. */
int pk_lines_next(struct pk_lines *lines, const char **line, size_t *len);
