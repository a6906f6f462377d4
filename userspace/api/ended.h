/* The reports of sandboxes that are gone, which only the journal has. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "journal/record.h"

/* Whether a record is for this user to see. Root sees all. */
bool pk_record_is_for(const struct pk_record *record, uid_t user);
/* Of the last sandbox of that name that was this user's to see. -ESRCH if there was none. */
int pk_ended_report(const char *state_dir, const char *name, uid_t user, struct pk_buf *report,
		    struct pk_error *error);
