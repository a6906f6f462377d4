/* What a verdict by the score rests on. */
#pragma once

#include "engine/state.h"

/* Points that were given at one time, as they stand at another. */
double pk_score_decayed(double points, uint64_t given_at, uint64_t half_life, uint64_t now);
/* Appends the rules behind the score, and a shipped policy that would not have minded, if any. */
void pk_score_explain(const struct pk_engine *engine, struct pk_buf *out);
