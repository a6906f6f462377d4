/* Records as events of the Open Cybersecurity Schema Framework. */
#pragma once

#include "journal/record.h"

/* What pk_ocsf_write_within() needs for an event that has lost all that it can. */
#define PK_OCSF_MIN 1536

/* Appends one JSON object, whose `unmapped` is the record itself. */
void pk_ocsf_write(const struct pk_record *record, const char *host, struct pk_buf *out);

/* The same in pure ASCII, and in at most `max` bytes. An event that had to be cut stays valid. */
void pk_ocsf_write_within(const struct pk_record *record, const char *host, size_t max,
			  struct pk_buf *out);
