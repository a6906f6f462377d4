/*
 * What the hooks of one sandbox remember between their runs: where in the feed each tool call
 * began, and which lines a model has been given. The sandbox can write it, so any bytes are valid.
 */
#pragma once

#include "base/macro.h"

#define PK_TOLD_KEPT 64

/* Ids are kept as hashes, with 0 for none. A zeroed one has been told nothing. */
struct pk_told {
	struct pk_told_start {
		uint64_t tool_use;
		uint64_t call; /* picket's, that the hook ran in */
		uint64_t line;
	} starts[PK_TOLD_KEPT];
	struct pk_told_range {
		uint64_t from, to;
		uint64_t call; /* the only one whose lines it has; or 0 */
	} ranges[PK_TOLD_KEPT];
	uint64_t start_count, range_count;
};

/* 0 for NULL. */
uint64_t pk_told_hash(const char *id);

void pk_told_begin(struct pk_told *told, struct pk_told_start start);
/* The lines of a tool call that ends at `end.line`: since its start, or else since the last one. */
struct pk_told_range pk_told_range_of(const struct pk_told *told, struct pk_told_start end);
bool pk_told_range_has(const struct pk_told_range *range, uint64_t line, uint64_t call);
bool pk_told_has(const struct pk_told *told, uint64_t line, uint64_t call);
void pk_told_add(struct pk_told *told, struct pk_told_range range);

/* Returns a descriptor, which keeps the other hooks out until it is closed. */
int pk_told_load(const char *feed_id, struct pk_told *told);
int pk_told_save(int fd, const struct pk_told *told);
