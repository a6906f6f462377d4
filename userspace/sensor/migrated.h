/* Processes that left a sandbox's cgroup, and that cgroup.kill therefore cannot reach. */
#pragma once

#include "sensor/sensor.h"

/* Sends SIGKILL to each that is left, and returns how many there were. */
size_t pk_migrated_kill(struct pk_sensor *sensor, const struct pk_slot *slot);
