#include "sandbox/calls.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/json.h"
#include "base/text.h"
#include "model/members.h"
#include "model/traceparent.h"
#include "sandbox/call_kill.h"
#include "sandbox/call_state.h"
#include "sandbox/incarnation.h"
#include "sandbox/landlock.h"
#include "sandbox/records.h"
#include "sandbox/save.h"
#include "sandbox/status.h"
#include "sensor/tool_calls.h"

static struct pk_tool_call *find(const struct pk_sandbox *sandbox, uint64_t number)
{
	return pk_tool_calls_find(pk_engine_calls(sandbox->now.engine), number);
}

static void changed(struct pk_sandbox *sandbox)
{
	pk_engine_calls_changed(sandbox->now.engine);
	pk_save_within(sandbox, PK_SAVE_SOON);
}

static uint64_t lost_so_far(const struct pk_sandbox *sandbox)
{
	return sandbox->now.lost + PK_LOAD(sandbox->slot->lost);
}

static struct pk_tool_call *find_or_add(struct pk_sandbox *sandbox, const struct pk_launch *launch,
					uint64_t time)
{
	const struct pk_observer *observer = &sandbox->env->observer;
	struct pk_tool_call *call = find(sandbox, launch->number);
	__autobuf struct pk_buf members = {};
	char id[PK_ID_TEXT];

	if (call)
		return call;
	pk_make_id(sandbox->env, sandbox->now.number, PK_SERIAL_OF_CALL(launch->number), id);
	if (launch->tool)
		pk_json_string(&members, "tool", launch->tool);
	if (launch->traceparent && pk_traceparent_is_valid(launch->traceparent))
		pk_json_string(&members, "traceparent", launch->traceparent);
	call = pk_engine_add_call(sandbox->now.engine, launch->number,
				  launch->id && *launch->id ? launch->id : id, members.data);
	if (!call)
		return NULL;
	call->progress.is_named = launch->id && *launch->id;
	call->progress.began = time;
	call->progress.landlock = launch->landlock ? strdup(launch->landlock) : NULL;
	call->progress.lists = launch->lists;
	call->progress.lost = lost_so_far(sandbox);
	changed(sandbox);
	if (observer->on_call)
		observer->on_call(observer->context, sandbox, call);
	return call;
}

static void take_counts(struct pk_tool_call *call, const struct pk_wire_tool_call *counts)
{
	struct pk_usage *usage = &call->progress.usage;

	if (call->returned)
		return;
	for (size_t i = 0; i < PK_COUNTED; i++)
		usage->of[i] = (uint64_t)MAX(counts->used[i], 0);
	call->progress.left_running = (uint32_t)usage->of[PK_RES_PROCESSES];
	usage->of[PK_RES_PROCESSES] = (uint64_t)counts->peak_processes;
	usage->of[PK_RES_TASKS] = (uint64_t)counts->peak_tasks;
}

/* Returns whether a tripwire, or we, have contained it. */
static bool refresh(const struct pk_sandbox *sandbox, struct pk_tool_call *call)
{
	struct pk_wire_tool_call counts;

	if (!call->returned)
		call->progress.usage.of[PK_RES_WALL] = pk_clock_now() - call->progress.began;
	if (pk_sensor_find_call(sandbox->env->sensor, sandbox->now.number, (uint32_t)call->number,
				&counts) < 0)
		return false;
	take_counts(call, &counts);
	return counts.state == PK_TOOL_CALL_CONTAINED;
}

static const char *outcome_of(const struct pk_tool_call *call)
{
	if (call->report.killed_for)
		return "killed";
	if (call->progress.timed_out)
		return "timeout";
	return call->returned || call->gone ? "exited" : "running";
}

/* The CPU time and the memory of a call are those of its cgroup, which only a launched one has. */
static void write_usage(const struct pk_tool_call *call, struct pk_buf *out)
{
	pk_json_object(out, "usage");
	for (size_t i = 0; i < PK_RESOURCES; i++)
		if (pk_resources[i].usage_key && ((call->progress.launched && call->returned) ||
						  (i != PK_RES_CPU && i != PK_RES_MEMORY)))
			pk_number_write(pk_resources[i].usage_key, pk_resources[i].type,
					call->progress.usage.of[i], out);
	pk_json_object_end(out);
}

static void write_members(const struct pk_sandbox *sandbox, const struct pk_tool_call *call,
			  struct pk_buf *out)
{
	const struct pk_tool_call_progress *progress = &call->progress;
	int exit_code = progress->timed_out ? PK_STATUS_TIMEOUT : progress->exit_code;
	__autobuf struct pk_buf rest = {};
	size_t start = out->len;

