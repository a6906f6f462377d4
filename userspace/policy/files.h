/* The `files` section, compiled: each path that it names, with all that holds at and below it. */
#pragma once

#include "base/credentials.h"
#include "bpf/events.h"

#define PK_FILE_ENTRIES_MAX 1024 /* in one list */
#define PK_FILE_PATH_MAX 250

struct pk_file_entry {
	const char *path; /* absolute, with no final slash: "" is the root */
	bool is_prefix;	  /* it was followed by "*", and so covers each name that begins so */
	uint32_t forbids; /* enum pk_access_bit */
	uint32_t named;	  /* of those, what a deny entry below the root forbids */
	uint32_t denies;  /* those that the lists deny of this very path */
	uint32_t allows;
	/* What they say of an entry that leads here. Once compiled, it is among the two above. */
	uint32_t linked_denies;
	uint32_t linked_allows;
	const char *written; /* an entry of the lists that denies it, as it stands there */
	size_t parent; /* the index of the nearest entry above this one; the root's is its own */
	size_t last;   /* the index of the last entry that is below this one, or its own */
};

/* An entry that is no plain path or prefix. */
struct pk_file_pattern {
	const char *written;
	const char *base; /* the deepest directory that holds all that it covers: "" is the root */
	uint32_t denies;  /* enum pk_access_bit */
	uint32_t allows;
};

/* Each directory comes before what is in it. Unless there are none, the first is the root. */
struct pk_files {
	struct pk_file_entry *entries;
	size_t count;
	struct pk_file_pattern *patterns;
	size_t pattern_count;
	const char *set_names[PK_SETS_MAX]; /* NULL past the last. A pack's have a dot */
	size_t set_count;
	bool refuse;
	uint32_t forbids;		     /* anywhere */
	const struct pk_credentials *reader; /* the policy's */
};

/*
 * Takes entries with only their paths and what the lists say, among them the root, in any order.
 * `denied_anyway` holds where none of them says otherwise.
 */
void pk_files_compile(struct pk_files *files, uint32_t denied_anyway);

/* Whether the path is the directory, or is below it. */
bool pk_path_covers(const char *directory, const char *path);
/* The longest entry that is the path or a directory above it; NULL if there is none. */
const struct pk_file_entry *pk_files_find(const struct pk_files *files, const char *path);
/* The entry, from this one upward, for which it forbids `access`; NULL if no deny entry does. */
const struct pk_file_entry *pk_files_denier(const struct pk_files *files,
					    const struct pk_file_entry *entry, uint32_t access);
/* The first entry at or below the path that denies any of `denies`; with 0, just the first. */
const struct pk_file_entry *pk_files_first_below(const struct pk_files *files, const char *path,
						 uint32_t denies);
/* PK_F_DENIED and PK_F_CANARY, as far as the path alone can tell. */
uint32_t pk_files_judge(const struct pk_files *files, const char *path, enum pk_operation operation,
			bool write);
