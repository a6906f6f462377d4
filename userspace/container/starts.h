/*
 * The execs that are held, and when each is examined, let go or refused. It makes no system call
 * and holds no pointer, so it can lie in memory that the gate's processes share.
 *
 *   untold --examiner--> selected --examiner--> adopted, or turned down by the daemon
 *      |                    |
 *      +-- goes ahead       +-- queued, with no examiner, while enough others are asking
 *
 * Untold or selected, one that runs out of time or of room has failed: it is refused, or under
 * `fail_open` let go, and either way reported.
 */
#pragma once

#include <limits.h>
#include <linux/fanotify.h>

#include "base/macro.h"

#define PK_STARTS_MAX 4096
/* Examiners at one time: of root's untold execs, of other users', and of the selected. */
#define PK_STARTS_EXAMINERS 32

/* An examiner's exit status. */
enum pk_start_result {
	PK_START_PASS,	      /* it is no start, or not selected, or adopted */
	PK_START_RETRY,	      /* and so is any other end of an examiner */
	PK_START_TURNED_DOWN, /* by the daemon, which has written the gap */
	PK_START_UNREADABLE,  /* its engine's files are, or its layout is unknown */
	PK_START_BLIND,	      /* no exec's arguments can be read, so to refuse would stop all */
};

struct pk_start {
	struct fanotify_event_metadata event; /* its length is 0 in a vacant place */
	uint64_t since;			      /* its arrival, and then its selection */
	uint64_t retry_at;
	uint64_t refuse_at; /* once it has failed, and its first process has been killed */
	pid_t examiner;
	uint32_t first; /* the container's process, if that waits for this start; and its parent */
	uint32_t shim;
	bool unprivileged;
	bool selected;
	bool queued;
	char name[NAME_MAX + 1]; /* the container's, or its id, as far as is known */
	char cause[400];	 /* what it is waiting for, or why it failed */
};

struct pk_starts {
	size_t capacity; /* each takes a descriptor */
	size_t used;	 /* all from here on are vacant */
	size_t turn;	 /* who is first in line for an examiner */
	bool was_blind;
	struct pk_start items[PK_STARTS_MAX];
};

struct pk_start_rules {
	uint64_t timeout;
	bool fail_open;
	/* Returns the examiner's pid, or 0 if it can go ahead with none, or a negative errno. */
	pid_t (*examine)(void *context, struct pk_start *start);
	/* Kills the examiner, if any, and `first`: Docker cannot clean up while that waits. */
	void (*abandon)(void *context, const struct pk_start *start);
	/* `gap` is what to report, or NULL. The start's examiner, if any, is to be killed. */
	void (*answer)(void *context, const struct pk_start *start, bool allow, const char *gap);
	void *context;
};

/* A place to read the next event into; or NULL, and the event waits in the kernel. */
struct pk_start *pk_starts_vacancy(struct pk_starts *starts);
void pk_starts_arrive(struct pk_starts *starts, const struct pk_start_rules *rules,
		      struct pk_start *start, bool unprivileged, uint64_t now);
/* Fails those that are overdue, and starts examiners. Returns how many are still held. */
size_t pk_starts_advance(struct pk_starts *starts, const struct pk_start_rules *rules,
			 uint64_t now);

/* For an examiner. Returns whether it may wait for the daemon; if not, it ends with RETRY. */
bool pk_starts_select(struct pk_starts *starts, struct pk_start *start, uint64_t now);
/* A pid that is no examiner's is ignored. */
void pk_starts_examined(struct pk_starts *starts, const struct pk_start_rules *rules,
			pid_t examiner, enum pk_start_result result, uint64_t now);
/* For a process that takes over from one that died, and whose examiners died with it. */
void pk_starts_inherit(struct pk_starts *starts, uint64_t now);
