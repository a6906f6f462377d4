#include "monitor/status.h"

#include "base/json.h"
#include "model/field.h"

#define DESTINATIONS_SHOWN 16
#define DESTINATIONS_BYTES 2500

void pk_status_write_identity(const struct pk_sandbox *sandbox, const char *id, struct pk_buf *out)
{
	pk_json_string(out, "id", id);
	pk_json_string(out, "name", sandbox->name);
	pk_json_string(out, "cgroup", sandbox->path);
	pk_json_string(out, "policy", sandbox->binding->policy->name);
	pk_json_raw(out, NULL, sandbox->identity ?: "");
}

static void write_destinations(const struct pk_sandbox *sandbox, struct pk_buf *out)
{
	const struct pk_life *life = &sandbox->life;
	__autobuf struct pk_buf list = {};
	size_t start = out->len;
	size_t count, i;

	if (life->usage.of[PK_RES_EGRESS] || life->usage.of[PK_RES_INGRESS])
		pk_slots_traffic(sandbox->monitor->sensor, life->number, &list);
	count = list.len / sizeof(struct pk_traffic);

	pk_json_array(out, "destinations");
	for (i = 0; i < MIN(count, DESTINATIONS_SHOWN) && out->len - start < DESTINATIONS_BYTES;
	     i++) {
		const struct pk_traffic *traffic = (const struct pk_traffic *)list.data + i;
		char text[PK_ADDR_TEXT];

		pk_json_object(out, NULL);
		pk_json_string(out, "dest", pk_endpoint_format(&traffic->dest, text));
		pk_json_uint(out, "port", traffic->dest.port);
		pk_json_string(out, "name", pk_engine_name_of(life->engine, &traffic->dest.addr));
		pk_json_uint(out, "egress_bytes", traffic->bytes.egress);
		pk_json_uint(out, "ingress_bytes", traffic->bytes.ingress);
		pk_json_object_end(out);
	}
	pk_json_array_end(out);
	if (i < count)
		pk_json_uint(out, "destinations_omitted", count - i);
}

static void write_totals(const struct pk_sandbox *sandbox, struct pk_buf *out)
{
	struct pk_usage usage = sandbox->life.usage;

	usage.of[PK_RES_MEMORY] = sandbox->life.peak_memory;
	usage.of[PK_RES_PROCESSES] = sandbox->life.peak_processes;
	usage.of[PK_RES_TASKS] = sandbox->life.peak_tasks;
	pk_usage_write(&usage, "usage", out);
	write_destinations(sandbox, out);
}

static void write_limits(const struct pk_limits *limits, struct pk_buf *out)
{
	pk_json_object(out, "limits");
	for (size_t i = 0; i < PK_RESOURCES; i++) {
		const char *key = pk_resources[i].usage_key;

		if (!key || limits->of[i] == PK_UNLIMITED)
			continue;
		if (pk_resources[i].type == PK_TYPE_DURATION)
			pk_json_double(out, key, (double)limits->of[i] / (double)PK_SEC);
		else
			pk_json_uint(out, key, limits->of[i]);
	}
	pk_json_object_end(out);
}

static const char *state_name(const struct pk_life *life)
{
	static const char *const names[] = {
		[PK_STATE_WATCHED] = "running",
		[PK_STATE_FROZEN] = "frozen",
		[PK_STATE_KILLING] = "killing",
		[PK_STATE_KILLED] = "killed",
	};

	if (life->state == PK_STATE_WATCHED && !life->usage.of[PK_RES_PROCESSES])
		return "empty";
	return names[life->state];
}

void pk_status_write(const struct pk_sandbox *sandbox, struct pk_buf *out)
{
	const struct pk_life *life = &sandbox->life;
	double score = life->engine ? pk_engine_score(life->engine, pk_clock_now()) : 0;

	pk_json_object(out, NULL);
	pk_status_write_identity(sandbox, life->id, out);
	pk_json_string(out, "state", state_name(life));
	pk_json_string(out, "mode", sandbox->binding->policy->observe ? "observe" : "enforce");
	pk_json_double(out, "score", (double)(int64_t)(score * 10 + 0.5) / 10);
	pk_usage_write(&life->usage, "usage", out);
	write_limits(&sandbox->binding->policy->limits, out);
	pk_json_uint(out, "denials", life->denials);
	pk_json_uint(out, "lost_events", life->lost);
	pk_json_raw(out, "last_verdict", life->last_verdict.len ? life->last_verdict.data : "null");
	pk_json_object_end(out);
}

void pk_status_write_outcome(const struct pk_sandbox *sandbox, const char *outcome, int exit_code,
			     struct pk_buf *out)
{
	__autobuf struct pk_buf totals = {};
	size_t start = out->len;

	write_totals(sandbox, &totals);
	pk_json_uint(&totals, "lost_events", sandbox->life.lost);

	pk_json_string(out, "outcome", outcome);
	if (exit_code < 0)
		pk_json_raw(out, "exit_code", "null");
	else
		pk_json_int(out, "exit_code", exit_code);
	pk_engine_write_report(sandbox->life.engine,
			       PK_REPORT_MAX - (out->len - start) - totals.len - sizeof("{,,}\n"),
			       out);
	pk_json_raw(out, NULL, pk_buf_str(&totals));
}

void pk_status_write_report(const struct pk_sandbox *sandbox, const char *outcome, int exit_code,
			    struct pk_buf *out)
{
	pk_json_object(out, NULL);
	pk_status_write_outcome(sandbox, outcome, exit_code, out);
	pk_json_object_end(out);
	pk_buf_putc(out, '\n');
}
