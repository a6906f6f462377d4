/* What many runs of one kind of task had in common, as `picket learn --baseline` prints it. */
#pragma once

#include "policy/read.h"

#define PK_BASELINE_VERSION 1
#define PK_BASELINE_RUNS_MAX 100000
#define PK_BASELINE_ENTRIES_MAX 1024 /* in one list */
#define PK_BASELINE_DIGEST_SIZE 13
#define PK_BASELINE_ANY_DEPTH "/**"

enum pk_baseline_list {
	PK_BASELINE_STARTS,	  /* "make > cc" */
	PK_BASELINE_DESTINATIONS, /* "example.com:443" */
	PK_BASELINE_LOOKUPS,
	PK_BASELINE_DIRECTORIES,
	PK_BASELINE_LISTS,
};

extern const char *const pk_baseline_list_names[PK_BASELINE_LISTS];

/* In an entry, "*" is any part of one name, "#" is a number, and a last name "**" is any depth. */
struct pk_baseline_entries {
	struct pk_strings all; /* no items: the list is not judged */
	size_t plain;	       /* the first so many are no patterns, and are in order */
};

struct pk_baseline_range {
	uint64_t novel_above; /* PK_UNLIMITED where it is not judged */
	uint64_t runs_above;
};

struct pk_baseline {
	uint64_t runs;
	uint64_t threshold; /* what fewer runs had was left out */
	struct pk_baseline_entries lists[PK_BASELINE_LISTS];
	struct pk_strings rare; /* the digests of all that was; no items if they are not known */
	struct pk_baseline_range ranges[PK_RESOURCES];
};

/* Puts each file that a `baseline` names in its place, and counts it among the policy's. */
int pk_baseline_inline(struct pk_doc_reader *reader, struct pk_node *source, bool from_files);
pk_read_fn pk_read_baseline; /* const struct pk_baseline * */

bool pk_baseline_matches(const char *pattern, const char *text);
/* Whether the list has nothing like it. A list that is not judged lacks nothing. */
bool pk_baseline_lacks(const struct pk_baseline *baseline, enum pk_baseline_list list,
		       const char *text);
/* For what the list lacks: whether some run may have had it all the same. */
bool pk_baseline_may_be_rare(const struct pk_baseline *baseline, enum pk_baseline_list list,
			     const char *text);
const char *pk_baseline_digest(enum pk_baseline_list list, const char *text,
			       char digest[PK_BASELINE_DIGEST_SIZE]);
