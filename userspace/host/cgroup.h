/* Cgroup v2, by directory descriptor: a path can come to mean another cgroup, and that cannot. */
#pragma once

#include <limits.h>

#include "base/buf.h"
#include "base/clock.h"

int pk_cgroup_mount_point(char path[PATH_MAX]);
/* The directory of the cgroup that this process is in. */
int pk_cgroup_own(char path[PATH_MAX]);

/* Returns a descriptor. -EMEDIUMTYPE: the directory is not a v2 cgroup. */
int pk_cgroup_open(int dir, const char *path);
uint64_t pk_cgroup_id(int cgroup);
/* Appends its path within the hierarchy, such as "/agents/job-7". */
int pk_cgroup_path(int cgroup, struct pk_buf *out);

/* Finds the line "KEY VALUE" in one of the cgroup's files. */
int pk_cgroup_read_key(int cgroup, const char *file, const char *key, uint64_t *value);
/* The CPU time that it has used. `*held` starts at -1, and becomes a descriptor of the caller's. */
int pk_cgroup_read_cpu(int cgroup, int *held, uint64_t *usec);
/* Whether an error from one of its files means that the cgroup has been removed. */
bool pk_cgroup_is_gone(int error);
/* Whether it was told to freeze. Its tasks may take a moment to stop. */
bool pk_cgroup_is_frozen(int cgroup);
/* A cgroup that has been removed is empty. One that cannot be read is not. */
bool pk_cgroup_is_populated(int cgroup);

/* Append a uint32_t for each live process, or each thread, here and below. On failure, some. */
int pk_cgroup_processes(int cgroup, struct pk_buf *pids);
int pk_cgroup_threads(int cgroup, struct pk_buf *tids);

static inline size_t pk_pids_count(const struct pk_buf *pids)
{
	return pids->len / sizeof(uint32_t);
}

static inline uint32_t pk_pids_at(const struct pk_buf *pids, size_t index)
{
	return ((const uint32_t *)pids->data)[index];
}

bool pk_cgroup_holds(int cgroup, uint32_t pid);

/* A task in uninterruptible sleep, or with much memory to give back, takes its time to die. */
#define PK_KILL_PATIENCE (10 * PK_SEC)

int pk_cgroup_kill(int cgroup);
/* How long to wait before looking again at a cgroup whose kill began at `started`. */
uint64_t pk_cgroup_kill_pause(uint64_t started);
/* For a process with nothing else to do. Returns whether the cgroup is empty. */
bool pk_cgroup_kill_and_wait(int cgroup);
int pk_cgroup_freeze(int cgroup, bool frozen);
/* By its path in the hierarchy, until it is empty, or else frozen. False if that takes too long. */
bool pk_cgroup_await(const char *path, bool empty);
/* Returns a descriptor that holds an exclusive lock. `flags` is 0 or LOCK_NB. */
int pk_cgroup_lock(int cgroup, int flags);
/* Removes each child whose name starts so, if it is empty and nobody has its lock. */
void pk_cgroup_sweep(int cgroup, const char *prefix);
/* Removes an empty cgroup, with all those below it. */
int pk_cgroup_remove(int dir, const char *path);

/* Turns the memory controller on for the cgroup's children, if it can be. */
void pk_cgroup_count_memory_below(const char *path);
