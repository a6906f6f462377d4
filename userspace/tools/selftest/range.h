/* Where the trials are held: namespaces, a tmpfs, a cgroup and a daemon that are all our own. */
#pragma once

#include <limits.h>

#include "journal/reader.h"
#include "policy/policy.h"
#include "run/child.h"

struct pk_range {
	struct pk_signals signals;
	char cgroup[PATH_MAX]; /* the one that is watched; empty until it is made */
	pid_t daemon;
	struct pk_buf programs; /* a uint32_t for each BPF program of the daemon's */
	int journal_dir;
	struct pk_reader *journal;
	char tier[16];
};

#define PK_RANGE_CLOSED           \
	{                         \
		.journal_dir = -1 \
	}

/* Moves this process into the namespaces for good. Close the range even if this fails. */
int pk_range_open(struct pk_range *range, const struct pk_policy *policy, struct pk_error *error);
/* Gives later sandboxes these limits and no others, as members of a JSON object. */
int pk_range_set_limits(const char *limits, struct pk_error *error);
/* Removes it all, then looks. Fails with what is still there. */
int pk_range_close(struct pk_range *range, struct pk_error *error);

/* Whether a signal has asked us to stop. */
bool pk_range_is_interrupted(void);
/* For a loop that polls: sleeps a little, and returns false once the deadline has passed. */
bool pk_range_wait(uint64_t deadline);
