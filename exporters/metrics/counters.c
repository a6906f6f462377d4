#include "exporters/metrics/counters.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"

#define SAVED "metrics.json"
#define SCRATCH "metrics.tmp"
#define SAVED_MAX ((size_t)1 << 20)

const double pk_latency_bounds[PK_LATENCY_BOUNDS] = {
	0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5,
};

const double pk_call_bounds[PK_LATENCY_BOUNDS] = {
	0.01, 0.05, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300, 900, 3600,
};

struct pk_tally_item *pk_tally_find(struct pk_tally *tally, const char *name)
{
	struct pk_tally_item *item;

	for (item = tally->items; item < tally->items + tally->used; item++)
		if (pk_streq(item->name, name))
			return item;
	if (!pk_streq(name, "other") &&
	    (tally->used >= PK_TALLY_NAMES - 1 || strlen(name) >= sizeof(item->name)))
		return pk_tally_find(tally, "other");
	tally->used++;
	pk_text_copy(item->name, sizeof(item->name), name);
	return item;
}

struct pk_rule_counters *pk_counters_rule(struct pk_counters *counters, const char *id)
{
	struct pk_rule_counters rule = {};

	if (!*id || !pk_text_copy(rule.id, sizeof(rule.id), id))
		return counters->rules;
	for (size_t i = 0; i < counters->rule_count; i++)
		if (pk_streq(counters->rules[i].id, id))
			return &counters->rules[i];
	if (counters->rule_count == PK_COUNTERS_RULES)
		return counters->rules;
	counters->rules[counters->rule_count] = rule;
	return &counters->rules[counters->rule_count++];
}

static void observe(struct pk_histogram *histogram, const double *bounds, double value)
{
	size_t i = 0;

	while (i < PK_LATENCY_BOUNDS && value > bounds[i])
		i++;
	histogram->buckets[i]++;
	histogram->sum += value;
}

static void count_call(struct pk_counters *counters, const cJSON *call)
{
	const cJSON *seconds = pk_get(call, "usage.wall_seconds");

	pk_tally_find(&counters->calls, pk_get_text(call, "outcome"))->count++;
	if (cJSON_IsNumber(seconds))
		observe(&counters->call_duration, pk_call_bounds, seconds->valuedouble);
}

void pk_counters_count(struct pk_counters *counters, const struct pk_record *record)
{
	const cJSON *json = record->json;
	bool of_call = pk_record_is_call_kill(record);
	size_t verdict = of_call ? PK_VERDICTS_CALL_KILL : record->type;
	uint64_t closed;
	const char *cause = pk_closed_cause(record, &closed);

	counters->records[record->type]++;
	if (cause)
		pk_tally_find(&counters->closed, cause)->count += closed;
	if (record->type == PK_RECORD_CALL)
		count_call(counters, json);
	if (record->type == PK_RECORD_PHASE)
		pk_tally_find(&counters->phases, pk_get_text(json, "phase"))->count++;
	if (record->type == PK_RECORD_GAP && cJSON_IsTrue(pk_get(json, "over_budget")))
		counters->over_budget += pk_get_count(json, "lost");
	else if (record->type == PK_RECORD_GAP)
		counters->lost += pk_get_count(json, "lost");
	if (pk_record_is_verdict(record))
		pk_counters_rule(counters, pk_get_text(json, "rule"))->verdicts[verdict]++;
	if (record->type != PK_RECORD_KILL)
		return;
	if (of_call)
		counters->calls_unconfirmed += cJSON_IsFalse(pk_get(json, "confirmed")) != 0;
	else if (cJSON_IsFalse(pk_get(json, "confirmed")))
		counters->unconfirmed++;
	else if (cJSON_IsNumber(pk_get(json, "latency_us")))
		observe(&counters->latency, pk_latency_bounds,
			(double)pk_get_count(json, "latency_us") / 1e6);
}

static void write_counts(struct pk_buf *out, const char *key, const uint64_t *counts, size_t len)
{
	pk_json_array(out, key);
	for (size_t i = 0; i < len; i++)
		pk_json_uint(out, NULL, counts[i]);
	pk_json_array_end(out);
}

static void read_counts(const cJSON *array, uint64_t *counts, size_t len)
{
	for (size_t i = 0; i < len; i++)
		counts[i] = pk_get_count(cJSON_GetArrayItem(array, (int)i), "");
}

static void write_tally(struct pk_buf *out, const char *key, const struct pk_tally *tally)
{
	pk_json_object(out, key);
	for (size_t i = 0; i < tally->used; i++)
		pk_json_uint(out, tally->items[i].name, tally->items[i].count);
	pk_json_object_end(out);
}

static void read_tally(const cJSON *object, struct pk_tally *tally)
{
	const cJSON *item;

	cJSON_ArrayForEach(item, object)
		if (item->string)
			pk_tally_find(tally, item->string)->count += pk_get_count(item, "");
}