	write_usage(call, &rest);
	pk_json_uint(&rest, "left_running", call->returned ? progress->left_running : 0);
	pk_json_uint(&rest, "lost_events",
		     call->returned ? progress->lost : lost_so_far(sandbox) - progress->lost);
	pk_sandbox_write_landlock(sandbox, call, &rest);

	pk_call_write(call->id, call->members, out);
	if (sandbox->binding.policy->observe)
		pk_json_string(out, "mode", "observe");
	pk_json_string(out, "outcome", outcome_of(call));
	if (call->report.killed_for || exit_code >= 0)
		pk_json_int(out, "exit_code",
			    call->report.killed_for ? PK_STATUS_KILLED : exit_code);
	else
		pk_json_raw(out, "exit_code", "null");
	if (call->report.killed_for)
		pk_json_string(out, "scope", call->killed ? "call" : "sandbox");
	else if (progress->signal && !progress->timed_out)
		pk_json_uint(out, "signal", progress->signal);
	pk_report_write(&call->report,
			PK_REPORT_MAX - (out->len - start) - rest.len - sizeof("{,,}\n"), out);
	pk_json_raw(out, NULL, pk_buf_str(&rest));
}

static void write_report(const struct pk_sandbox *sandbox, const struct pk_tool_call *call,
			 struct pk_buf *out)
{
	pk_json_object(out, NULL);
	write_members(sandbox, call, out);
	pk_json_object_end(out);
}

/* Such as a health check, which comes every few seconds. */
static bool is_routine(const struct pk_tool_call *call)
{
	const struct pk_report *report = &call->report;

	return !call->progress.launched && !call->progress.is_named && !report->denials &&
	       !report->alerts && !report->killed_for;
}

static void note_return(struct pk_sandbox *sandbox, struct pk_tool_call *call, uint64_t time)
{
	struct pk_tool_call_progress *progress = &call->progress;
	__autobuf struct pk_buf members = {};

	progress->usage.of[PK_RES_WALL] = time - MIN(time, progress->began);
	progress->lost = lost_so_far(sandbox) - MIN(progress->lost, lost_so_far(sandbox));
	call->returned = true;
	changed(sandbox);
	if (sandbox->env->rereading || is_routine(call))
		return;
	write_members(sandbox, call, &members);
	pk_records_write(sandbox->env, sandbox, "call", pk_buf_str(&members));
}

static void take_beginning(struct pk_sandbox *sandbox, const struct pk_wire_record *record,
			   struct pk_tool_call_label label)
{
	const struct pk_policy *policy = sandbox->binding.policy;
	bool launched = record->fact.tool_call.launched;
	struct pk_tool_call *call;

	label.id[PK_CALL_ID_MAX - 1] = label.traceparent[sizeof(label.traceparent) - 1] = '\0';
	call = find_or_add(
		sandbox,
		&(struct pk_launch){record->fact.tool_call.number, label.id,
				    launched && record->tools
					    ? policy->tool_names[__builtin_ctz(record->tools)]
					    : NULL,
				    label.traceparent, NULL, 0},
		record->time);
	if (!call)
		return;
	call->progress.launched = launched;
	call->progress.pid = record->fact.pid;
}

static void take_end(struct pk_sandbox *sandbox, const struct pk_wire_record *record,
		     struct pk_wire_tool_call counts)
{
	struct pk_tool_call *call = find(sandbox, record->fact.tool_call.number);

	if (!call)
		return;
	counts.rule[sizeof(counts.rule) - 1] = '\0';
	if (record->fact.tool_call.was_contained && counts.rule[0])
		pk_engine_add_call_kill(
			sandbox->now.engine, counts.rule,
			"it broke this rule, and the kernel killed the call; the event's details were lost",
			&(struct pk_event){.kind = PK_EVENT_LOSS,
					   .time = record->time,
					   .count = 1,
					   .call = call->id,
					   .call_number = call->number});
	take_counts(call, &counts);
	call->gone = true;
	changed(sandbox);
	if (call->progress.kill_members)
		pk_call_kills_review(sandbox, false);
	if (!call->progress.launched && !call->returned)
		note_return(sandbox, call, record->time);
}

void pk_call_take_note(struct pk_sandbox *sandbox, const struct pk_wire_record *record, size_t size)
{
	const void *tail = ((const struct pk_act_record *)record)->path;
	size_t len = size - MIN(size, offsetof(struct pk_act_record, path));

	if (record->fact.kind == PK_NOTE_CALL_BEGAN && len >= sizeof(struct pk_tool_call_label))
		take_beginning(sandbox, record, *(const struct pk_tool_call_label *)tail);
	if (record->fact.kind == PK_NOTE_CALL_GONE && len >= sizeof(struct pk_wire_tool_call))
		take_end(sandbox, record, *(const struct pk_wire_tool_call *)tail);
}

