/* Which sandboxes have a gate at an interface. Workers put it on and take it off. */
#pragma once

#include <string.h>

#include "daemon/context.h"
#include "host/interface.h"

/* The interface that the terms of a sandbox on request name. For any thread. */
int pk_interface_of_terms(const cJSON *terms, struct pk_interface *interface,
			  struct pk_error *error);

/* `own_kernel` may be NULL. libkrun makes its guest's connections with sockets of the host. */
static inline bool pk_has_own_stack(const char *own_kernel)
{
	return own_kernel && strcmp(own_kernel, "krun") != 0;
}

/* `cause` is NULL if all went well. */
typedef void pk_gated_fn(void *context, const char *cause);
/* Gates each way out of a container with a kernel of its own, and later calls `done`. */
int pk_daemon_gate_container(struct pk_daemon *daemon, struct pk_sandbox *sandbox, uint32_t shim,
			     pk_gated_fn *done, void *context);

void pk_daemon_ungate(struct pk_daemon *daemon, struct pk_sandbox *sandbox);
/* At the start, once the monitor has started. */
int pk_daemon_resume_gates(struct pk_daemon *daemon, struct pk_error *error);
