/* What happens to segments once they are complete: they are packed, and in the end removed. */
#pragma once

#include <zlib.h>

#include "journal/segment.h"

/* A zeroed one is idle. */
struct pk_packer {
	gzFile out;
	int in;
	int out_fd;
	uint64_t first;
};

/*
 * Packs about `bytes` more of the oldest plain segment before `active`: a little at a time, so
 * that no record waits long for it. Returns 0 once there is nothing left to pack, and else 1.
 */
int pk_packer_step(struct pk_packer *packer, int dir, uint64_t active, size_t bytes);
/* Gives up the work in hand, and removes what it, or a writer that was killed, left behind. */
void pk_packer_abort(struct pk_packer *packer, int dir);

/* Removes the oldest segments before `active` until the rest of those take at most `bytes`. */
int pk_archive_trim(int dir, uint64_t active, uint64_t bytes);
