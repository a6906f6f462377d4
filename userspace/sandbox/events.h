/* The way of events into a sandbox's engine. */
#pragma once

#include "model/event.h"
#include "sensor/sensor.h"

struct pk_sandbox;

/* Returns whether the record was news of the present incarnation. */
bool pk_sandbox_take_record(struct pk_sandbox *sandbox, const struct pk_wire_record *record,
			    size_t size, struct pk_ring_place place);
/* A denial that the kernel did not see. Returns whether the sandbox is there to count it. */
bool pk_sandbox_take_denial(struct pk_sandbox *sandbox, struct pk_event *event);

/* For this folder's own events. The sandbox must have begun. */
void pk_incarnation_feed(struct pk_sandbox *sandbox, const struct pk_event *event);
