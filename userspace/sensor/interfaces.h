/* The gate at an interface. It needs pins. Each call but the first may wait, and is for any thread.
 */
#pragma once

#include "host/interface.h"
#include "sensor/sensor.h"

/* Whether any interface has been gated since this sensor was opened. */
bool pk_interfaces_in_use(const struct pk_sensor *sensor);

/* Once is as good as twice. -EEXIST: the interface is another sandbox's. */
int pk_interfaces_gate(struct pk_sensor *sensor, const struct pk_interface *interface,
		       uint64_t cgroup_id, struct pk_error *error);
/* Takes the gate off each interface of that sandbox's. */
int pk_interfaces_ungate(struct pk_sensor *sensor, uint64_t cgroup_id);
bool pk_interfaces_has_any(struct pk_sensor *sensor, uint64_t cgroup_id);

/*
 * Once our hooks are in force: puts our programs in the place of an earlier daemon's, and takes
 * those off the interfaces of sandboxes that are no longer watched.
 */
int pk_interfaces_take_over(struct pk_sensor *sensor, struct pk_error *error);
