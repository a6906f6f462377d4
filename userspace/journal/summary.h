/*
 * What an archive holds, in brief, so that a reader can pass over it. The summary lies in an empty
 * gzip member at the archive's end: it comes and goes with its records, and gunzip skips it.
 */
#pragma once

#include "journal/record.h"

/* These numbers are stored. */
enum pk_archive_key {
	PK_ARCHIVE_SANDBOX, /* the name or the id of any record's sandbox */
	PK_ARCHIVE_RULE,
	PK_ARCHIVE_CALL,
	PK_ARCHIVE_JUDGED,  /* as PK_ARCHIVE_SANDBOX, of a verdict */
	PK_ARCHIVE_KILLED,  /* the same, of the kill of a whole sandbox */
	PK_ARCHIVE_VERDICT, /* a verdict's id, or 4 or more characters of its start */
};

/* One that is zeroed but for `first` has no records yet. */
struct pk_archive_summary {
	uint64_t first; /* the segment's name */
	uint64_t last;	/* the `seq` of its last record, and that one's time */
	uint64_t last_time;
	bool broken; /* `seq` does not rise by one throughout, so a reader would tell of a gap */

	uint64_t earliest;
	uint64_t latest;
	uint32_t types; /* a bit for each enum pk_record_type */
	enum pk_severity gravest;

	struct pk_buf keys; /* their hashes, until it is written */
	bool too_many_keys;

	/* The keys stay in the file, and a look-up reads one page of them. */
	struct pk_buf pages;
	size_t key_count;
	int archive;
	off_t keys_at;
};

void pk_archive_summary_release(struct pk_archive_summary *summary);
void pk_archive_summary_add(struct pk_archive_summary *summary, const struct pk_record *record);

/* Appends the member that is to follow `size` bytes of archive. */
void pk_archive_summary_write(struct pk_archive_summary *summary, uint64_t size,
			      struct pk_buf *out);

/* Returns -ENODATA unless the archive ends with a whole summary of its own. Borrows `archive`. */
int pk_archive_summary_read(int archive, uint64_t first, struct pk_archive_summary *summary);

/* For one that was read. False is certain, and true is likely. */
bool pk_archive_summary_may_have(const struct pk_archive_summary *summary, enum pk_archive_key key,
				 const char *text);
