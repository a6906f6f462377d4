/*
 * Names, level by level, each with the runs that had it. Where the runs show that a name varies,
 * it gives way to a pattern.
 */
#pragma once

#include "base/hash.h"
#include "policy/arena.h"

/* The kinds of pattern, from the narrowest. */
enum pk_variation {
	PK_VARIES_IN_NUMBERS = 1 << 0, /* "case#" */
	PK_VARIES_AFTER_STEM = 1 << 1, /* "pip-*" */
	PK_VARIES_WHOLLY = 1 << 2,     /* "*", and ".*" */
	PK_VARIES_WIDELY = 1 << 3,     /* the same, for too many steady names to list */
};

struct pk_name_node {
	UT_hash_handle hh;
	struct pk_name_node *children;
	const char *name;
	uint64_t *runs;	 /* a bit for each that had something here or below */
	uint64_t *ended; /* and for each that had just this */
};

/* Set the first three, and zero the rest. */
struct pk_name_tree {
	size_t runs;
	size_t steady; /* a name that fewer runs had is one of a kind */
	size_t quorum; /* of runs with such names, for a pattern to take their place */
	struct pk_name_node root;
	struct pk_arena arena;
	bool failed;
};

void pk_name_tree_release(struct pk_name_tree *tree);

static inline size_t pk_runs_words(size_t runs)
{
	return (runs + 63) / 64;
}

/* `bits` may be NULL. */
size_t pk_runs_count(const uint64_t *bits, size_t runs);

/* The child with that name, which those runs had too. `parent` is NULL, as is this, on failure. */
struct pk_name_node *pk_name_tree_add(struct pk_name_tree *tree, struct pk_name_node *parent,
				      const char *name, size_t len, const uint64_t *runs);
void pk_name_tree_end(struct pk_name_tree *tree, struct pk_name_node *node, const uint64_t *runs);

/* From `node` down. The order in which the names came makes no difference. */
void pk_name_tree_generalize(struct pk_name_tree *tree, struct pk_name_node *node,
			     unsigned int variations);
