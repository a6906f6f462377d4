/* Tests of a policy: events in, expected verdicts out. They need neither root nor a kernel. */
#pragma once

#include "policy/read.h"

/* The results of all the files that were run. Set the first three members and zero the rest. */
struct pk_suite {
	struct pk_policy *policy; /* takes the place of each file's own; may be NULL */
	struct pk_buf *out;	  /* gets a line for each failure */
	bool verbose;		  /* and for each scenario that passes */

	size_t passed;
	size_t failed;
	struct pk_rule_coverage *coverage;
};

void pk_suite_release(struct pk_suite *suite);
/* Fails only if the document is not a valid file of scenarios. */
int pk_suite_run(struct pk_suite *suite, const struct pk_node *document, struct pk_error *error);
int pk_suite_run_shipped(struct pk_suite *suite, struct pk_error *error);
/* Writes a line for each rule that lacks a scenario that fires or a near miss. Returns how many. */
size_t pk_suite_list_uncovered(const struct pk_suite *suite);
