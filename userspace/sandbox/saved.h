/*
 * The file in which a sandbox outlasts its daemon, named by the id of its cgroup. It is one CBOR
 * list and its CRC-32: ["picket sandbox", VERSION, fields, tallies, processes]. Any thread will do.
 */
#pragma once

#include "sandbox/state.h"

/* The strings are borrowed. */
struct pk_saved {
	uint64_t boot;
	const char *name;
	const char *directory;
	const char *identity;
	const char *origin;
	const char *links;	   /* the `resolved` section of its policy */
	uint64_t policy;	   /* the digest of its tables */
	struct pk_incarnation now; /* with no engine */
	struct pk_saved_part {
		const void *data;
		size_t len;
	} tallies, processes;
	struct pk_buf file; /* as read */
};

/* The fields can change at any time, so they are put apart first, and the rest may take long. */
void pk_saved_encode(struct pk_saved *saved, struct pk_buf *fields);
int pk_saved_write(int dir, uint64_t cgroup_id, const struct pk_buf *fields,
		   const struct pk_buf *tallies, const struct pk_buf *processes);

/* -EBADMSG: it is damaged. -EPROTONOSUPPORT: a later version wrote it. Release it in any case. */
int pk_saved_read(int dir, uint64_t cgroup_id, struct pk_saved *saved);
void pk_saved_release(struct pk_saved *saved);
int pk_saved_remove(int dir, uint64_t cgroup_id);
