/* What `picket selftest` tries: offences, each with a twin that differs as little as it can. */
#pragma once

#include "journal/record.h"
#include "tools/selftest/acts.h"

enum pk_need {
	PK_NEED_NOTHING,
	PK_NEED_IPV6,
	PK_NEED_LSM,
};

struct pk_case {
	const char *name;
	const char *hypothesis;
	const char *uncertain;
	enum pk_need need;
	enum pk_record_type record; /* what the offence must leave: an event, an alert or a kill */
	const char *rule;	    /* NULL for an event */
	const char *limits;	    /* members of the policy's "limits"; NULL for none */
	struct pk_case_job offence;
	struct pk_case_job twin; /* must end well, with no verdict */
};

/* Ends with a zeroed row. */
extern const struct pk_case pk_cases[];
/* The names under which picket's own binary is run, and the files to read. Both end with NULL. */
extern const char *const pk_case_programs[];
extern const char *const pk_case_files[];
/* Members of a policy: all that the cases count on but the mode, the rules and the score. */
extern const char pk_case_policy[];

const struct pk_case *pk_case_find(const char *name);
const char *pk_case_prerequisites(const struct pk_case *test);
