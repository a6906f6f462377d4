/* All that one selftest found, and the three ways to print it. */
#pragma once

#include "tools/selftest/runner.h"

struct pk_summary {
	const char *policy;
	char tier[16]; /* empty if no daemon started */
	struct pk_case_result *results;
	size_t count;
	bool cleaned;
	struct pk_error leftover; /* unless it was cleaned */
};

/* Something passed, nothing failed, and nothing was left behind. */
bool pk_summary_is_good(const struct pk_summary *summary);

void pk_summary_write_text(const struct pk_summary *summary, struct pk_buf *out);
void pk_summary_write_json(const struct pk_summary *summary, struct pk_buf *out);
void pk_summary_write_junit(const struct pk_summary *summary, struct pk_buf *out);
