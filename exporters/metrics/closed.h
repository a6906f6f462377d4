/* The records which tell that picket stopped something because it could not watch it. */
#pragma once

#include "journal/record.h"

struct pk_closed_sign {
	const char *cause;
	enum pk_record_type type;
	const char *field;
	const char *pattern; /* a glob */
};

/* Ends with a zeroed row. Several rows may have one cause. */
extern const struct pk_closed_sign pk_closed_signs[];

/* NULL for any other record. Sets how many sandboxes it stands for. */
const char *pk_closed_cause(const struct pk_record *record, uint64_t *count);
