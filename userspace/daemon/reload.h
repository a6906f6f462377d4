/* Reads the config and the policies again, on a worker, and puts all of them in force or none. */
#pragma once

#include "daemon/context.h"

/*
 * Logs how it went, and answers the request with this ticket, if it is not 0, once all is in
 * force: with how many sandboxes have another policy now.
 */
void pk_reload(struct pk_daemon *daemon, uint64_t ticket);
