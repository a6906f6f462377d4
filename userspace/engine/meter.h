/* Follows the use of resources, and tells when one passes its limit. */
#pragma once

#include "base/codec.h"
#include "model/field.h"
#include "policy/policy.h"

/* A zeroed one is ready. Index 0 is the sandbox, and the tools follow. */
struct pk_meter {
	uint16_t over[1 + PK_TOOLS_MAX]; /* a bit for each resource that is past its limit */
	/* Failed forks are limited by the minute: when this one began, and the total then. */
	uint64_t minute_start;
	uint64_t minute_base;
	uint64_t failed_forks;
	/* The least use in this span of time and in the one before: growth is measured from it. */
	struct pk_usage least[2];
	uint64_t span_start;
	bool loaded;  /* and not sampled since */
	bool changed; /* `over` or the failed forks; the owner clears it */
};

/* Fills `passed` with a limit event for each use that has just passed. Returns how many. */
size_t pk_meter_sample(struct pk_meter *meter, const struct pk_policy *policy,
		       const struct pk_event *sample, struct pk_event passed[PK_RESOURCES]);
/* Fills in the growth of a sample of the whole sandbox. */
void pk_meter_growth(struct pk_meter *meter, struct pk_event *sample);
/* Takes a limit event from the kernel. Returns false if the passing is already known. */
bool pk_meter_limit(struct pk_meter *meter, const struct pk_event *limit);
void pk_meter_code(struct pk_meter *meter, struct pk_codec *codec);

/* The limits that a sample or a limit event is about; NULL for a tool that the policy lacks. */
const struct pk_limits *pk_limits_of(const struct pk_policy *policy, const struct pk_event *event);
