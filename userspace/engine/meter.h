/* Follows the use of resources, and tells when one passes its limit. */
#pragma once

#include "engine/field.h"

/* A zeroed one is ready. Index 0 is the sandbox, and the tools follow. */
struct pk_meter {
	struct pk_usage peak;
	uint16_t over[1 + PK_TOOLS_MAX]; /* a bit for each resource that is past its limit */
	/* Failed forks are limited by the minute: when this one began, and the total then. */
	uint64_t minute_start;
	uint64_t minute_base;
	uint64_t failed_forks;
};

/* Fills `passed` with a limit event for each use that has just passed. Returns how many. */
size_t pk_meter_sample(struct pk_meter *meter, const struct pk_policy *policy,
		       const struct pk_event *sample, struct pk_event passed[PK_RESOURCES]);
/* Takes a limit event from the kernel. Returns false if the passing is already known. */
bool pk_meter_limit(struct pk_meter *meter, const struct pk_event *limit);

/* The limits that a sample or a limit event is about; NULL for a tool that the policy lacks. */
const struct pk_limits *pk_limits_of(const struct pk_policy *policy, const struct pk_event *event);
