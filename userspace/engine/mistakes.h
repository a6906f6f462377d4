/*
 * Tells which denied acts on files are one mistake, and which entry would allow them in any run.
 * A tool's own directory, such as `.git`, is one, and so is a tree that the sandbox has made.
 */
#pragma once

#include "base/codec.h"
#include "policy/policy.h"

#define PK_MADE_MAX 128

/* What the sandbox has made where it may not, by the hashes of the paths. A zeroed one is empty. */
struct pk_mistakes {
	uint64_t (*made)[PK_MADE_MAX];
	uint64_t count;
};

struct pk_mistake_text {
	char mistake[PK_FILE_PATH_MAX + 2];
	char exception[PK_FILE_PATH_MAX + 2];
};

void pk_mistakes_release(struct pk_mistakes *mistakes);
/* Fills in the event's `mistake` and `exception`, which point into `text`. */
void pk_mistakes_place(struct pk_mistakes *mistakes, const struct pk_files *files,
		       struct pk_event *event, struct pk_mistake_text *text);
void pk_mistakes_code(struct pk_mistakes *mistakes, struct pk_codec *codec);

/* How much of the path lies before its first component that looks made up for one run. */
size_t pk_path_stable_part(const char *path);
/* Whether an entry of a list could name just this path. */
bool pk_path_can_be_listed(const char *path);
