/* The part of each policy that has a fixed size. The kernel holds these in pages. */
#pragma once

#include "policy/policy.h"
#include "sensor/sensor.h"

/* All but the resolvers. The result is never all zeros, as that of a free number is. */
void pk_wire_policy_encode(const struct pk_policy *policy, struct pk_wire_policy *out);

/* Makes the first page known to the hooks, and finds those that earlier daemons added. */
int pk_wire_policy_open(struct pk_sensor *sensor);
void pk_wire_policy_close(struct pk_sensor *sensor);

/* Adds a page if it must. NULL frees the number. */
int pk_wire_policy_store(struct pk_sensor *sensor, uint32_t number,
			 const struct pk_wire_policy *encoded);
/* -ERANGE: the number is past the last page. */
int pk_wire_policy_read(struct pk_sensor *sensor, uint32_t number, struct pk_wire_policy *found);
/* Whether the number has one, or -ERANGE if it is past the last page. */
int pk_wire_policy_exists(struct pk_sensor *sensor, uint32_t number);

/* Returns once every hook that was running has ended. */
int pk_wire_policy_wait_for_hooks(struct pk_sensor *sensor);
