/* The socket to which gVisor sends its traces, and a picket-gvisor for each stream. */
#pragma once

#include "base/error.h"

struct pk_monitor;
struct pk_sandbox;

/*
 * Listens in the state directory. While `selects_late` says that a pod may be selected for a
 * container that joins it, the stream of one that is not is kept, and what it says is dropped.
 */
int pk_traces_open(struct pk_monitor *monitor, bool (*selects_late)(void *context), void *context,
		   struct pk_error *error);
/* For a new sandbox: runsc connects as it creates one, which is before we hear of its start. */
void pk_traces_offer(struct pk_monitor *monitor, struct pk_sandbox *sandbox);
void pk_traces_close(struct pk_monitor *monitor);
