/*
 * A call gets a terminal of its own in place of the caller's, as through that it could signal the
 * caller's processes, and read what is typed after it has returned.
 */
#pragma once

#include <poll.h>
#include <termios.h>

#include "base/macro.h"

struct pk_terminal {
	int master; /* -1 if none of our stdio is a terminal */
	int outer;  /* where its output goes */
	bool has_input;
	bool is_raw; /* ours is, for now */
	struct termios saved;
};

/* Gives what the call is to have as its stdio, in new descriptors. */
int pk_terminal_open(struct pk_terminal *terminal, int stdio[3]);
/* Passes on the rest of its output. */
void pk_terminal_close(struct pk_terminal *terminal);

/* The first is also for after a stop and a change of size. The second is for before a stop. */
void pk_terminal_take(struct pk_terminal *terminal);
void pk_terminal_give_back(struct pk_terminal *terminal);

/* The first says what to wait for, and the second acts on what poll() made of that. */
void pk_terminal_watch(const struct pk_terminal *terminal, struct pollfd fds[2]);
void pk_terminal_pump(struct pk_terminal *terminal, const struct pollfd fds[2]);
