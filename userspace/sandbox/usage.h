/* A sandbox's use, as far as the hooks count it. Reading that costs nothing. */
#pragma once

#include "sandbox/state.h"

void pk_usage_refresh(struct pk_sandbox *sandbox);
/* Lets the hooks report a limit again once the use is back within it. */
void pk_usage_read_account(struct pk_account *account, const struct pk_limits *limits,
			   struct pk_usage *usage);
/* From the cgroup's own count, which includes its earlier incarnations. */
void pk_usage_set_cpu(struct pk_sandbox *sandbox, uint64_t usec);
