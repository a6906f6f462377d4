/* Applies a change of policy to the connections that a sandbox has open. */
#pragma once

#include "sensor/sensor.h"

/*
 * The hooks stop a connection's packets as soon as the slot has a policy that denies it. This
 * resets each such connection, so that its ends do not wait. Call it once the slot has its new
 * policy and resolvers.
 *
 * It may block on the sandbox, so it belongs on a worker. It returns how many it reset, or the
 * first error, having gone on with the rest.
 */
int pk_connections_reset_denied(struct pk_sensor *sensor, const struct pk_slot *slot, int cgroup);
