#include "sandbox/records.h"

#include "base/json.h"
#include "monitor/status.h"

static uint64_t wall_time(void)
{
	return pk_clock_read(CLOCK_REALTIME);
}

static void write_sandbox(const struct pk_sandbox *sandbox, const char *id, struct pk_buf *out)
{
	pk_json_object(out, "sandbox");
	pk_status_write_identity(sandbox, id, out);
	pk_json_object_end(out);
}

static uint64_t append(struct pk_monitor *monitor, const char *type, const struct pk_buf *members)
{
	if (!monitor->config.journal || members->failed)
		return 0;
	return pk_journal_append(monitor->config.journal, wall_time(), type, pk_buf_str(members));
}

uint64_t pk_records_write(struct pk_monitor *monitor, const struct pk_sandbox *sandbox,
			  const char *type, const char *members)
{
	__autobuf struct pk_buf out = {};

	if (sandbox)
		write_sandbox(sandbox, sandbox->life.id, &out);
	pk_json_raw(&out, NULL, members);
	return append(monitor, type, &out);
}

void pk_records_start(const struct pk_sandbox *sandbox)
{
	const struct pk_journal *journal = sandbox->monitor->config.journal;
	struct pk_slot *slot = sandbox->slot;
	uint64_t seq;

	if (slot->introduced && !(journal && pk_journal_never_got(journal, slot->introduced)))
		return;
	seq = pk_records_write(sandbox->monitor, sandbox, "start",
			       sandbox->binding->policy->observe ? "\"mode\":\"observe\""
								 : "\"mode\":\"enforce\"");
	/* The life has begun even if its record was refused, or there is no journal. */
	slot->introduced = (uint32_t)seq ?: 1;
}

void pk_records_end(struct pk_sandbox *sandbox, const char *outcome)
{
	__autobuf struct pk_buf out = {};

	if (!sandbox->monitor->config.journal)
		return;
	pk_status_write_outcome(sandbox, outcome,
				sandbox->life.state >= PK_STATE_KILLING ? PK_STATUS_KILLED : -1,
				&out);
	pk_records_write(sandbox->monitor, sandbox, "end", pk_buf_str(&out));
}

void pk_records_gap(struct pk_monitor *monitor, const struct pk_sandbox *sandbox, uint64_t lost,
		    const char *reason)
{
	__autobuf struct pk_buf out = {};

	pk_json_string(&out, "reason", reason);
	pk_json_uint(&out, "lost", lost);
	pk_records_write(monitor, sandbox, "gap", pk_buf_str(&out));
}

void pk_records_stream(void *context, uint64_t time, const char *type, const char *members)
{
	const struct pk_sandbox *sandbox = context;
	__autobuf struct pk_buf out = {};

	write_sandbox(sandbox, sandbox->life.id, &out);
	pk_json_raw(&out, NULL, members);
	if (!out.failed)
		pk_journal_append(sandbox->monitor->config.journal, time + pk_clock_offset(), type,
				  out.data);
}

static void remember(struct pk_buf *out, const char *id, const struct pk_verdict *verdict)
{
	char time[PK_TIME_TEXT];

	pk_buf_reset(out);
	pk_json_object(out, NULL);
	pk_json_string(out, "type", pk_action_names[verdict->action]);
	pk_json_string(out, "id", id);
	pk_json_string(out, "time", pk_clock_format(wall_time(), time));
	pk_json_string(out, "rule", verdict->rule);
	pk_json_string(out, "reason", verdict->reason);
	pk_json_object_end(out);
}

void pk_records_verdict(struct pk_sandbox *sandbox, const struct pk_verdict *verdict)
{
	struct pk_monitor *monitor = sandbox->monitor;
	bool kill = verdict->action == PK_ACTION_KILL;
	__autobuf struct pk_buf out = {};
	char id[PK_ID_TEXT];

	monitor->totals.verdicts++;
	if (!monitor->config.journal)
		return;
	pk_make_id(monitor, sandbox->life.number,
		   kill ? PK_SERIAL_OF_KILL : pk_clock_now() + monitor->totals.verdicts, id);
	if (kill || sandbox->life.state < PK_STATE_KILLING)
		remember(&sandbox->life.last_verdict, id, verdict);

	pk_json_string(&out, "id", id);
	write_sandbox(sandbox, sandbox->life.id, &out);
	if (kill && verdict->finding) {
		pk_engine_write_grounds(sandbox->life.engine, verdict, &out);
		sandbox->life.evidence_due = true;
	} else {
		pk_engine_write_verdict(sandbox->life.engine, verdict, pk_clock_offset(), &out);
	}
	if (kill)
		sandbox->life.kill_members = PK_TAKE(out, (struct pk_buf){});
	else
		append(monitor, pk_action_names[verdict->action], &out);
}

void pk_records_kill(struct pk_sandbox *sandbox, bool confirmed)
{
	struct pk_buf *members = &sandbox->life.kill_members;
	uint64_t latency = pk_clock_now() - sandbox->life.offence_at;

	if (sandbox->life.evidence_due)
		pk_engine_write_kill_evidence(sandbox->life.engine, pk_clock_offset(), members);
	pk_json_bool(members, "confirmed", confirmed);
	if (confirmed)
		pk_json_uint(members, "latency_us", latency / PK_USEC);
	append(sandbox->monitor, "kill", members);
}

void pk_records_past_kill(const struct pk_sandbox *sandbox, const struct pk_cause *cause,
			  const char *reason)
{
	__autobuf struct pk_buf out = {};
	char id[PK_ID_TEXT];

	pk_make_id(sandbox->monitor, cause->life, PK_SERIAL_OF_KILL, id);
	pk_json_string(&out, "id", id);
	pk_make_id(sandbox->monitor, cause->life, 0, id);
	write_sandbox(sandbox, id, &out);
	pk_json_string(&out, "rule", cause->rule);
	pk_json_string(&out, "reason", reason);
	pk_json_object(&out, "process");
	pk_json_uint(&out, "pid", cause->pid);
	pk_json_string(&out, "program", cause->program);
	pk_json_object_end(&out);
	pk_json_raw(&out, "evidence", "[]");
	pk_json_bool(&out, "confirmed", true);
	append(sandbox->monitor, "kill", &out);
}
