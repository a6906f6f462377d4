/* The metrics: where they come from, and a snapshot of them that any format can be made from. */
#pragma once

#include "exporters/lib/worker.h"
#include "exporters/metrics/counters.h"
#include "exporters/metrics/feed.h"

#define PK_LABELS_MAX 4

enum pk_metric_type {
	PK_COUNTER,
	PK_GAUGE,
	PK_HISTOGRAM,
};

struct pk_snapshot;

struct pk_family {
	const char *name; /* as Prometheus has it */
	enum pk_metric_type type;
	const char *help;
	const char *labels[PK_LABELS_MAX + 1];
	void (*collect)(struct pk_snapshot *snapshot, const struct pk_family *family);
	const char *field; /* for `collect`, as is the next */
	size_t index;
	const double *bounds; /* of a histogram */
};

/* Ends with a zeroed row. */
extern const struct pk_family pk_families[];

struct pk_sample {
	const struct pk_family *family;
	const char *labels[PK_LABELS_MAX];
	double value;
	const struct pk_histogram *histogram;
	uint64_t since;
};

/* Any thread may use it. */
struct pk_metrics {
	pthread_mutex_t mutex;
	int cursors;
	int lock;
	struct pk_reader *reader;
	struct pk_counters counters;
	bool caught_up; /* until then, a counter may be lower than it was last seen */

	struct pk_feed feed;
	uint64_t started;
	size_t sandboxes_max;
	const struct pk_worker *workers[2 * PK_SINKS_MAX]; /* set before any thread uses it */
	size_t worker_count;
};

struct pk_snapshot {
	const struct pk_metrics *metrics;
	uint64_t time;
	struct pk_counters counters;
	cJSON *live;		 /* NULL if no daemon answered */
	const cJSON **sandboxes; /* those that get series */
	size_t sandbox_count;
	size_t watched;
	size_t unlisted;
	size_t blocked;
	struct pk_tally in_phase; /* the sandboxes that are in one */
	struct pk_tally packs;	  /* only their names */

	struct pk_buf samples; /* struct pk_sample, with each family's together */
};

/* Borrows the descriptors. `feed` may be -1. */
int pk_metrics_new(int journal, int cursors, int feed, size_t sandboxes_max,
		   struct pk_metrics **metrics, struct pk_error *error);
void pk_metrics_free(struct pk_metrics *metrics);

/* Counts some of the new records. Returns true if there are more. */
bool pk_metrics_follow(struct pk_metrics *metrics);

/* NULL until the journal has been counted. */
struct pk_snapshot *pk_metrics_snapshot(struct pk_metrics *metrics);
void pk_snapshot_free(struct pk_snapshot *snapshot);
PK_DEFINE_CLEANUP(struct pk_snapshot *, pk_snapshot_free)

struct pk_samples {
	const struct pk_sample *begin;
	const struct pk_sample *end;
};

/* Moves `run`, which starts zeroed, to the samples of the next family that has any. */
bool pk_snapshot_next(const struct pk_snapshot *snapshot, struct pk_samples *run);
