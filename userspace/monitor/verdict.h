/* Carries verdicts out: contain, kill, confirm, and only then write it down. */
#pragma once

#include "monitor/sandbox.h"

/* The engines' callback. Its context is the sandbox. */
pk_verdict_fn pk_verdict_act;

/*
 * Takes up a tripwire whose event never came, and forgets a cause that is safely in the journal.
 * Returns whether a kill still needs the slot.
 */
bool pk_verdict_is_pending(struct pk_sandbox *sandbox);

/* Works out which of an earlier daemon's kills never reached the journal, and writes the finished
 * ones. */
void pk_verdict_recover(struct pk_monitor *monitor);
