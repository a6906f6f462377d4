#include "exporters/sinks/otlp_metrics.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"

#define CUMULATIVE 2
#define REQUEST_BYTES ((size_t)1000000)
#define POINTS_AT_ONCE 2000
#define FIRST_DELAY PK_SEC

static bool cut_suffix(char *name, const char *suffix)
{
	size_t len = strlen(name);

	if (len <= strlen(suffix) || !pk_streq(name + len - strlen(suffix), suffix))
		return false;
	name[len - strlen(suffix)] = '\0';
	return true;
}

/* OpenTelemetry keeps the unit out of the name. A bridge to Prometheus puts it back. */
static void put_identity(struct pk_proto *proto, const struct pk_family *family)
{
	const char *unit = "";
	char name[64];

	pk_text_copy(name, sizeof(name), family->name);
	cut_suffix(name, "_total");
	if (cut_suffix(name, "_seconds"))
		unit = "s";
	else if (cut_suffix(name, "_bytes"))
		unit = "By";
	else if (cut_suffix(name, "_ratio"))
		unit = "1";
	name[strlen("picket")] = '.';
	if (pk_text_after(name, "picket.sandbox_") || pk_text_after(name, "picket.exporter_"))
		*strchr(name, '_') = '.';

	pk_proto_string(proto, 1, "name", name);
	pk_proto_string(proto, 2, "description", family->help);
	pk_proto_string(proto, 3, "unit", unit);
}

static void put_histogram(struct pk_proto *proto, const struct pk_histogram *histogram,
			  const double *bounds)
{
	uint64_t count = 0;

	pk_proto_list(proto, "bucketCounts");
	for (size_t i = 0; i < ARRAY_SIZE(histogram->buckets); i++) {
		pk_proto_fixed64(proto, 6, NULL, histogram->buckets[i]);
		count += histogram->buckets[i];
	}
	pk_proto_list_end(proto);
	pk_proto_list(proto, "explicitBounds");
	for (size_t i = 0; i < PK_LATENCY_BOUNDS; i++)
		pk_proto_double(proto, 7, NULL, bounds[i]);
	pk_proto_list_end(proto);
	pk_proto_fixed64(proto, 4, "count", count);
	pk_proto_double(proto, 5, "sum", histogram->sum);
}

static void put_point(struct pk_proto *proto, const struct pk_sample *sample, uint64_t time)
{
	const char *const *labels = sample->family->labels;

	pk_proto_begin(proto, 1, NULL);
	pk_proto_fixed64(proto, 2, "startTimeUnixNano", sample->since);
	pk_proto_fixed64(proto, 3, "timeUnixNano", time);
	if (sample->histogram) {
		put_histogram(proto, sample->histogram, sample->family->bounds);
	} else {
		pk_proto_double(proto, 4, "asDouble", sample->value);
		pk_proto_list(proto, "attributes");
		for (size_t i = 0; labels[i]; i++)
			pk_otlp_attribute_text(proto, 7, labels[i], sample->labels[i]);
		pk_proto_list_end(proto);
	}
	pk_proto_end(proto);
}

static void put_metric(struct pk_proto *proto, struct pk_samples run, uint64_t time)
{
	static const struct {
		unsigned int field;
		const char *name;
	} kinds[] = {
		[PK_COUNTER] = {7, "sum"},
		[PK_GAUGE] = {5, "gauge"},
		[PK_HISTOGRAM] = {9, "histogram"},
	};
	enum pk_metric_type type = run.begin->family->type;

	pk_proto_begin(proto, 2, NULL);
	put_identity(proto, run.begin->family);
	pk_proto_begin(proto, kinds[type].field, kinds[type].name);
	pk_proto_list(proto, "dataPoints");
	for (const struct pk_sample *sample = run.begin; sample < run.end; sample++)
		put_point(proto, sample, time);
	pk_proto_list_end(proto);
	if (type != PK_GAUGE)
		pk_proto_enum(proto, 2, "aggregationTemporality", CUMULATIVE);
	if (type == PK_COUNTER)
		pk_proto_bool(proto, 3, "isMonotonic", true);
	pk_proto_end(proto);
	pk_proto_end(proto);
}

static bool flush(struct pk_pusher *pusher, struct pk_buf *items, struct pk_result *result)
{
	if (items->failed)
		pk_result_fail(result, "out of memory");
	else if (items->len)
		pk_otlp_export(&pusher->otlp, PK_OTLP_METRICS, items->data, items->len, result);
	pk_buf_reset(items);
	return result->outcome == PK_SENT;
}

static void push(struct pk_pusher *pusher, const struct pk_snapshot *snapshot,
		 struct pk_result *result)
{
	__autobuf struct pk_buf items = {};
	struct pk_proto proto = {.out = &items, .json = pusher->otlp.json};

	for (struct pk_samples run = {}; pk_snapshot_next(snapshot, &run);) {
		for (struct pk_samples part = {.end = run.begin}; part.end < run.end;) {
			part.begin = part.end;
			part.end += MIN(run.end - part.begin, POINTS_AT_ONCE);
			put_metric(&proto, part, snapshot->time);
			if (items.len >= REQUEST_BYTES && !flush(pusher, &items, result))
				return;
		}
	}
	flush(pusher, &items, result);
}

/* Every value is cumulative, so what follows a failure is a fresh snapshot, and nothing is lost. */
static void *run(void *context)
{
	struct pk_pusher *pusher = context;
	struct pk_worker *worker = &pusher->worker;
	uint64_t wait = MIN(pusher->interval, FIRST_DELAY);

	for (bool more = true; more;) {
		__cleanup(pk_snapshot_freep) struct pk_snapshot *snapshot = NULL;
		struct pk_result result = {};

		more = pk_worker_sleep(worker, wait);
		wait = pusher->interval;
		snapshot = pk_metrics_snapshot(pusher->metrics);
		if (!snapshot)
			continue;

		push(pusher, snapshot, &result);
		if (result.outcome == PK_SENT && !result.rejected)
			pk_worker_succeeded(worker);
		else if (result.outcome == PK_FAILED)
			wait = pk_worker_failed(worker, &result);
		else
			pk_worker_failed(worker, &result);
	}
	return NULL;
}

int pk_pusher_prepare(struct pk_pusher *pusher, const struct pk_sink_settings *settings,
		      struct pk_error *error)
{
	int r = pk_otlp_interval(settings, &pusher->interval, error);

	pusher->worker.run = run;
	snprintf(pusher->worker.name, sizeof(pusher->worker.name), "%s/metrics", settings->name);
	return r < 0 ? r : pk_otlp_prepare(&pusher->otlp, settings, PK_OTLP_METRICS, error);
}
