/*
 * The lists of files, as what Landlock can say: rights on files that exist, which hold for all that
 * is below them. Where that cannot be exact it grants too much, and says so. It reads a
 * filesystem, and so can hang.
 */
#pragma once

#include "base/buf.h"
#include "policy/files.h"

struct pk_grant_plan {
	uint32_t refuses; /* PK_ACCESS_READ and _WRITE, if some of that kind is not granted */
	struct pk_file_grant {
		char *path;	 /* with no link in it: "" is the root */
		uint32_t access; /* one of those two */
		enum pk_grant_extent {
			PK_GRANT_TREE,
			PK_GRANT_FILE,
			PK_GRANT_LISTING, /* of each directory in the tree, and no file */
		} extent;
	} * grants;
	size_t count;
	/* Phrases, each with its NUL. */
	struct pk_buf left_out;	    /* what the lists deny, and this grants */
	struct pk_buf also_refused; /* what they allow, and this does not */
};

/*
 * Looks under `root` with the thread's own rights. `user` will run under the plan, and is NULL if
 * those rights are that user's. Release `plan` even after a failure.
 */
int pk_grants_plan(const struct pk_files *files, int root, const struct pk_credentials *user,
		   struct pk_grant_plan *plan);
void pk_grants_release(struct pk_grant_plan *plan);

#define pk_phrases_for_each(phrase, buf)                                                    \
	for (const char *phrase = pk_buf_str(buf); (phrase) < pk_buf_str(buf) + (buf)->len; \
	     (phrase) += strlen(phrase) + 1)
