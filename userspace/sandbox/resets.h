/* Resets the connections that a sequence has cut off, so that their ends do not wait. */
#pragma once

#include "sandbox/state.h"

void pk_resets_ask(struct pk_sandbox *sandbox);
