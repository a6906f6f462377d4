/* What /proc says of a process. It may be gone, or another, by the time the answer is used. */
#pragma once

#include <sys/resource.h>

#include "base/buf.h"

/* What follows `key` on the first line that starts with it, or NULL. */
const char *pk_proc_field(const char *text, const char *key);
/* The same for a key that a blank and a number follow. */
bool pk_proc_number(const char *text, const char *key, uint64_t *value);

struct pk_proc {
	bool zombie;	  /* its first thread has exited; others may run on */
	bool exiting;	  /* that thread has begun to */
	bool only_forked; /* it has not made an exec */
	uint32_t ppid;
	uint32_t threads; /* with that one */
	uint64_t cpu;	  /* nanoseconds: its own, and those of the children that it has reaped */
};

int pk_proc_read(uint32_t pid, struct pk_proc *proc);
int pk_proc_parse_stat(const char *text, struct pk_proc *proc);

static inline bool pk_proc_is_dead(const struct pk_proc *proc)
{
	return proc->zombie && proc->threads <= 1;
}

int pk_proc_open(uint32_t pid, const char *file, int flags);
int pk_proc_read_small(uint32_t pid, const char *file, char *text, size_t size);
int pk_proc_read_link(uint32_t pid, const char *file, char *text, size_t size);

/* Of the process whose directory this is. One that cannot be read is as ours. */
void pk_proc_read_limits(int dir, struct rlimit limits[RLIMIT_NLIMITS]);

/* Whether an error from one of its files means that the process has ended. */
bool pk_proc_is_gone(int error);
/* The inode of its user namespace, or 0. */
uint32_t pk_proc_users(uint32_t pid);

struct pk_memory {
	uint64_t own; /* anonymous and swapped */
	uint64_t shared;
};

/*
 * Adds the memory that a process holds and that cannot simply be dropped: anonymous, shared and
 * swapped. The quick way counts a page once for each process that maps it. The exact way divides
 * it among them, and has to walk the page tables.
 */
int pk_proc_add_memory(uint32_t pid, bool exact, struct pk_memory *bytes);

/* For each process on the host that is a zombie or is becoming one, appends its pid and its
 * parent's. */
int pk_proc_zombies(struct pk_buf *pids);
