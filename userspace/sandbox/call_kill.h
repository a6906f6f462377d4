/* The kill of one tool call: contain, kill, confirm, and only then write it down. */
#pragma once

#include "sandbox/state.h"

void pk_call_kill(struct pk_sandbox *sandbox, const struct pk_verdict *verdict);
/* Records the kills that are through or overdue; with `is_last`, all. Returns how many are left. */
size_t pk_call_kills_review(struct pk_sandbox *sandbox, bool is_last);
