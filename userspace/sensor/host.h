/* What a host must have before any hook is tried. */
#pragma once

#include "base/error.h"

struct pk_requirement {
	const char *name;
	/* Says what it found, whether or not it fails. */
	int (*check)(struct pk_error *finding);
};

/* Ends with a zeroed row. */
extern const struct pk_requirement pk_requirements[];

/* Fails with one sentence that names the lack and the remedy. */
int pk_host_check(struct pk_error *error);
