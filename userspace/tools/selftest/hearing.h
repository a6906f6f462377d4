/* Holds one trial, and judges it by the journal and by what was seen from outside. */
#pragma once

#include "tools/selftest/range.h"
#include "tools/selftest/trial.h"

enum pk_result {
	PK_RESULT_NOT_TESTED,
	PK_RESULT_PASSED,
	PK_RESULT_FAILED,
	PK_RESULTS,
};

/* What came of one deed. */
struct pk_deed_account {
	struct pk_buf expected;
	struct pk_buf actual;
	struct pk_buf observation;
	struct pk_buf record; /* a line of the journal, or empty */
};

struct pk_hearing {
	const struct pk_trial *trial;
	enum pk_result result;
	struct pk_error reason; /* unless it passed */
	struct pk_deed_account offence;
	struct pk_deed_account twin;
	bool cleaned;
	uint64_t duration;
};

/* Leaves it not tested, with what is expected filled in. */
void pk_hearing_init(struct pk_hearing *hearing, const struct pk_trial *trial);
void pk_hearing_hold(struct pk_hearing *hearing, struct pk_range *range);
void pk_hearing_release(struct pk_hearing *hearing);

const char *pk_hearing_prerequisites(const struct pk_hearing *hearing);
