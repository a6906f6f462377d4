/* The command, and the signals that make picket look like it to whoever called. */
#pragma once

#include <signal.h>

#include "run/user.h"

enum {
	PK_EXIT_PICKET_FAILED = 125,
	PK_EXIT_CANNOT_RUN = 126,
	PK_EXIT_NOT_FOUND = 127,
	PK_EXIT_KILLED = 128 + SIGKILL,
};

/* What the caller left us, for the command to have in turn. */
struct pk_signals {
	sigset_t mask;
	bool ignores_children;
};

/* Blocks every signal, and returns a signalfd for them. */
int pk_child_take_signals(struct pk_signals *original);

/* Starts the command in the cgroup, of which it is a member from birth. Returns its pid. */
pid_t pk_child_start(int cgroup, char **argv, const struct pk_user *user,
		     const struct pk_signals *original);
/* The same, under a ruleset of Landlock's, unless that is -1. */
pid_t pk_child_start_under(int ruleset, int cgroup, char **argv, const struct pk_user *user,
			   const struct pk_signals *original);

/* The last step of that. If it fails, it says why and exits with 126 or 127. */
_Noreturn void pk_child_exec(char **argv, uid_t uid);

/* Lets a signal have its default effect on us: returns after a stop, and not after a death. */
void pk_child_imitate(int number);

/*
 * As fork(), and gives each side its end of a socket to the other. The child takes another name,
 * in its command line too, so that `pkill picket` misses it.
 */
pid_t pk_child_fork_helper(const char *name, int *socket);
