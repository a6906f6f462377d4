/* Documents that are made from the engine's tables, and so cannot fall behind them. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* docs/rules.md */
int pk_reference_rules(struct pk_buf *out, struct pk_error *error);
/* rules/schema/policy.json, with its lists of events and fields brought up to date. */
int pk_reference_schema(struct pk_buf *out, struct pk_error *error);
