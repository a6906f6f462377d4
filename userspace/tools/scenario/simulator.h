/* Turns the items of a scenario into events, as a kernel under the policy would report them. */
#pragma once

#include "model/event.h"
#include "policy/doc.h"
#include "policy/policy.h"

struct pk_simulator;

typedef void pk_event_fn(void *context, const struct pk_event *event);

/* Takes a reference to the policy. Time starts at 0. NULL if memory ran out. */
struct pk_simulator *pk_simulator_new(struct pk_policy *policy);
void pk_simulator_free(struct pk_simulator *simulator);
PK_DEFINE_CLEANUP(struct pk_simulator *, pk_simulator_free)

int pk_simulator_play(struct pk_simulator *simulator, const struct pk_node *item,
		      pk_event_fn *on_event, void *context, struct pk_error *error);

/* Whether the item is a change of phase. To play that makes no event. */
bool pk_simulator_is_phase(const struct pk_node *item);
/* In the phase that the items so far have led to. */
struct pk_policy *pk_simulator_policy(const struct pk_simulator *simulator);
/* As pk_policy_in_phase(), for a name or a null in a document. */
int pk_simulator_read_phase(struct pk_policy *policy, const struct pk_node *phase,
			    struct pk_policy **result, struct pk_error *error);
