/*
 * The counters that come from the journal. They are saved with their cursor, so they count each
 * record once, however often the exporter or the daemon restarts.
 */
#pragma once

#include "exporters/metrics/closed.h"
#include "journal/reader.h"

#define PK_COUNTERS_RULES 256
#define PK_LATENCY_BOUNDS 12
/* A rule's verdicts go by their type. Its kills of calls take the place of a type that is none. */
#define PK_VERDICTS_CALL_KILL PK_RECORD_CALL

#define PK_TALLY_NAMES 64
#define PK_COUNTER_NAME 65

extern const double pk_latency_bounds[PK_LATENCY_BOUNDS];
extern const double pk_call_bounds[PK_LATENCY_BOUNDS];

/* The last bucket is for what is past every bound. They are not cumulative. */
struct pk_histogram {
	uint64_t buckets[PK_LATENCY_BOUNDS + 1];
	double sum;
};

/* Counts by name. A zeroed one is empty, and the last place is for all "other" names. */
struct pk_tally {
	struct pk_tally_item {
		char name[PK_COUNTER_NAME];
		uint64_t count;
	} items[PK_TALLY_NAMES];
	size_t used;
};

struct pk_tally_item *pk_tally_find(struct pk_tally *tally, const char *name);

struct pk_counters {
	struct pk_cursor cursor;
	uint64_t since; /* when counting began */
	uint64_t records[PK_RECORD_OTHER + 1];
	uint64_t lost;
	uint64_t over_budget;
	uint64_t unconfirmed;
	uint64_t calls_unconfirmed;
	struct pk_histogram latency;
	struct pk_histogram call_duration;
	struct pk_tally calls;	/* by outcome */
	struct pk_tally phases; /* by the phase that was entered */
	struct pk_tally closed; /* by cause */

	/* Once the table is full, further rules count as "other". */
	struct pk_rule_counters {
		char id[PK_COUNTER_NAME];
		uint64_t verdicts[PK_RECORD_OTHER];
	} rules[PK_COUNTERS_RULES];
	size_t rule_count;
};

/* Starts from nothing, and returns -ENOENT, if there is no file that makes sense. */
int pk_counters_load(struct pk_counters *counters, int dir);
int pk_counters_save(const struct pk_counters *counters, int dir);
void pk_counters_count(struct pk_counters *counters, const struct pk_record *record);

/* Gives a rule its counters while they are still 0: a rate cannot be taken of a first sample. */
struct pk_rule_counters *pk_counters_rule(struct pk_counters *counters, const char *id);
