/* Turns a policy into the tables that the hooks consult. */
#pragma once

#include "host/resolv.h"
#include "policy/policy.h"
#include "sensor/sensor.h"

/*
 * Files the policy under `number`, in place of whatever was there: no sandbox or watch may have
 * that number now. `resolv` serves sandboxes for which neither they nor the policy name resolvers.
 */
int pk_tables_install(struct pk_sensor *sensor, uint32_t number, const struct pk_policy *policy,
		      const struct pk_resolv *resolv);
