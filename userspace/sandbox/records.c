#include "sandbox/records.h"

#include <string.h>

#include "base/json.h"
#include "journal/reader.h"
#include "sandbox/status.h"

/* A cause is forgotten within a tick of its record, so that record is among the last few. */
#define RECENT_RECORDS 8192

static uint64_t wall_time(void)
{
	return pk_clock_read(CLOCK_REALTIME);
}

static void write_sandbox(const struct pk_sandbox *sandbox, struct pk_buf *out)
{
	pk_json_object(out, "sandbox");
	pk_status_write_identity(sandbox, out);
	pk_json_object_end(out);
}

static uint64_t append(struct pk_sandbox_env *env, uint64_t time, const struct pk_sandbox *sandbox,
		       const char *type, const char *members)
{
	__autobuf struct pk_buf out = {};

	if (!env->journal)
		return 0;
	if (sandbox)
		write_sandbox(sandbox, &out);
	pk_json_raw(&out, NULL, members);
	env->totals.failures += out.failed;
	return out.failed ? 0 : pk_journal_append(env->journal, time, type, out.data);
}

uint64_t pk_records_write(struct pk_sandbox_env *env, const struct pk_sandbox *sandbox,
			  const char *type, const char *members)
{
	return append(env, wall_time(), sandbox, type, members);
}

void pk_records_stream(void *context, uint64_t time, const char *type, const char *members)
{
	const struct pk_sandbox *sandbox = context;

	if (!sandbox->env->rereading)
		append(sandbox->env, time + pk_clock_offset(), sandbox, type, members);
}

void pk_records_gap(struct pk_sandbox_env *env, const struct pk_sandbox *sandbox, uint64_t lost,
		    const char *reason)
{
	__autobuf struct pk_buf out = {};

	pk_json_string(&out, "reason", reason);
	pk_json_uint(&out, "lost", lost);
	pk_records_write(env, sandbox, "gap", pk_buf_str(&out));
}

static const char *cause_of(int r)
{
	if (r == -ETIMEDOUT)
		return "there was no answer in time";
	return r == -E2BIG ? "there are more than picket reads" : strerror(-r);
}

void pk_records_trouble(struct pk_sandbox *sandbox, enum pk_trouble trouble, int r)
{
	static const char *const failures[] = {
		[PK_TROUBLE_CGROUP] = "cannot read its use of CPU and memory from its cgroup",
		[PK_TROUBLE_PROCESSES] = "cannot measure all its processes",
		[PK_TROUBLE_INSPECTION] = "cannot read all its processes, resolvers and files",
		[PK_TROUBLE_CENSUS] = "cannot count its zombies",
		[PK_TROUBLE_POLICY] = "cannot apply its new policy to all that it has open",
		[PK_TROUBLE_FREEZE] = "cannot freeze or thaw it",
		[PK_TROUBLE_KILL] = "cannot write to its cgroup.kill, and will keep trying",
		[PK_TROUBLE_SAVE] = "cannot save its state, which a restart would lose",
	};
	bool known = sandbox->troubles >> trouble & 1;
	__autobuf struct pk_buf text = {};

	sandbox->troubles &= ~(1U << trouble);
	if (r >= 0 || sandbox->released)
		return;
	sandbox->troubles |= 1U << trouble;
	sandbox->env->totals.failures++;
	if (known)
		return;
	pk_buf_printf(&text, "%s: %s", failures[trouble], cause_of(r));
	if (sandbox->env->observer.on_trouble)
		sandbox->env->observer.on_trouble(sandbox->env->observer.context,
						  pk_buf_str(&text));
	pk_records_gap(sandbox->env, sandbox, 0, pk_buf_str(&text));
}

uint64_t pk_records_losses(struct pk_sandbox *sandbox)
{
	uint64_t lost = __atomic_exchange_n(&sandbox->slot->lost, 0, __ATOMIC_SEQ_CST);

	if (!lost)
		return 0;
	sandbox->now.lost += lost;
	sandbox->now.lost_at = pk_clock_now();
	sandbox->env->totals.lost += lost;
	pk_records_gap(
		sandbox->env, sandbox, lost,
		sandbox->slot->untracked
			? "the table of processes is full, or the sandbox's events overran its share of the ring"
			: "the sandbox's events overran its share of the ring");
	return lost;
}

void pk_records_start(const struct pk_sandbox *sandbox)
{
	const struct pk_journal *journal = sandbox->env->journal;
	struct pk_slot *slot = sandbox->slot;
	uint64_t seq;

	if (slot->introduced && !(journal && pk_journal_never_got(journal, slot->introduced)))
		return;
	seq = pk_records_write(sandbox->env, sandbox, "start",
			       sandbox->binding.policy->observe ? "\"mode\":\"observe\""
								: "\"mode\":\"enforce\"");
	/* It has begun even if its record was refused, or there is no journal. */
	slot->introduced = (uint32_t)seq ?: 1;
}

void pk_records_end(struct pk_sandbox *sandbox, const char *outcome)
{
	__autobuf struct pk_buf out = {};

	if (!sandbox->env->journal)
		return;
	pk_status_write_outcome(sandbox, outcome, -1, &out);
	pk_records_write(sandbox->env, sandbox, "end", pk_buf_str(&out));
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
	if (verdict->call_only)
		pk_json_string(out, "scope", "call");
	pk_json_object_end(out);
}

