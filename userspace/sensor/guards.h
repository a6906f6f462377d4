/* Which syscalls the hook at sys_exit judges as escapes, as acts on files, or for a rule. */
#pragma once

#include "policy/policy.h"
#include "sensor/sensor.h"

void pk_guards_install(struct pk_shared *shared);

/* Has the hook report the calls that the policy's rules name, in place of those `number` had. */
int pk_guards_name(struct pk_sensor *sensor, uint32_t number, const struct pk_policy *policy);
/* Forgets the calls that only other policies named, which then cost nothing again. */
void pk_guards_keep_named(struct pk_sensor *sensor, const bool policies[PK_POLICIES_MAX]);
