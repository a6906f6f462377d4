#include "sandbox/status.h"

#include "base/json.h"
#include "host/cgroup.h"
#include "model/members.h"
#include "sandbox/landlock.h"
#include "sandbox/usage.h"

#define DESTINATIONS_SHOWN 16
#define DESTINATIONS_BYTES 2500

#define UNTRACED "execs, system calls and files"
#define TRACED                                                                                  \
	"acts on files but opening, who sends a datagram or a lookup, and whatever its kernel " \
	"keeps back"

const char *pk_status_unseen(const struct pk_sandbox *sandbox)
{
	if (!sandbox->is_opaque)
		return NULL;
	return sandbox->now.is_traced ? TRACED : UNTRACED;
}

void pk_status_write_identity(const struct pk_sandbox *sandbox, struct pk_buf *out)
{
	pk_json_string(out, "id", sandbox->now.id);
	pk_json_string(out, "name", sandbox->name);
	pk_json_string(out, "cgroup", sandbox->path);
	pk_json_string(out, "policy", sandbox->binding.policy->name);
	if (sandbox->binding.policy->phase)
		pk_json_string(out, "phase", sandbox->binding.policy->phase);
	pk_json_raw(out, NULL, sandbox->identity ?: "");
	if (pk_status_unseen(sandbox))
		pk_json_string(out, "unseen", pk_status_unseen(sandbox));
}

static void write_destinations(const struct pk_sandbox *sandbox, struct pk_buf *out)
{
	const struct pk_incarnation *now = &sandbox->now;
	__autobuf struct pk_buf list = {};
	size_t start = out->len;
	size_t count, i;

	if (now->usage.of[PK_RES_EGRESS] || now->usage.of[PK_RES_INGRESS])
		pk_slots_traffic(sandbox->env->sensor, now->number, &list);
	count = list.len / sizeof(struct pk_traffic);

	pk_json_array(out, "destinations");
	for (i = 0; i < MIN(count, DESTINATIONS_SHOWN) && out->len - start < DESTINATIONS_BYTES;
	     i++) {
		const struct pk_traffic *traffic = (const struct pk_traffic *)list.data + i;
		char text[PK_ADDR_TEXT];

		pk_json_object(out, NULL);
		pk_json_string(out, "dest", pk_endpoint_format(&traffic->dest, text));
		pk_json_uint(out, "port", traffic->dest.port);
		pk_json_string(out, "name", pk_engine_name_of(now->engine, &traffic->dest.addr));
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
	struct pk_usage usage = sandbox->now.usage;

	usage.of[PK_RES_MEMORY] = sandbox->now.peak_memory;
	usage.of[PK_RES_PROCESSES] = sandbox->now.peak_processes;
	usage.of[PK_RES_TASKS] = sandbox->now.peak_tasks;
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

static const char *state_name(const struct pk_sandbox *sandbox)
{
	enum pk_stage stage = sandbox->now.stage;

	if (PK_STAGE_IS_DYING(stage))
		return "killing";
	if (stage == PK_STAGE_KILLED && (sandbox->has_room || !pk_sandbox_is_populated(sandbox)))
		return "killed";
	if (!sandbox->slot->paused && pk_cgroup_is_frozen(sandbox->cgroup))
		return "frozen";
	if (!sandbox->has_room)
		return sandbox->env->fail_open || sandbox->binding.policy->observe ? "unwatched"
										   : "blocked";
	return pk_sandbox_is_populated(sandbox) ? "running" : "empty";
}

void pk_status_write(struct pk_sandbox *sandbox, struct pk_buf *out)
{
	const struct pk_incarnation *now = &sandbox->now;
	double score = pk_engine_score(now->engine, pk_clock_now());
	size_t outdated = pk_sandbox_count_outdated(sandbox);

	pk_usage_refresh(sandbox);
	pk_json_object(out, NULL);
	pk_status_write_identity(sandbox, out);
	pk_json_string(out, "state", state_name(sandbox));
	pk_json_string(out, "mode", sandbox->binding.policy->observe ? "observe" : "enforce");
	pk_json_double(out, "score", (double)(int64_t)(score * 10 + 0.5) / 10);
	pk_usage_write(&now->usage, "usage", out);
	write_limits(&sandbox->binding.policy->limits, out);
	pk_json_uint(out, "denials", now->denials);
	pk_json_uint(out, "lost_events", now->lost);
	if (outdated)
		pk_json_uint(out, "outdated_calls", outdated);
	pk_json_raw(out, "last_verdict", now->last_verdict.len ? now->last_verdict.data : "null");
	pk_json_object_end(out);
}

void pk_status_write_outcome(struct pk_sandbox *sandbox, const char *outcome, int exit_code,
			     struct pk_buf *out)
{
	bool killed = PK_STAGE_HAS_KILL(sandbox->now.stage);
	__autobuf struct pk_buf totals = {};
	size_t start = out->len;

	pk_usage_refresh(sandbox);
	write_totals(sandbox, &totals);
	pk_json_uint(&totals, "lost_events", sandbox->now.lost);
	pk_json_uint(&totals, "oom_kills", sandbox->now.oom_kills);
	pk_sandbox_write_landlock(sandbox, NULL, &totals);
	pk_json_string(out, "outcome", killed ? "killed" : outcome);
	if (killed || exit_code >= 0)
		pk_json_int(out, "exit_code", killed ? PK_STATUS_KILLED : exit_code);
	else
		pk_json_raw(out, "exit_code", "null");
	pk_engine_write_report(sandbox->now.engine,
			       PK_REPORT_MAX - (out->len - start) - totals.len - sizeof("{,,}\n"),
			       out);
	pk_json_raw(out, NULL, pk_buf_str(&totals));
}

void pk_status_write_report(struct pk_sandbox *sandbox, int exit_code, struct pk_buf *out)
{
	bool running = exit_code < 0 && pk_sandbox_is_populated(sandbox);

	pk_json_object(out, NULL);
	pk_status_write_outcome(sandbox, running ? "running" : "exited", exit_code, out);
	pk_json_object_end(out);
}
