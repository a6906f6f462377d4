/* What a recording that was made under one policy cannot tell about another. */
#pragma once

#include "base/buf.h"
#include "emulation/gate.h"

/* Appends a line for each such thing that `lines` does not have yet. */
void pk_lacks_add(const struct pk_gate *gate, bool masked, struct pk_buf *lines);
