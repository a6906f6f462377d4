/* A sandbox as JSON, for records, for `ps` and for the report. */
#pragma once

#include "monitor/sandbox.h"

#define PK_REPORT_MAX 10000
#define PK_STATUS_KILLED 137

/* These two append members to an open object. */
void pk_status_write_identity(const struct pk_sandbox *sandbox, const char *id, struct pk_buf *out);
/* Those of the report, from `outcome` on. */
void pk_status_write_outcome(const struct pk_sandbox *sandbox, const char *outcome, int exit_code,
			     struct pk_buf *out);

/* One row of `picket ps --json`. */
void pk_status_write(const struct pk_sandbox *sandbox, struct pk_buf *out);

/* The report, as one object and a newline. A negative `exit_code` is unknown. */
void pk_status_write_report(const struct pk_sandbox *sandbox, const char *outcome, int exit_code,
			    struct pk_buf *out);
