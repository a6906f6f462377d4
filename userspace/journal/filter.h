/* Which records someone wants: the options of `picket events`, and each sink's. */
#pragma once

#include "base/error.h"
#include "journal/summary.h"

/* A zeroed one lets everything through. */
struct pk_filter {
	uint32_t types; /* a bit for each enum pk_record_type; 0 for all */
	enum pk_severity severity;
	const char **sandboxes; /* names, ids or globs, up to a NULL */
	const char **rules;
	const char **calls;
	uint64_t since;
	uint64_t until; /* 0 for no end */
};

/* `names` is one type, or several with commas between. */
int pk_filter_add_types(struct pk_filter *filter, const char *names, struct pk_error *error);
int pk_filter_set_severity(struct pk_filter *filter, const char *name, struct pk_error *error);
bool pk_filter_matches(const struct pk_filter *filter, const struct pk_record *record);
/* False only if none of the archive's records matches. */
bool pk_filter_may_match(const struct pk_filter *filter, const struct pk_archive_summary *summary);
