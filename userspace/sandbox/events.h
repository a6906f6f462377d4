/* What a sandbox is told from outside: records of the hooks, a proxy's refusals, and a census. */
#pragma once

#include "model/event.h"
#include "sensor/sensor.h"

struct pk_sandbox;

void pk_sandbox_take_record(struct pk_sandbox *sandbox, const struct pk_wire_record *record,
			    size_t size, struct pk_ring_place place);
/* A denial that the kernel did not see. Returns whether the sandbox is there to count it. */
bool pk_sandbox_take_denial(struct pk_sandbox *sandbox, struct pk_event *event);

/* A census of zombies. The second counts one whose parent is of this incarnation. */
void pk_sandbox_census_begin(struct pk_sandbox *sandbox);
void pk_sandbox_census_add(struct pk_sandbox *sandbox, uint64_t incarnation);
void pk_sandbox_census_end(struct pk_sandbox *sandbox, int result);
