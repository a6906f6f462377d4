/* Follows the journal across rotation. It needs no daemon, takes no lock and writes nothing. */
#pragma once

#include "base/error.h"
#include "journal/summary.h"

/* The last record dealt with. Its time, unless 0, tells this journal from one made in its place. */
struct pk_cursor {
	uint64_t seq;
	uint64_t time;
};

struct pk_reader;

/* Opens STATE_DIR/journal. Returns the descriptor. */
int pk_reader_open_dir(const char *state_dir, struct pk_error *error);

/*
 * For one who follows: if another directory has taken the place of `dir`, that descriptor becomes
 * one of the new, and its readers go on there. Returns -ENOENT while there is none.
 */
int pk_reader_reopen_dir(int dir, const char *state_dir, struct pk_error *error);

/* Starts after `after`, or if that is NULL at the oldest record there is. Borrows `dir`. */
int pk_reader_new(int dir, const struct pk_cursor *after, struct pk_reader **reader);
void pk_reader_free(struct pk_reader *reader);
PK_DEFINE_CLEANUP(struct pk_reader *, pk_reader_free)

/*
 * Returns 1 with a record that lasts until the next call, or 0 if there is no more for now.
 * Records that are gone, to retention or to damage, come as one `gap` with the `seq` of the last
 * of them. If the journal turns out to be another than the cursor's, it is read from its start.
 */
int pk_reader_next(struct pk_reader *reader, const struct pk_record **record);

/* Passes quickly over each line that lacks `text`, which is borrowed; and so can tell of no gap. */
void pk_reader_narrow(struct pk_reader *reader, const char *text);

/* Passes over each archive whose summary is not `wanted`, unless that would hide a gap. */
typedef bool pk_reader_wanted_fn(void *context, const struct pk_archive_summary *summary);
void pk_reader_choose(struct pk_reader *reader, pk_reader_wanted_fn *wanted, void *context);

/* Where the reader stands. */
struct pk_cursor pk_reader_cursor(const struct pk_reader *reader);

/* The newest record, or where an empty journal stands. */
int pk_reader_find_end(int dir, struct pk_cursor *cursor);
