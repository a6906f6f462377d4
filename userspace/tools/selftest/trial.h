/* What `picket selftest` tries: offences, each with a twin that differs as little as it can. */
#pragma once

#include "journal/record.h"
#include "tools/selftest/lookout.h"

/* A tmpfs covers this, in the selftest's own mount namespace. */
#define PK_STAGE "/tmp"
#define PK_STAGE_BIN PK_STAGE "/bin"
#define PK_STAGE_WORK PK_STAGE "/work"
#define PK_STAGE_POLICY PK_STAGE "/selftest.json"

/* What one sandbox does, and what must come of it. */
struct pk_deed {
	const char *what;
	const char *program; /* one of pk_trial_programs; NULL for the first */
	/* Runs in the sandbox, as nobody. Returns false if it could not even try. */
	bool (*act)(const struct pk_deed *deed);
	unsigned int count;
	struct pk_lookout lookout; /* what the act is aimed at */
	bool reaches;		   /* whether the lookout must be reached, or must not be */
};

enum pk_need {
	PK_NEED_NOTHING,
	PK_NEED_IPV6,
	PK_NEED_LSM,
};

struct pk_trial {
	const char *name;
	const char *hypothesis;
	const char *uncertain;
	enum pk_need need;
	enum pk_record_type record; /* what the offence must leave: an event, an alert or a kill */
	const char *rule;	    /* NULL for an event */
	const char *limits;	    /* members of the policy's "limits"; NULL for none */
	struct pk_deed offence;
	struct pk_deed twin; /* must end well, with no verdict */
};

/* Ends with a zeroed row. */
extern const struct pk_trial pk_trials[];
/* The names under which picket's own binary is run, and the files to read. Both end with NULL. */
extern const char *const pk_trial_programs[];
extern const char *const pk_trial_files[];
/* Members of a policy: all that the trials count on but the mode, the rules and the score. */
extern const char pk_trial_policy[];

const struct pk_trial *pk_trial_find(const char *name);
