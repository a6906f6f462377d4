/* The latest events that met a rule, kept so that a verdict can show what led to it. */
#pragma once

#include "engine/process.h"

#define PK_EVIDENCE_MAX 24

struct pk_evidence_item {
	struct pk_event event; /* its strings are in `strings`, cut to fit; argv is the image's */
	struct pk_image *image;
	const char *name;
	uint64_t order; /* of the event, among all that the engine was fed */
	uint64_t key;	/* of the window that it counted in */
	uint64_t points;
	double score;  /* after the event */
	uint32_t step; /* of a sequence, from 1; or 0 */
	char rule[PK_RULE_ID_MAX];
	char strings[512];
};

/* A ring, which grows as it is first filled. A zeroed one is empty. */
struct pk_evidence {
	struct pk_evidence_item **slots;
	uint64_t added;
};

void pk_evidence_release(struct pk_evidence *evidence, struct pk_processes *processes);
/* Copies the event. The caller fills in the rest. NULL if memory ran out. */
struct pk_evidence_item *pk_evidence_add(struct pk_evidence *evidence,
					 struct pk_processes *processes,
					 const struct pk_view *view);
/* The same for an item of another ring, with its order and its step. */
struct pk_evidence_item *pk_evidence_copy(struct pk_evidence *evidence,
					  struct pk_processes *processes,
					  const struct pk_evidence_item *from);
/* From the oldest, at 0; NULL past the newest. */
struct pk_evidence_item *pk_evidence_at(const struct pk_evidence *evidence, size_t index);
void pk_evidence_code(struct pk_evidence *evidence, struct pk_processes *processes,
		      struct pk_codec *codec);
