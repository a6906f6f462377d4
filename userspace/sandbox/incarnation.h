/* The beginning of an incarnation, or its return from a saved state. */
#pragma once

#include "sandbox/saved.h"

/*
 * Puts the incarnation of this number in place, in PK_STAGE_NEW. If `saved` is of the same one, it
 * takes its state from there instead; -EBADMSG then means that a part of that was lost.
 */
int pk_incarnation_open(struct pk_sandbox *sandbox, uint64_t number, struct pk_saved *saved);
/* Begins the one that the slot has now, unless it has begun. Returns whether it is watched. */
bool pk_incarnation_begin(struct pk_sandbox *sandbox);
