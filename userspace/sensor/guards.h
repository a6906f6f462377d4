/* Which syscalls the hook at sys_exit judges as escapes, as acts on files, or for a rule. */
#pragma once

#include "base/buf.h"
#include "policy/policy.h"
#include "sensor/sensor.h"

void pk_guards_install(struct pk_shared *shared);

/* Files the calls that the policy's rules name, and appends a struct pk_call_key for each. */
int pk_guards_name(struct pk_sensor *sensor, uint32_t number, const struct pk_policy *policy,
		   struct pk_buf *calls);
/* Whether the hook looks for the call among those that policies name. */
void pk_guards_set_named(struct pk_shared *shared, const struct pk_call_key *call, bool named);
