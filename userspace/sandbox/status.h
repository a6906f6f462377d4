/* A sandbox as JSON, for records, for `ps` and for the report. */
#pragma once

#include "base/buf.h"

#define PK_REPORT_MAX 10000
#define PK_STATUS_KILLED 137

struct pk_sandbox;

/* What picket cannot see of a sandbox with a kernel of its own, in words; NULL for any other. */
const char *pk_status_unseen(const struct pk_sandbox *sandbox);

/* These two append members to an open object. */
void pk_status_write_identity(const struct pk_sandbox *sandbox, struct pk_buf *out);
/* Those of the report, from `outcome` on. A kill overrides `outcome` and `exit_code`. */
void pk_status_write_outcome(struct pk_sandbox *sandbox, const char *outcome, int exit_code,
			     struct pk_buf *out);

/* One row of `picket ps --json`. */
void pk_status_write(struct pk_sandbox *sandbox, struct pk_buf *out);
/* The report, as one object. A negative `exit_code` is unknown. */
void pk_status_write_report(struct pk_sandbox *sandbox, int exit_code, struct pk_buf *out);
