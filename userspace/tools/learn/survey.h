/* What recorded runs were seen to need. */
#pragma once

#include "base/hash.h"
#include "tools/replay/replay.h"

/* Lists for the whole sandbox are at this index, after those of the tools. */
#define PK_WHOLE PK_TOOLS_MAX
#define PK_SURVEY_WORDS_MAX 1024

/* A set of strings, each with a bit for every scope in which it was seen. */
struct pk_word {
	UT_hash_handle hh;
	uint32_t scopes;
	char text[];
};

/* What was needed in one phase, or in none. Scopes go by that phase's tools. */
struct pk_needs {
	bool seen; /* some run did something there */
	struct pk_word *dests;
	struct pk_word *programs;
	struct pk_word *asked;	 /* names that were looked up */
	struct pk_word *reached; /* and those whose address was then used */
	struct pk_usage peak;
};

/* Set `policy`, which names the tools and the phases, and zero the rest. */
struct pk_survey {
	struct pk_policy *policy;
	struct pk_needs alone;
	struct pk_needs phases[PK_PHASES_MAX]; /* in the policy's order */
	struct pk_word *asked;		       /* in any phase */
	struct pk_word *answered;	       /* names that led to an address */
	struct pk_word *refused;	       /* sentences on what is not to be learned */
	bool overflowed;

	/* Of the run at hand. */
	const struct pk_policy *in_force;
	struct pk_needs *needs;
	struct pk_survey_address *addresses;
	uint64_t processes;
};

void pk_survey_release(struct pk_survey *survey);
/* Appends to `lacks` what the recording cannot tell. */
int pk_survey_add(struct pk_survey *survey, struct pk_recording *recording, const char *label,
		  struct pk_buf *lacks, struct pk_error *error);

struct pk_word *pk_word_find(struct pk_word *words, const char *text);
/* NULL, and `overflowed` is set, if there is no room. */
struct pk_word *pk_survey_note(struct pk_survey *survey, struct pk_word **words, const char *text,
			       uint32_t scopes);
