/* Finds the rules that can never fire. */
#pragma once

#include "policy/rules.h"

/* A shipped rule waits for its limit or its list by design. `node` may be NULL. */
bool pk_lint_is_shipped(const struct pk_node *node);
int pk_lint_rule(struct pk_doc_reader *reader, const struct pk_rule *rule);
