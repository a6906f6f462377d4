/* Has workers measure what the hooks do not count, and feeds each sandbox's use to its engine. */
#pragma once

#include "sandbox/state.h"

/* Begins a sample, and plans the next: ever later, while the sandbox is idle. */
void pk_sample_take(struct pk_sandbox *sandbox);
/* Feeds the engine the hooks' counts, with what was last measured. */
void pk_sample_feed(struct pk_sandbox *sandbox);
/* The sandbox has been heard from. */
void pk_sample_wake(struct pk_sandbox *sandbox, uint64_t time);
/* For a new policy: the next sample measures everything, even if the sandbox has not run. */
void pk_sample_remeasure(struct pk_sandbox *sandbox);
