/*
 * The sliding windows of one rule, one for each key. They are exact while the keys fit. Past that,
 * new keys share a fixed set of windows: a flood of keys can then make a count too high, but it
 * can never push an offender out.
 */
#pragma once

#include "base/codec.h"
#include "policy/rules.h"

/* A zeroed one is empty. */
struct pk_windows {
	struct pk_window *by_key;
	struct pk_window *by_age; /* the one idle longest comes first */
	struct pk_window *shared;
	size_t shared_count;
};

struct pk_hit {
	uint64_t time; /* never before that of an earlier hit */
	uint64_t key;
	uint64_t value; /* of the rule's `distinct` field */
	uint32_t count;
};

struct pk_tally {
	bool counted; /* false if `spacing` passed the hit over, or its value was not new */
	bool shared;
	uint64_t firings; /* how often the rule's count was reached; each starts the count anew */
	uint64_t total;
	uint64_t span; /* from the first hit that counts to this one */
};

void pk_windows_release(struct pk_windows *windows);
struct pk_tally pk_windows_add(struct pk_windows *windows, const struct pk_rule *rule,
			       const struct pk_hit *hit);
/* How many keys get a window of their own. */
size_t pk_windows_capacity(const struct pk_rule *rule);
void pk_windows_code(struct pk_windows *windows, const struct pk_rule *rule,
		     struct pk_codec *codec);
