/* What the hooks keep on tool calls. A call is known by its incarnation and its number. */
#pragma once

#include "sensor/sensor.h"

/* For a call that picket is about to launch. Never 0. */
uint32_t pk_sensor_number_call(struct pk_slot *slot);
/*
 * Makes a process of the sandbox, which must be standing still, the first of a call, in these
 * tools. Until its exec it is picket's own. Twice is as good as once. -ESRCH: it is not on file.
 */
int pk_sensor_begin_call(struct pk_sensor *sensor, const struct pk_slot *slot, uint32_t pid,
			 uint32_t number, uint32_t tools);
/* -ENOENT once it has no process. */
int pk_sensor_find_call(struct pk_sensor *sensor, uint64_t life, uint32_t number,
			struct pk_wire_tool_call *call);
/* Each of its tasks then dies at its next syscall. -ESRCH: it has none. */
int pk_sensor_contain_call(struct pk_sensor *sensor, uint64_t life, uint32_t number);
