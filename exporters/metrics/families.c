/* Every metric, one row each. */
#include "base/clock.h"
#include "base/text.h"
#include "exporters/metrics/metrics.h"

static void add(struct pk_snapshot *snapshot, struct pk_sample sample)
{
	if (!sample.since)
		sample.since = snapshot->metrics->started;
	pk_buf_append(&snapshot->samples, &sample, sizeof(sample));
}

static void add_counted(struct pk_snapshot *snapshot, const struct pk_family *family,
			const char *label, uint64_t count)
{
	add(snapshot,
	    (struct pk_sample){family, {label}, (double)count, .since = snapshot->counters.since});
}

static void by_rule(struct pk_snapshot *snapshot, const struct pk_family *family)
{
	for (size_t i = 0; i < snapshot->counters.rule_count; i++) {
		const struct pk_rule_counters *rule = &snapshot->counters.rules[i];

		add_counted(snapshot, family, rule->id, rule->verdicts[family->index]);
	}
}

/* The id of a pack's rule is the pack's name, a dot and more. */
static const struct pk_tally_item *pack_of(struct pk_snapshot *snapshot, const char *rule)
{
	char name[PK_COUNTER_NAME];
	char *dot;

	pk_text_copy(name, sizeof(name), rule);
	dot = strchr(name, '.');
	if (!dot)
		return NULL;
	*dot = '\0';
	return pk_tally_find(&snapshot->packs, name);
}

static void by_pack(struct pk_snapshot *snapshot, const struct pk_family *family)
{
	static const struct {
		const char *name;
		size_t index;
	} verdicts[] = {{"alert", PK_RECORD_ALERT},
			{"freeze", PK_RECORD_FREEZE},
			{"kill", PK_RECORD_KILL},
			{"call_kill", PK_VERDICTS_CALL_KILL}};
	uint64_t sums[PK_TALLY_NAMES][ARRAY_SIZE(verdicts)] = {};
	const struct pk_counters *counters = &snapshot->counters;
	const struct pk_tally *packs = &snapshot->packs;

	for (size_t i = 0; i < counters->rule_count; i++) {
		const struct pk_rule_counters *rule = &counters->rules[i];
		const struct pk_tally_item *pack = pack_of(snapshot, rule->id);

		for (size_t j = 0; pack && j < ARRAY_SIZE(verdicts); j++)
			sums[pack - packs->items][j] += rule->verdicts[verdicts[j].index];
	}
	for (size_t i = 0; i < packs->used; i++)
		for (size_t j = 0; j < ARRAY_SIZE(verdicts); j++)
			add(snapshot, (struct pk_sample){family,
							 {packs->items[i].name, verdicts[j].name},
							 (double)sums[i][j],
							 .since = counters->since});
}

/* The tally that lies `index` bytes into the snapshot. */
static void by_name(struct pk_snapshot *snapshot, const struct pk_family *family)
{
	const struct pk_tally *tally = (void *)((char *)snapshot + family->index);

	for (size_t i = 0; i < tally->used; i++)
		add_counted(snapshot, family, tally->items[i].name, tally->items[i].count);
}

static void by_type(struct pk_snapshot *snapshot, const struct pk_family *family)
{
	for (enum pk_record_type type = 0; type <= PK_RECORD_OTHER; type++)
		add_counted(snapshot, family, pk_record_type_name(type),
			    snapshot->counters.records[type]);
}

/* The counter that lies `index` bytes into struct pk_counters. */
static void counted(struct pk_snapshot *snapshot, const struct pk_family *family)
{
	add_counted(snapshot, family, NULL,
		    *(uint64_t *)((char *)&snapshot->counters + family->index));
}

/* The same for a histogram. */
static void observed(struct pk_snapshot *snapshot, const struct pk_family *family)
{
	const void *histogram = (char *)&snapshot->counters + family->index;

	add(snapshot,
	    (struct pk_sample){family, .histogram = histogram, .since = snapshot->counters.since});
}

static void version(struct pk_snapshot *snapshot, const struct pk_family *family)
{
	add(snapshot, (struct pk_sample){family, {PK_VERSION}, .value = 1});
}

static void daemon_up(struct pk_snapshot *snapshot, const struct pk_family *family)
{
	if (snapshot->metrics->feed.fd >= 0)
		add(snapshot, (struct pk_sample){family, .value = snapshot->live != NULL});
}

/* A figure of the daemon's, or the length of a list; or a word of its, which becomes the label. */
static void of_daemon(struct pk_snapshot *snapshot, const struct pk_family *family)
{
	const cJSON *value = pk_get(snapshot->live, family->field);

	if (cJSON_IsString(value))
		add(snapshot, (struct pk_sample){family, {value->valuestring}, .value = 1});
	else if (cJSON_IsNumber(value))
		add(snapshot, (struct pk_sample){family, .value = value->valuedouble});
	else if (cJSON_IsArray(value))
		add(snapshot, (struct pk_sample){family, .value = cJSON_GetArraySize(value)});
}

