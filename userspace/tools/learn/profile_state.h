/* The inside of a profile, for its own files only. */
#pragma once

#include "base/hash.h"
#include "engine/novelty.h"

/* A trait, as some runs had it. */
struct pk_seen {
	UT_hash_handle hh;
	const char *text;
	uint64_t runs[]; /* a bit for each */
};

struct pk_profile {
	size_t runs;
	size_t added;
	size_t without_writes;
	struct pk_seen *seen[PK_BASELINE_LISTS];
	struct pk_usage *peaks; /* of each run */
	struct pk_arena arena;
	size_t bytes;
};
