/* Where the cases run: namespaces, a tmpfs, a cgroup and a daemon that are all our own. */
#pragma once

#include <limits.h>

#include "journal/reader.h"
#include "policy/policy.h"
#include "run/child.h"

struct pk_fixture {
	struct pk_signals signals;
	char cgroup[PATH_MAX]; /* the one that is watched; empty until it is made */
	pid_t daemon;
	struct pk_buf programs; /* a uint32_t for each BPF program of the daemon's */
	int journal_dir;
	struct pk_reader *journal;
	char tier[16];
};

#define PK_FIXTURE_CLOSED         \
	{                         \
		.journal_dir = -1 \
	}

/* Moves this process into the namespaces for good. Close the fixture even if this fails. */
int pk_fixture_open(struct pk_fixture *fixture, const struct pk_policy *policy,
		    struct pk_error *error);
/* Gives later sandboxes these limits and no others, as members of a JSON object. */
int pk_fixture_set_limits(const char *limits, struct pk_error *error);
/* Removes it all, then looks. Fails with what is still there. */
int pk_fixture_close(struct pk_fixture *fixture, struct pk_error *error);

/* Whether a signal has asked us to stop. */
bool pk_fixture_is_interrupted(void);
/* For a loop that polls: sleeps a little, and returns false once the deadline has passed. */
bool pk_fixture_wait(uint64_t deadline);
