/* When a sandbox is saved. The loop encodes it, and a worker writes the file. */
#pragma once

#include "sandbox/state.h"

/* What decides a kill or a gate is saved soon, and all else within a second. */
#define PK_SAVE_SOON (10 * PK_MSEC)
#define PK_SAVE_ROUTINE (700 * PK_MSEC)

void pk_save_within(struct pk_sandbox *sandbox, uint64_t delay);
/* For a daemon that stops. */
void pk_save_now(struct pk_sandbox *sandbox);
/* For a sandbox that has been released. */
void pk_save_remove(struct pk_sandbox *sandbox);
