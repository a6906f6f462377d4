/* The writer's side of the files. Every call here may wait for the disk. */
#pragma once

#include "base/error.h"
#include "journal/archive.h"

struct pk_store {
	char *path;
	uint64_t max_bytes;
	int dir; /* -1 until there is room to make it */
	int lock;

	int fd; /* the active segment; -1 until there is room to make it */
	uint64_t first;
	uint64_t size;
	uint64_t next_seq;
	bool was_torn; /* opening cut off part of a line */
	bool unsynced;

	struct pk_packer packer;
	bool untidy; /* there may be something to pack */
};

/* `store` must be closed even if this fails. */
int pk_store_open(struct pk_store *store, const char *path, uint64_t max_bytes,
		  struct pk_error *error);
void pk_store_close(struct pk_store *store);

/*
 * Writes as many of these whole lines as fit in one segment, and returns how many bytes that was.
 * The first must have `next_seq`.
 */
ssize_t pk_store_write(struct pk_store *store, const char *lines, size_t len);
void pk_store_sync(struct pk_store *store);
/* Does about `bytes` of the compression that is due. */
void pk_store_tidy(struct pk_store *store, size_t bytes);
