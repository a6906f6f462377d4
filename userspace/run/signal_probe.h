/*
 * A signal for the process group reaches the command by itself, and one for picket alone must be
 * passed on. Nothing in a signal tells which it was, so a second member of the group is asked.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct pk_signal_probe {
	pid_t pid; /* 0 if there is none */
	int socket;
};

/* Every signal must be blocked already. */
int pk_signal_probe_start(struct pk_signal_probe *probe);
/* Whether it got the signal too. Ask once for each that comes. */
bool pk_signal_probe_saw(struct pk_signal_probe *probe, int signal);
void pk_signal_probe_stop(struct pk_signal_probe *probe);
