/* What picket cannot see of a sandbox that has a kernel of its own. */
#pragma once

struct pk_sandbox;

/* At its start: gives a `gap`, unless that kernel is traced. */
void pk_sandbox_report_unseen(const struct pk_sandbox *sandbox, const char *kernel);
