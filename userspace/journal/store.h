/* The writer's side of the files. Every call here may wait for the disk. */
#pragma once

#include "base/error.h"
#include "journal/archive.h"
#include "journal/summarizer.h"

struct pk_store {
	char *path;
	uint64_t max_bytes;
	int dir; /* -1 until there is room to make it */
	int lock;
	bool replaced; /* the files were not as we left them, and are not yet made again */
	gid_t group;   /* of the last directory, as is the next; 0 before there was one */
	mode_t mode;

	int fd; /* the active segment; -1 until there is room to make it */
	uint64_t first;
	uint64_t size;
	uint64_t next_seq;
	bool was_torn; /* opening cut off part of a line */
	bool unsynced;
	bool sync_failed;

	struct pk_packer packer;
	struct pk_summarizer summarizer;
	bool to_compress; /* there may be something to pack, or to summarize */
	bool to_pack;
};

/* `store` must be closed even if this fails. */
int pk_store_open(struct pk_store *store, const char *path, uint64_t max_bytes,
		  struct pk_error *error);
void pk_store_close(struct pk_store *store);

/*
 * Writes as many of these whole lines as fit in one segment, and returns how many bytes that was.
 * The first must have `next_seq`. With no lines, it only sees to it that the files are there.
 * -ESTALE: they were removed, replaced or cut short, and the next call makes them again.
 */
ssize_t pk_store_write(struct pk_store *store, const char *lines, size_t len);
void pk_store_sync(struct pk_store *store);
/* Does about `bytes` of the compression that is due; or if none is, a little summarizing. */
void pk_store_compress(struct pk_store *store, size_t bytes);