/* The count that lies `index` bytes into the snapshot. */
static void sandboxes(struct pk_snapshot *snapshot, const struct pk_family *family)
{
	size_t count = *(size_t *)((char *)snapshot + family->index);

	if (snapshot->live)
		add(snapshot, (struct pk_sample){family, .value = (double)count});
}

static void add_of_sandbox(struct pk_snapshot *snapshot, const struct pk_family *family,
			   const cJSON *sandbox, const char *resource, double value)
{
	add(snapshot, (struct pk_sample){family,
					 {pk_get_text(sandbox, "name"), pk_get_text(sandbox, "id"),
					  pk_get_text(sandbox, "policy"), resource},
					 .value = value});
}

static void by_sandbox(struct pk_snapshot *snapshot, const struct pk_family *family)
{
	for (size_t i = 0; i < snapshot->sandbox_count; i++)
		add_of_sandbox(snapshot, family, snapshot->sandboxes[i], NULL,
			       pk_get_number(snapshot->sandboxes[i], family->field));
}

static void by_limit(struct pk_snapshot *snapshot, const struct pk_family *family)
{
	for (size_t i = 0; i < snapshot->sandbox_count; i++) {
		const cJSON *sandbox = snapshot->sandboxes[i];
		const cJSON *limits = pk_get(sandbox, "limits");
		const cJSON *usage = pk_get(sandbox, "usage");
		const cJSON *limit;

		cJSON_ArrayForEach(limit, limits)
			if (limit->valuedouble > 0)
				add_of_sandbox(snapshot, family, sandbox, limit->string,
					       pk_get_number(usage, limit->string) /
						       limit->valuedouble);
	}
}

enum sink_figure {
	UP,
	LAG_RECORDS,
	LAG_SECONDS,
	SENT,
	LOST,
	ERRORS,
};

static uint64_t excess(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

static void by_sink(struct pk_snapshot *snapshot, const struct pk_family *family)
{
	for (size_t i = 0; i < snapshot->metrics->worker_count; i++) {
		const struct pk_worker *worker = snapshot->metrics->workers[i];
		uint64_t since = worker->waiting_since;
		const double figures[] = {
			[UP] = !worker->down,
			[LAG_RECORDS] =
				(double)excess(snapshot->counters.cursor.seq, worker->cursor),
			[LAG_SECONDS] = since ? (double)excess(snapshot->time, since) / PK_SEC : 0,
			[SENT] = (double)worker->sent,
			[LOST] = (double)worker->lost,
			[ERRORS] = (double)worker->errors,
		};

		if (worker->has_cursor || family->index == UP || family->index == ERRORS)
			add(snapshot, (struct pk_sample){family,
							 {worker->name},
							 .value = figures[family->index]});
	}
}

/* clang-format off */
#define RULE(name, help, type) {"picket_" name, PK_COUNTER, help, {"rule"}, by_rule, .index = type}
#define WHOLE(name, type, help, ...) {"picket_" name, type, help, .collect = __VA_ARGS__}
#define COUNTED(name, help, member) \
	WHOLE(name, PK_COUNTER, help, counted, .index = offsetof(struct pk_counters, member))
#define OBSERVED(name, help, member, limits) WHOLE(name, PK_HISTOGRAM, help, observed, \
	.index = offsetof(struct pk_counters, member), .bounds = limits)
#define TALLY(name, type, help, label, member) \
	{"picket_" name, type, help, {label}, by_name, .index = offsetof(struct pk_snapshot, member)}
#define SANDBOXES(name, help, member) \
	WHOLE(name, PK_GAUGE, help, sandboxes, .index = offsetof(struct pk_snapshot, member))
#define SANDBOX(name, type, help, path) \
	{"picket_sandbox_" name, type, help, {"sandbox", "id", "policy"}, by_sandbox, .field = path}
#define SINK(name, type, help, figure) \
	{"picket_exporter_" name, type, help, {"sink"}, by_sink, .index = figure}

