/* All that one selftest found, and the three ways to print it. */
#pragma once

#include "tools/selftest/hearing.h"

struct pk_findings {
	const char *policy;
	char tier[16]; /* empty if no daemon started */
	struct pk_hearing *hearings;
	size_t count;
	bool cleaned;
	struct pk_error leftover; /* unless it was cleaned */
};

/* Something passed, nothing failed, and nothing was left behind. */
bool pk_findings_are_good(const struct pk_findings *findings);

void pk_findings_write_text(const struct pk_findings *findings, struct pk_buf *out);
void pk_findings_write_json(const struct pk_findings *findings, struct pk_buf *out);
void pk_findings_write_junit(const struct pk_findings *findings, struct pk_buf *out);
