#pragma once

#include "base/buf.h"
#include "model/view.h"
#include "policy/policy.h"

/*
 * The change to the policy that would have allowed a denied act or a use past its limit. Returns
 * false, and writes nothing, if the event is neither.
 */
bool pk_describe_remedy(const struct pk_policy *policy, struct pk_view *view, struct pk_buf *out);
