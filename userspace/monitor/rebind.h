/* Puts another policy in force for what is being watched already. */
#pragma once

#include "monitor/sandbox.h"

/* For the sandboxes that are yet to be born. Those born until now are in the monitor's list. */
void pk_rebind_watches(struct pk_monitor *monitor, struct pk_binding *binding);

/* Its score stays, and each process stays in the tools of the same names. True if it changed. */
bool pk_rebind(struct pk_sandbox *sandbox, struct pk_binding *binding);
