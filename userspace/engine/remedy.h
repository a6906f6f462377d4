#pragma once

#include "base/buf.h"
#include "model/view.h"
#include "policy/rules.h"

/*
 * The change to the policy that would have allowed a denied act or a use past its limit. Returns
 * false, and writes nothing, if the event is neither.
 */
bool pk_describe_remedy(const struct pk_policy *policy, struct pk_view *view, struct pk_buf *out);
/* The change that would have spared a verdict. `rule` is NULL for one by the score. */
void pk_describe_verdict_remedy(const struct pk_policy *policy, const struct pk_rule *rule,
				enum pk_action action, struct pk_view *view, struct pk_buf *out);