/* A rate cannot be taken of a first sample, so these series are there while they are still 0. */
static void name_series(struct pk_counters *counters)
{
	static const char *const outcomes[] = {"exited", "killed", "timeout"};

	for (size_t i = 0; i < ARRAY_SIZE(outcomes); i++)
		pk_tally_find(&counters->calls, outcomes[i]);
	for (const struct pk_closed_sign *sign = pk_closed_signs; sign->cause; sign++)
		pk_tally_find(&counters->closed, sign->cause);
}

/* The last is for the types that the writer did not know, however many it knew. */
static void read_records(const cJSON *array, struct pk_counters *counters)
{
	int known = MAX(cJSON_GetArraySize(array) - 1, 0);

	read_counts(array, counters->records, MIN((size_t)known, PK_RECORD_OTHER));
	counters->records[PK_RECORD_OTHER] = pk_get_count(cJSON_GetArrayItem(array, known), "");
}

int pk_counters_save(const struct pk_counters *counters, int dir)
{
	__autoclose int fd =
		openat(dir, SCRATCH, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
	__autobuf struct pk_buf out = {};
	char time[PK_TIME_TEXT];
	int r;

	if (fd < 0)
		return -errno;
	pk_json_object(&out, NULL);
	pk_json_uint(&out, "seq", counters->cursor.seq);
	pk_json_string(&out, "time", pk_clock_format(counters->cursor.time, time));
	pk_json_string(&out, "since", pk_clock_format(counters->since, time));
	write_counts(&out, "records", counters->records, ARRAY_SIZE(counters->records));
	pk_json_uint(&out, "lost", counters->lost);
	pk_json_uint(&out, "over_budget", counters->over_budget);
	pk_json_uint(&out, "unconfirmed", counters->unconfirmed);
	pk_json_uint(&out, "calls_unconfirmed", counters->calls_unconfirmed);
	write_counts(&out, "latency", counters->latency.buckets,
		     ARRAY_SIZE(counters->latency.buckets));
	pk_json_double(&out, "latency_sum", counters->latency.sum);
	write_counts(&out, "call_duration", counters->call_duration.buckets,
		     ARRAY_SIZE(counters->call_duration.buckets));
	pk_json_double(&out, "call_duration_sum", counters->call_duration.sum);
	write_tally(&out, "calls", &counters->calls);
	write_tally(&out, "phases", &counters->phases);
	write_tally(&out, "closed", &counters->closed);
	pk_json_object(&out, "rules");
	for (size_t i = 0; i < counters->rule_count; i++)
		write_counts(&out, counters->rules[i].id, counters->rules[i].verdicts,
			     PK_RECORD_OTHER);
	pk_buf_puts(&out, "}}\n");

	r = out.failed ? -ENOMEM : pk_fs_write_all(fd, out.data, out.len);
	if (r == 0 && renameat(dir, SCRATCH, dir, SAVED) < 0)
		r = -errno;
	return r;
}

int pk_counters_load(struct pk_counters *counters, int dir)
{
	__cleanup(cJSON_Deletep) cJSON *json = NULL;
	__autobuf struct pk_buf text = {};
	const cJSON *rules;
	const cJSON *rule;

	*counters = (struct pk_counters){
		.since = pk_clock_read(CLOCK_REALTIME),
		.rules = {{.id = "other"}},
		.rule_count = 1,
	};
	name_series(counters);
	if (pk_fs_read(dir, SAVED, SAVED_MAX, &text) == 0)
		json = cJSON_Parse(pk_buf_str(&text));
	rules = pk_get(json, "rules");
	if (!cJSON_IsObject(rules) ||
	    pk_clock_parse(pk_get_text(json, "time"), &counters->cursor.time) < 0)
		return -ENOENT;

	counters->cursor.seq = pk_get_count(json, "seq");
	pk_clock_parse(pk_get_text(json, "since"), &counters->since);
	read_records(pk_get(json, "records"), counters);
	counters->lost = pk_get_count(json, "lost");
	counters->over_budget = pk_get_count(json, "over_budget");
	counters->unconfirmed = pk_get_count(json, "unconfirmed");
	counters->calls_unconfirmed = pk_get_count(json, "calls_unconfirmed");
	read_counts(pk_get(json, "latency"), counters->latency.buckets,
		    ARRAY_SIZE(counters->latency.buckets));
	counters->latency.sum = pk_get_number(json, "latency_sum");
	read_counts(pk_get(json, "call_duration"), counters->call_duration.buckets,
		    ARRAY_SIZE(counters->call_duration.buckets));
	counters->call_duration.sum = pk_get_number(json, "call_duration_sum");
	read_tally(pk_get(json, "calls"), &counters->calls);
	read_tally(pk_get(json, "phases"), &counters->phases);
	read_tally(pk_get(json, "closed"), &counters->closed);
	cJSON_ArrayForEach(rule, rules)
		read_counts(rule, pk_counters_rule(counters, rule->string)->verdicts,
			    PK_RECORD_OTHER);
	return 0;
}
