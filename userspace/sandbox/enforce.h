/* Carries verdicts out: contain, kill, confirm, and only then write it down. */
#pragma once

#include "sandbox/state.h"

/* The engine's callback. Its context is the sandbox. */
pk_verdict_fn pk_enforce_verdict;
/* Gives the verdict that the slot's cause stands for, when the event itself was lost. */
void pk_enforce_cause(struct pk_sandbox *sandbox);
/* For a kill that an earlier daemon began: it goes on, or gets the records that it lacks. */
void pk_enforce_resume(struct pk_sandbox *sandbox);
/* Does nothing if the incarnation has ended, or is being killed. */
void pk_enforce_end(struct pk_sandbox *sandbox, const char *outcome);
/* Forgets a kill's cause once the journal has its record. False until then. */
bool pk_enforce_settle(struct pk_sandbox *sandbox);

/* Writes cgroup.kill, and again until the cgroup is empty. If that is under way, does nothing. */
void pk_enforce_keep_killing(struct pk_sandbox *sandbox);
/* Writes cgroup.kill, and nothing more. */
void pk_enforce_signal(struct pk_sandbox *sandbox);
int pk_enforce_freeze(struct pk_sandbox *sandbox, bool frozen);
/* Whether it is frozen for longer than a change of policy takes. */
bool pk_enforce_is_frozen(const struct pk_sandbox *sandbox);
