/*
 * What a policy's names lead to in one view of the files. That is its `resolved` section, so a
 * policy that is recorded or saved means the same wherever it is loaded again.
 */
#pragma once

#include "policy/string_list.h"

#define PK_LINKS_KEY "resolved"

enum pk_link_kind {
	/* Real paths. For an applet, its name. None for the real path of a binary. */
	PK_LINK_PROGRAM,
	PK_LINK_SCRIPT, /* the same, where one of them begins with "#!" or is yet to be made */
	PK_LINK_PATH,	/* the real path, or the pattern with its directory made real */
	PK_LINK_HOST,	/* the addresses that need no DNS */
	PK_LINK_KINDS,
};

extern const char *const pk_link_kind_names[PK_LINK_KINDS];

struct pk_link {
	const char *name;
	struct pk_strings targets;
};

/* A program or a path that the policy names. */
struct pk_link_request {
	struct pk_link_request *next;
	enum pk_link_kind kind;
	const char *name;
	bool only_denies; /* so that a forged link gains nothing */
};

struct pk_links {
	struct pk_link_table {
		struct pk_link *items; /* by name */
		size_t count;
	} of[PK_LINK_KINDS];
	struct pk_link_request *requests;
	const char *json; /* the section; NULL if there is none */
};

const struct pk_link *pk_links_find(const struct pk_links *links, enum pk_link_kind kind,
				    const char *name);