const struct pk_family pk_families[] = {
	RULE("kills_total", "Sandboxes killed.", PK_RECORD_KILL),
	RULE("call_kills_total", "Calls killed, whose sandboxes lived on.", PK_VERDICTS_CALL_KILL),
	RULE("freezes_total", "Sandboxes frozen.", PK_RECORD_FREEZE),
	RULE("alerts_total", "Alerts raised.", PK_RECORD_ALERT),
	COUNTED("kills_unconfirmed_total", "Kills that some process outlasted.", unconfirmed),
	COUNTED("call_kills_unconfirmed_total", "Kills of calls that some process outlasted.",
		calls_unconfirmed),
	OBSERVED("kill_latency_seconds", "From an offence to an empty sandbox.", latency,
		 pk_latency_bounds),
	{"picket_pack_verdicts_total", PK_COUNTER, "Verdicts of the rules of a pack.",
	 {"pack", "verdict"}, .collect = by_pack},
	TALLY("calls_total", PK_COUNTER, "Calls that have returned.", "outcome", counters.calls),
	OBSERVED("call_duration_seconds", "From the start of a call to its return.", call_duration,
		 pk_call_bounds),
	TALLY("phase_changes_total", PK_COUNTER, "Changes of a sandbox's phase or policy.", "phase",
	      counters.phases),
	TALLY("failed_closed_total", PK_COUNTER, "Sandboxes stopped as picket could not watch them.",
	      "cause", counters.closed),
	COUNTED("over_budget_events_total", "Events left out of the stream.", over_budget),
	COUNTED("lost_events_total", "Events and records that gaps report as lost.", lost),
	{"picket_records_total", PK_COUNTER, "Records in the journal.", {"type"}, .collect = by_type},
	{"picket_build_info", PK_GAUGE, "The version.", {"version"}, .collect = version},

	WHOLE("daemon_up", PK_GAUGE, "Whether the daemon answers.", daemon_up),
	{"picket_tier", PK_GAUGE, "The tier in force.", {"tier"}, of_daemon, .field = "status.tier"},
	WHOLE("denials_total", PK_COUNTER, "Attempts denied.", of_daemon, .field = "status.denials"),
	WHOLE("failures_total", PK_COUNTER, "Operations on sandboxes that failed.", of_daemon,
	      .field = "status.failures"),
	WHOLE("journal_backlog_records", PK_GAUGE, "Records that wait to be written.", of_daemon,
	      .field = "status.journal_backlog"),
	SANDBOXES("sandboxes", "Sandboxes being watched.", watched),
	SANDBOXES("sandboxes_blocked", "Sandboxes denied all egress for want of room.", blocked),
	WHOLE("sandboxes_unwatched", PK_GAUGE, "Sandboxes past the most that a daemon takes.",
	      of_daemon, .field = "status.sandboxes_unwatched"),
	SANDBOXES("sandboxes_unlisted", "Sandboxes that have no series.", unlisted),
	TALLY("sandboxes_in_phase", PK_GAUGE, "Sandboxes that are in a phase.", "phase", in_phase),
	WHOLE("watches_missing", PK_GAUGE, "Watched directories that do not exist.", of_daemon,
	      .field = "status.watches_missing"),

	SANDBOX("score", PK_GAUGE, "The score, as it has decayed.", "score"),
	SANDBOX("denials_total", PK_COUNTER, "Attempts denied.", "denials"),
	SANDBOX("lost_events_total", PK_COUNTER, "Events lost.", "lost_events"),
	SANDBOX("cpu_seconds_total", PK_COUNTER, "CPU time used.", "usage.cpu_seconds"),
	SANDBOX("memory_bytes", PK_GAUGE, "Memory in use.", "usage.memory_bytes"),
	SANDBOX("processes", PK_GAUGE, "Live processes.", "usage.processes"),
	SANDBOX("tasks", PK_GAUGE, "Processes, threads and zombies.", "usage.tasks"),
	SANDBOX("disk_bytes", PK_GAUGE, "Net growth on disk.", "usage.disk_bytes"),
	SANDBOX("files", PK_GAUGE, "Net growth in files.", "usage.files"),
	SANDBOX("egress_bytes_total", PK_COUNTER, "Bytes sent.", "usage.egress_bytes"),
	SANDBOX("ingress_bytes_total", PK_COUNTER, "Bytes received.", "usage.ingress_bytes"),
	{"picket_sandbox_limit_ratio", PK_GAUGE, "Use as a share of its limit.",
	 {"sandbox", "id", "policy", "resource"}, .collect = by_limit},

	SINK("sink_up", PK_GAUGE, "Whether the last delivery worked.", UP),
	SINK("lag_records", PK_GAUGE, "Records not yet dealt with.", LAG_RECORDS),
	SINK("lag_seconds", PK_GAUGE, "The age of the oldest record that waits.", LAG_SECONDS),
	SINK("sent_records_total", PK_COUNTER, "Records delivered.", SENT),
	SINK("lost_records_total", PK_COUNTER, "Records refused, or removed unsent.", LOST),
	SINK("errors_total", PK_COUNTER, "Deliveries that failed.", ERRORS),
	{},
};
/* clang-format on */
