/*
 * SIGKILL for processes that no cgroup.kill reaches. The hooks have marked them, so each would die
 * at its next syscall, and so would any child: this is for those that sleep or spin.
 */
#pragma once

#include "sensor/sensor.h"

/* Both return how many there were. The first is for those that have left the sandbox's cgroup. */
size_t pk_signal_migrated(struct pk_sensor *sensor, const struct pk_slot *slot);
size_t pk_signal_call(struct pk_sensor *sensor, uint64_t life, uint32_t number);
