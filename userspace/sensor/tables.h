/*
 * Policies as the hooks consult them. Those with equal content share one set of tables, whatever
 * their names. The sensor must outlast every call and every reference.
 */
#pragma once

#include "host/resolv.h"
#include "policy/policy.h"
#include "sensor/sensor.h"

struct pk_tables;

/*
 * Takes a reference to the policy's tables, installing them if nobody has, and guards the files
 * that it was read from. `resolv` serves sandboxes for which neither they nor the policy name
 * resolvers. -ENOSPC: some 65,000 different policies are in use.
 *
 * It blocks, even on a filesystem, and may run on several workers at once.
 */
int pk_tables_get(struct pk_sensor *sensor, const struct pk_policy *policy,
		  const struct pk_resolv *resolv, struct pk_tables **result);

/*
 * Sees to it that the hooks get each call that the policy wants, before a sandbox is put under it.
 * Where narrow hooks serve, a worker may wait here for the loop to call pk_sensor_tend().
 */
int pk_tables_require_hooks(struct pk_sensor *sensor, const struct pk_tables *tables);

/* From any thread, and they never wait. Both accept NULL. */
struct pk_tables *pk_tables_ref(struct pk_tables *tables);
void pk_tables_unref(struct pk_tables *tables);
PK_DEFINE_CLEANUP(struct pk_tables *, pk_tables_unref)

/* For a slot or a watch. Put it there only while holding a reference. */
uint32_t pk_tables_number(const struct pk_tables *tables);
/* Of the policy's content alone, and the same in every daemon. */
uint64_t pk_tables_digest(const struct pk_tables *tables);
/* As in its struct pk_wire_policy. */
const uint32_t *pk_tables_tool_ids(const struct pk_tables *tables);

/*
 * For a worker, now and then. Removes the tables that nobody holds and that no slot or watch names,
 * an earlier daemon's too, and the sets of marks that sandboxes are done with.
 */
void pk_tables_sweep(struct pk_sensor *sensor);
