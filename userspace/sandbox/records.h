/* What the monitor writes in the journal. With no journal, these do nothing. */
#pragma once

#include "monitor/sandbox.h"

/* A life has one kill, whose id any daemon can work out. */
#define PK_SERIAL_OF_KILL 1

/* A record about a sandbox, or about none, with further members in JSON. Returns its seq, or 0. */
uint64_t pk_records_write(struct pk_monitor *monitor, const struct pk_sandbox *sandbox,
			  const char *type, const char *members);

/* Writes the life's start, unless an earlier daemon has. */
void pk_records_start(const struct pk_sandbox *sandbox);
void pk_records_end(struct pk_sandbox *sandbox, const char *outcome);
void pk_records_gap(struct pk_monitor *monitor, const struct pk_sandbox *sandbox, uint64_t lost,
		    const char *reason);

/* A kill's record is held back until pk_records_kill() knows how it went. */
void pk_records_verdict(struct pk_sandbox *sandbox, const struct pk_verdict *verdict);
void pk_records_kill(struct pk_sandbox *sandbox, bool confirmed);
/* For a kill that an earlier daemon finished but did not live to write. */
void pk_records_past_kill(const struct pk_sandbox *sandbox, const struct pk_cause *cause,
			  const char *reason);

/* A pk_stream_fn, whose context is the sandbox. */
void pk_records_stream(void *context, uint64_t time, const char *type, const char *members);
