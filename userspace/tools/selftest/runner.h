/* Runs one case, and judges it by the journal and by what was seen from outside. */
#pragma once

#include "tools/selftest/cases.h"
#include "tools/selftest/fixture.h"

enum pk_case_status {
	PK_CASE_NOT_TESTED,
	PK_CASE_PASSED,
	PK_CASE_FAILED,
	PK_CASE_STATUSES,
};

/* What came of one job. */
struct pk_case_job_result {
	struct pk_buf expected;
	struct pk_buf actual;
	struct pk_buf observation;
	struct pk_buf record; /* a line of the journal, or empty */
};

struct pk_case_result {
	const struct pk_case *test;
	enum pk_case_status status;
	struct pk_error reason; /* unless it passed */
	struct pk_case_job_result offence;
	struct pk_case_job_result twin;
	bool cleaned;
	uint64_t duration;
};

/* Leaves it not tested, with what is expected filled in. */
void pk_case_result_init(struct pk_case_result *result, const struct pk_case *test);
void pk_case_run(struct pk_case_result *result, struct pk_fixture *fixture);
void pk_case_result_release(struct pk_case_result *result);