void pk_records_verdict(struct pk_sandbox *sandbox, const struct pk_verdict *verdict)
{
	struct pk_sandbox_env *env = sandbox->env;
	struct pk_incarnation *now = &sandbox->now;
	bool kill = verdict->action == PK_ACTION_KILL;
	__autobuf struct pk_buf out = {};
	char id[PK_ID_TEXT];

	env->totals.verdicts++;
	if (!env->journal)
		return;
	pk_make_id(env, now->number,
		   kill ? PK_SERIAL_OF_KILL : pk_clock_now() + env->totals.verdicts, id);
	if (kill || !PK_STAGE_HAS_KILL(now->stage))
		remember(&now->last_verdict, id, verdict);

	pk_json_string(&out, "id", id);
	write_sandbox(sandbox, &out);
	if (kill && verdict->finding) {
		pk_engine_write_grounds(now->engine, verdict, &out);
		now->evidence_due = true;
	} else {
		pk_engine_write_verdict(now->engine, verdict, pk_clock_offset(), &out);
	}
	if (kill)
		out = PK_TAKE(now->kill_members, out);
	else if (!env->rereading)
		pk_records_write(env, NULL, pk_action_names[verdict->action], pk_buf_str(&out));
}

void pk_records_kill(struct pk_sandbox *sandbox, bool confirmed, uint64_t died_at)
{
	struct pk_incarnation *now = &sandbox->now;
	__autobuf struct pk_buf out = {};

	pk_buf_puts(&out, pk_buf_str(&now->kill_members));
	if (now->evidence_due)
		pk_engine_write_kill_evidence(now->engine, pk_clock_offset(), &out);
	pk_json_bool(&out, "confirmed", confirmed);
	if (confirmed && died_at)
		pk_json_uint(&out, "latency_us", (died_at - now->offence_at) / PK_USEC);
	pk_records_write(sandbox->env, NULL, "kill", pk_buf_str(&out));
}

static void read_recent_ids(int journal_dir, struct pk_buf *ids)
{
	__cleanup(pk_reader_freep) struct pk_reader *reader = NULL;
	const struct pk_record *record;
	struct pk_cursor from = {};

	pk_buf_putc(ids, ' ');
	pk_reader_find_end(journal_dir, &from);
	from = (struct pk_cursor){.seq = from.seq - MIN(from.seq, RECENT_RECORDS)};
	if (pk_reader_new(journal_dir, &from, &reader) < 0)
		return;
	while (pk_reader_next(reader, &record) > 0)
		if (record->type == PK_RECORD_KILL || record->type == PK_RECORD_END)
			pk_buf_printf(ids, "%s ",
				      pk_get_text(record->json, record->type == PK_RECORD_KILL
									? "id"
									: "sandbox.id"));
}

/* Whether an earlier daemon wrote that kill; or for a `serial` of 0, the incarnation's end. */
static bool was_written(const struct pk_sandbox *sandbox, uint64_t serial)
{
	struct pk_buf *ids = &sandbox->env->recent_ids;
	char id[PK_ID_TEXT];

	if (!ids->len)
		read_recent_ids(sandbox->env->journal_dir, ids);
	pk_make_id(sandbox->env, sandbox->now.number, serial, id);
	return strstr(pk_buf_str(ids), id);
}

unsigned int pk_records_find(const struct pk_sandbox *sandbox)
{
	return (was_written(sandbox, PK_SERIAL_OF_KILL) ? PK_DO_RECORD_KILL : 0) |
	       (was_written(sandbox, 0) ? PK_DO_RECORD_END : 0);
}

void pk_records_call_verdict(struct pk_sandbox *sandbox, struct pk_tool_call *call,
			     const struct pk_verdict *verdict)
{
	struct pk_incarnation *now = &sandbox->now;
	struct pk_buf out = {};
	char id[PK_ID_TEXT];

	sandbox->env->totals.verdicts++;
	pk_make_id(sandbox->env, now->number, PK_SERIAL_OF_CALL_KILL(call->number), id);
	remember(&now->last_verdict, id, verdict);
	pk_json_string(&out, "id", id);
	write_sandbox(sandbox, &out);
	pk_engine_write_verdict(now->engine, verdict, pk_clock_offset(), &out);
	sandbox->env->totals.failures += out.failed;
	if (out.failed)
		pk_buf_release(&out);
	free(PK_TAKE(call->progress.kill_members, out.data));
}

void pk_records_call_kill(struct pk_sandbox *sandbox, struct pk_tool_call *call, bool confirmed)
{
	__autofree char *members = TAKE_PTR(call->progress.kill_members);
	bool is_inherited = call->progress.offence_at < sandbox->env->made_at;
	__autobuf struct pk_buf out = {};

	if (is_inherited && was_written(sandbox, PK_SERIAL_OF_CALL_KILL(call->number)))
		return;
	sandbox->env->totals.call_kills++;
	pk_buf_puts(&out, members);
	pk_json_bool(&out, "confirmed", confirmed);
	if (confirmed && !is_inherited)
		pk_json_uint(&out, "latency_us",
			     (pk_clock_now() - call->progress.offence_at) / PK_USEC);
	pk_records_write(sandbox->env, NULL, "kill", pk_buf_str(&out));
}
