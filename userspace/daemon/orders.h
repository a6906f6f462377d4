/* The requests that act, and the one for a report. Those on a sandbox have a "name". */
#pragma once

#include "daemon/daemon.h"

typedef int pk_order_fn(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
			struct pk_error *error);

/* These take a "reason" too, and give the sandbox's row of `ps`. */
pk_order_fn pk_order_kill, pk_order_freeze, pk_order_thaw;
/* Gives how many sandboxes have another policy now. */
pk_order_fn pk_order_reload;
/* Gives the report. If the sandbox is gone: null, or false while the journal has yet to say so. */
pk_order_fn pk_order_report;
