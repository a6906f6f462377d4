/* The `files` section, compiled: each path that it names, with all that holds at and below it. */
#pragma once

#include "base/credentials.h"
#include "policy/files_automaton.h"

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
	uint32_t excepts;    /* of what it allows, that which a pattern denies */
	const char *written; /* an entry of the lists that denies it, as it stands there */
	size_t parent; /* the index of the nearest entry above this one; the root's is its own */
	size_t last;   /* the index of the last entry that is below this one, or its own */
};

/* An entry that is no plain path or prefix. One that begins with "~" makes two. */
struct pk_file_pattern {
	const char *written;
	const char *text; /* as in struct pk_glob */
	const char *base; /* the deepest directory that holds all that it covers: "" is the root */
	uint32_t denies;  /* enum pk_access_bit */
	uint32_t allows;
	bool linked; /* it is another one, with the symlinks in its base resolved */
};

/* What the policy's conditions could match. The first four are masks of sets. */
struct pk_files_wanted {
	uint32_t strictly; /* by a rule that does more than alert, or that asks what is new */
	uint32_t any;
	uint32_t reads;
	uint32_t writes[PK_OP_TRUNCATE + 1];
	uint32_t reads_too[PK_OP_TRUNCATE + 1]; /* only as reads, of acts that read and write */
	uint16_t modes;				/* a chmod that sets any of these bits */
	bool devices;
};

/* Each directory comes before what is in it. Unless there are none, the first is the root. */
struct pk_files {
	struct pk_file_entry *entries;
	size_t count;
	struct pk_file_pattern *patterns;
	size_t pattern_count;
	const char *set_names[PK_SETS_MAX]; /* NULL past the last. A pack's have a dot */
	size_t set_count;
	struct pk_glob *watched;
	size_t watched_count;
	uint32_t filled_sets;
	struct pk_automaton automaton;
	struct pk_files_wanted wanted;
	bool refuse;
	uint32_t patterns_forbid;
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
bool pk_file_entry_covers(const struct pk_file_entry *entry, const char *path);
/* The longest entry that is the path or a directory above it; NULL if there is none. */
const struct pk_file_entry *pk_files_find(const struct pk_files *files, const char *path);
/* The entry, from this one upward, for which it forbids `access`; NULL if no deny entry does. */
const struct pk_file_entry *pk_files_denier(const struct pk_files *files,
					    const struct pk_file_entry *entry, uint32_t access);
/* The first entry at or below the path that denies any of `denies`; with 0, just the first. */
const struct pk_file_entry *pk_files_first_below(const struct pk_files *files, const char *path,
						 uint32_t denies);
/* The pattern that decides against some of `access` to the path, or NULL. */
const struct pk_file_pattern *pk_files_pattern_against(const struct pk_files *files,
						       const char *path, uint32_t access);
/* By the number that the automaton has for it; NULL if that is no pattern's. */
const struct pk_file_pattern *pk_files_pattern_at(const struct pk_files *files, uint32_t number);
/* What the lists forbid of the path: enum pk_access_bit. */
uint32_t pk_files_forbidden(const struct pk_files *files, const char *path);
bool pk_set_is_packs(const char *name);
/* A bit for each watched set that the path is in. */
uint32_t pk_files_sets(const struct pk_files *files, const char *path);
/* Writes their names with blanks between, and returns them; NULL for none. */
#define PK_SET_NAMES_MAX (PK_SETS_MAX * PK_RULE_ID_MAX)
const char *pk_files_name_sets(const struct pk_files *files, uint32_t sets,
			       char names[PK_SET_NAMES_MAX]);
/* The reverse. A name that is no set's is passed over. */
uint32_t pk_files_sets_named(const struct pk_files *files, const char *names);
/* Whether the hooks have to look at files' paths. */
bool pk_files_are_followed(const struct pk_files *files);
/* PK_F_DENIED and PK_F_CANARY, as far as the path alone can tell. */
uint32_t pk_files_judge(const struct pk_files *files, const char *path, enum pk_operation operation,
			bool write);
