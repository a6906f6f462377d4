/* Turns the items of a scenario into events, as a kernel under the policy would report them. */
#pragma once

#include "model/event.h"
#include "policy/doc.h"
#include "policy/policy.h"

struct pk_simulator;

typedef void pk_event_fn(void *context, const struct pk_event *event);

/* Borrows the policy. Time starts at 0. NULL if memory ran out. */
struct pk_simulator *pk_simulator_new(struct pk_policy *policy);
void pk_simulator_free(struct pk_simulator *simulator);
PK_DEFINE_CLEANUP(struct pk_simulator *, pk_simulator_free)

int pk_simulator_play(struct pk_simulator *simulator, const struct pk_node *item,
		      pk_event_fn *on_event, void *context, struct pk_error *error);
