/* The latest records of the journal, in words: a killed sandbox is soon gone from the table. */
#pragma once

#include "journal/reader.h"

#define PK_TAIL_LINES 64

/* A zeroed one is empty, and stays so. */
struct pk_tail {
	struct pk_reader *reader;
	struct pk_buf needle;
	struct pk_tail_line {
		struct pk_buf text;
		enum pk_severity severity;
	} lines[PK_TAIL_LINES];
	size_t added;
};

/* Keeps one sandbox's records, but for samples; or if that is NULL, the warnings and worse of all.
 */
void pk_tail_open(struct pk_tail *tail, int journal, const char *sandbox_id);
void pk_tail_follow(struct pk_tail *tail);
/* The newest is at 0. NULL past the oldest. */
const struct pk_tail_line *pk_tail_at(const struct pk_tail *tail, size_t age);
void pk_tail_release(struct pk_tail *tail);
