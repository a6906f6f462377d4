/* The names that a client finds with no DNS query: `localhost`, and those of /etc/hosts. */
#pragma once

#include "base/buf.h"
#include "policy/policy.h"

/* The file under `root`. -ESTALE if it has changed since the given wall time. */
int pk_hosts_read(int root, uint64_t unchanged_since, struct pk_buf *text);
/* Appends a JSON row, of the name and its addresses, for each name that the policy allows. */
int pk_hosts_write_allowed(const char *text, const struct pk_policy *policy, struct pk_buf *rows);
