/* The difference between two merged documents, written as what to lay over the first. */
#pragma once

#include "policy/doc.h"

/* Appends members to an open JSON object. */
void pk_changes_write(const struct pk_node *base, const struct pk_node *wanted, struct pk_buf *out);
