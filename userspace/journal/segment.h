/*
 * The journal's files. Each segment is named for the `seq` of its first record and keeps that
 * number for life, so rotation renames nothing, and even an empty one tells where `seq` stands.
 */
#pragma once

#include "base/macro.h"

#define PK_SEGMENT_PLAIN ".jsonl"
#define PK_SEGMENT_PACKED ".jsonl.gz"
#define PK_SEGMENT_NAME 40
#define PK_SEGMENT_SCRATCH "packing.tmp" /* an archive in the making */

/* Both forms exist for a moment at the end of compression, and hold the same records. */
struct pk_segment {
	uint64_t first;
	bool packed;
};

/* Oldest first, and plain before packed. */
struct pk_segments {
	struct pk_segment *items;
	size_t count;
};

int pk_segments_list(int dir, struct pk_segments *segments);
void pk_segments_release(struct pk_segments *segments);

const char *pk_segment_name(struct pk_segment segment, char name[PK_SEGMENT_NAME]);
/* Opens whichever form exists, for reading, and says which. Returns the descriptor. */
int pk_segment_open(int dir, struct pk_segment *segment);
/* Makes a file that is readable by whoever may enter `dir`. Returns the descriptor. */
int pk_segment_create(int dir, const char *name, int flags);
