/*
 * STATE-DIR/start-gate, through which a gate is found, replaced and ended with no daemon's help.
 *
 *   fifo      The gate in force reads it. A byte wakes that gate to see whether it still is.
 *   boot      A symlink whose text is the id of the boot in which the FIFO was made.
 *   runtimes  A line "ERRNO PATH" for each runtime; with 0 it is marked.
 *   gap-*     See container/gaps.h.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define PK_GATE_DIR "start-gate"

enum pk_gate_standing {
	PK_GATE_IN_FORCE,
	PK_GATE_REPLACED,
	PK_GATE_ENDED
};

/* Returns a descriptor. With `make`, it is made if need be. */
int pk_gate_dir_open(const char *state_dir, bool make);

/* Takes the place of any other gate, and returns the new FIFO. `*vacant`: that one had died. */
int pk_gate_dir_claim(int dir, bool *vacant);
enum pk_gate_standing pk_gate_dir_standing(int dir, int fifo);
/* Ends the gate, if there is one, and waits until it has let go of all that it holds. */
int pk_gate_dir_end(const char *state_dir, struct pk_error *error);

int pk_gate_dir_write_runtimes(int dir, const struct pk_buf *lines);
/* -ESRCH: no gate is in force. */
int pk_gate_dir_read_runtimes(const char *state_dir, struct pk_buf *lines);
