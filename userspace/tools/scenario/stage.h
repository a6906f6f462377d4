/* Turns the items of a scenario into events, as a kernel under the policy would report them. */
#pragma once

#include "model/event.h"
#include "policy/doc.h"
#include "policy/policy.h"

struct pk_stage;

typedef void pk_event_fn(void *context, const struct pk_event *event);

/* Borrows the policy. Time starts at 0. NULL if memory ran out. */
struct pk_stage *pk_stage_new(struct pk_policy *policy);
void pk_stage_free(struct pk_stage *stage);
PK_DEFINE_CLEANUP(struct pk_stage *, pk_stage_free)

int pk_stage_play(struct pk_stage *stage, const struct pk_node *item, pk_event_fn *on_event,
		  void *context, struct pk_error *error);
