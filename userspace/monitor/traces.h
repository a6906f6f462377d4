/* The socket to which gVisor sends its traces, and a picket-gvisor for each stream. */
#pragma once

#include "base/error.h"

struct pk_monitor;
struct pk_sandbox;

/* Listens in the state directory. */
int pk_traces_open(struct pk_monitor *monitor, struct pk_error *error);
/* For a new sandbox: runsc connects as it creates one, which is before we hear of its start. */
void pk_traces_offer(struct pk_monitor *monitor, struct pk_sandbox *sandbox);
void pk_traces_close(struct pk_monitor *monitor);