void pk_call_attribute(const struct pk_sandbox *sandbox, struct pk_event *event)
{
	const struct pk_tool_call *call =
		event->call_number ? find(sandbox, event->call_number) : NULL;

	event->call = call ? call->id : NULL;
}

void pk_call_take_exit(struct pk_sandbox *sandbox, const struct pk_event *event)
{
	struct pk_tool_call *call = event->call ? find(sandbox, event->call_number) : NULL;
	struct pk_tool_call_progress *progress = call ? &call->progress : NULL;
	int status = (int)event->exit.status;

	if (!call || call->returned || progress->pid != event->pid)
		return;
	progress->signal = WIFSIGNALED(status) ? (uint32_t)WTERMSIG(status) : 0;
	progress->exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
	/* If nothing else of it runs, the note of that comes next, with the last of its counts. */
	progress->left_running = 0;
	if (!progress->launched && !refresh(sandbox, call) && progress->left_running > 1)
		note_return(sandbox, call, event->time);
}

uint32_t pk_sandbox_number_call(struct pk_sandbox *sandbox)
{
	return pk_sensor_number_call(sandbox->slot);
}

int pk_sandbox_begin_call(struct pk_sandbox *sandbox, const struct pk_launch *launch, uint32_t pid,
			  struct pk_buf *id)
{
	int tool = launch->tool ? pk_policy_find_tool(sandbox->binding.policy, launch->tool) : 0;
	struct pk_tool_call *call;
	int r;

	if (tool < 0)
		return -ENOENT;
	if (sandbox->rebinding && !sandbox->rebinding->is_late)
		return -EAGAIN;
	if (!pk_incarnation_begin(sandbox))
		return -ESRCH;
	r = pk_sensor_begin_call(sandbox->env->sensor, sandbox->slot, pid, launch->number,
				 launch->tool ? 1U << tool : 0);
	call = r < 0 ? NULL : find_or_add(sandbox, launch, pk_clock_now());
	if (!call)
		return r ?: -ENOMEM;
	call->progress.launched = true;
	call->progress.pid = pid;
	call->progress.outdated = launch->lists != pk_landlock_digest(sandbox->binding.policy);
	pk_buf_puts(id, call->id);
	return 0;
}

/* A task that the hooks have killed can be reaped before its verdict has been reached. */
static bool awaits_a_kill(struct pk_sandbox *sandbox, struct pk_tool_call *call)
{
	bool is_contained = refresh(sandbox, call);
	enum pk_stage stage = sandbox->now.stage;

	if (call->progress.kill_members)
		pk_call_kills_review(sandbox, false);
	return call->progress.kill_members || (is_contained && !call->report.killed_for) ||
	       stage == PK_STAGE_KILLING ||
	       (stage == PK_STAGE_LIVE && PK_LOAD(sandbox->slot->contained));
}

int pk_sandbox_end_call(struct pk_sandbox *sandbox, const struct pk_launch *launch,
			const struct pk_return *how, struct pk_buf *report)
{
	struct pk_tool_call *call = find_or_add(sandbox, launch, pk_clock_now());

	if (!call)
		return -ENOMEM;
	if (!call->returned) {
		if (awaits_a_kill(sandbox, call))
			return -EAGAIN;
		/* It never had a process. */
		call->gone |= !PK_TAKE(call->progress.launched, true);
		call->progress.exit_code = how->exit_code;
		call->progress.signal = how->signal;
		call->progress.timed_out = how->timed_out;
		call->progress.usage.of[PK_RES_CPU] = how->cpu;
		call->progress.usage.of[PK_RES_MEMORY] = how->memory;
		note_return(sandbox, call, pk_clock_now());
	}
	write_report(sandbox, call, report);
	return 0;
}

int pk_sandbox_report_call(struct pk_sandbox *sandbox, const char *id, struct pk_buf *report)
{
	struct pk_tool_call *call = pk_tool_calls_named(pk_engine_calls(sandbox->now.engine), id);

	if (!call)
		return -ENOENT;
	refresh(sandbox, call);
	write_report(sandbox, call, report);
	return 0;
}

bool pk_sandbox_awaits_a_return(struct pk_sandbox *sandbox)
{
	pk_tool_calls_for_each(call, pk_engine_calls(sandbox->now.engine))
		if (call->progress.launched && !call->returned)
			return true;
	return false;
}
