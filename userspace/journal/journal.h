/* The journal's writer: JSON Lines that rotate, compress and stay under a cap. */
#pragma once

#include "base/error.h"

struct pk_journal;

#define PK_JOURNAL_SIZE_DEFAULT (UINT64_C(256) << 20)
#define PK_JOURNAL_SIZE_MIN (UINT64_C(64) << 10)

/*
 * Opens or makes the directory `path`, mends a torn last line, and carries on from the last `seq`.
 * A full disk is no reason to fail. From then on, whatever keeps it from writing is logged.
 */
int pk_journal_open(const char *path, uint64_t max_bytes, struct pk_journal **journal,
		    struct pk_error *error);
/* Writes what is queued, and waits only a bounded time for that. */
void pk_journal_close(struct pk_journal *journal);
PK_DEFINE_CLEANUP(struct pk_journal *, pk_journal_close)

/*
 * Queues {"v":1,"seq":N,"time":...,"type":...,MEMBERS} and returns at once: no disk can hold the
 * caller up. `time` is in nanoseconds since 1970. What cannot be kept is counted in a later `gap`.
 * Returns the record's `seq`, or 0 if it was refused.
 */
uint64_t pk_journal_append(struct pk_journal *journal, uint64_t time, const char *type,
			   const char *members);

/* Whether a record that an earlier writer queued died with it. `seq` is the low half of its own. */
bool pk_journal_never_got(const struct pk_journal *journal, uint32_t seq);

/*
 * pk_journal_append() calls are numbered from 1. `settled` has caught up with a call once its
 * record is in the file, or has been given up.
 */
struct pk_journal_stats {
	uint64_t appended;
	uint64_t settled;
	uint64_t dropped;
	uint64_t remade; /* how often its files were made again, after a removal */
	int error;	 /* why the last write failed, as a negative errno, or 0 */
};

void pk_journal_stats(struct pk_journal *journal, struct pk_journal_stats *stats);
