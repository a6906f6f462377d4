#include "sandbox/trace.h"

#include "host/interface.h"
#include "sandbox/events.h"
#include "sandbox/incarnation.h"
#include "sandbox/records.h"
#include "sandbox/save.h"
#include "sandbox/status.h"
#include "sandbox/trace_connects.h"
#include "sandbox/trace_state.h"

/* gVisor's processes on the host outlive its stream: by a moment, or by long under load. */
#define END_GRACE (3 * PK_SEC)
#define ORDERLY_END_GRACE (30 * PK_SEC)
/* Its first note comes as soon as the start gate has let it start. */
#define SILENCE_MAX (30 * PK_SEC)
#define LINGER_MAX (10 * PK_SEC)

static bool is_current(const struct pk_sandbox *sandbox)
{
	return sandbox->trace && !sandbox->unclaimed &&
	       sandbox->trace->incarnation == PK_LOAD(sandbox->slot->life);
}

/* Returns whether there is an engine to feed, and brings the gate up to date. */
static bool is_ready(struct pk_sandbox *sandbox)
{
	struct pk_trace *trace = sandbox->trace;
	struct pk_policy *policy = sandbox->binding.policy;

	if (!is_current(sandbox) || !pk_incarnation_begin(sandbox))
		return false;
	if (trace->policy != policy) {
		pk_gate_set_policies(&trace->gate, policy, policy);
		pk_policy_unrefp(&trace->policy);
		trace->policy = pk_policy_ref(policy);
	}
	return true;
}

static void set_traced(struct pk_sandbox *sandbox, bool traced)
{
	if (PK_TAKE(sandbox->now.is_traced, traced) != traced)
		pk_save_within(sandbox, PK_SAVE_SOON);
}

static void report_gap(struct pk_sandbox *sandbox, const char *cause)
{
	__autobuf struct pk_buf text = {};

	if (!sandbox->now.is_traced || sandbox->now.stage != PK_STAGE_LIVE ||
	    !pk_sandbox_is_populated(sandbox))
		return;
	set_traced(sandbox, false);
	pk_buf_printf(&text, "gVisor's trace %s, so picket cannot see its %s", cause,
		      pk_status_unseen(sandbox));
	pk_records_gap(sandbox->env, sandbox, 0, pk_buf_str(&text));
}

static void report_losses(struct pk_sandbox *sandbox)
{
	uint64_t lost = PK_TAKE(sandbox->trace->lost, 0);

	if (!lost)
		return;
	sandbox->now.lost += lost;
	sandbox->now.lost_at = pk_clock_now();
	sandbox->env->totals.lost += lost;
	pk_records_gap(sandbox->env, sandbox, lost,
		       "gVisor dropped points of its trace, or sent some that cannot be read");
	pk_incarnation_feed(sandbox, &(struct pk_event){.kind = PK_EVENT_LOSS,
							.time = sandbox->now.lost_at,
							.count = (uint32_t)MIN(lost, UINT32_MAX),
							.traced = true});
}

static void set_timer(struct pk_sandbox *sandbox)
{
	const struct pk_trace *trace = sandbox->trace;
	uint64_t due = MIN(pk_connects_due(sandbox), trace->gap_at ?: UINT64_MAX);
	uint64_t now = pk_clock_now();

	if (trace->lost)
		due = MIN(due, sandbox->now.lost_at + PK_SEC);
	if (due != UINT64_MAX)
		pk_loop_after(trace->timer, due - MIN(due, now));
}

static void on_timer(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_sandbox *sandbox = context;
	struct pk_trace *trace = sandbox->trace;
	uint64_t now = pk_clock_now();

	if (!is_ready(sandbox))
		return;
	pk_connects_settle(sandbox, now, 0);
	if (now >= sandbox->now.lost_at + PK_SEC)
		report_losses(sandbox);
	if (trace->gap_at && now >= trace->gap_at) {
		trace->gap_at = 0;
		report_gap(sandbox, trace->is_open ? "has told of nothing" : "has stopped");
	}
	set_timer(sandbox);
}

static bool intercepts(struct pk_sandbox *sandbox, const struct pk_event *event)
{
	struct pk_event answer = *event;

	if (!is_ready(sandbox))
		return false;
	switch (event->kind) {
	case PK_EVENT_EXIT:
		/* That of a process of gVisor's own, whose number may be another's inside. */
		return true;
	case PK_EVENT_ANSWER:
		answer.pid = 0;
		pk_gate_judge(&sandbox->trace->gate, &answer);
		return false;
	case PK_EVENT_CONNECT:
		pk_connects_take_gated(sandbox, event);
		set_timer(sandbox);
		return true;
	default:
		return false;
	}
}

int pk_trace_attach(struct pk_sandbox *sandbox)
{
	__autofree struct pk_trace *trace = NULL;

	if (!sandbox->is_opaque || sandbox->unclaimed)
		return -EINVAL;
	if (sandbox->trace && sandbox->trace->is_open)
		return -EBUSY;
	trace = calloc(1, sizeof(*trace));
	if (trace)
		trace->timer = evtimer_new(sandbox->env->loop, on_timer, sandbox);
	if (!trace || !trace->timer)
		return -ENOMEM;
	trace->incarnation = PK_LOAD(sandbox->slot->life);
	trace->is_open = trace->gate.is_live = true;
	trace->gap_at = pk_clock_now() + SILENCE_MAX;
	pk_trace_flush(sandbox);
	pk_trace_free(sandbox);
	sandbox->trace = TAKE_PTR(trace);
	sandbox->intercepts = intercepts;
	if (sandbox->now.number == sandbox->trace->incarnation)
		set_traced(sandbox, true);
	set_timer(sandbox);
	return 0;
}

void pk_trace_note_interface(struct pk_sandbox *sandbox, const struct pk_interface *interface)
{
	sandbox->has_interface_gate = true;
	for (size_t i = 0; i < interface->source_count; i++)
		if (interface->sources[i].bits == 128)
			pk_buf_append(&sandbox->own_addresses, &interface->sources[i].addr,
				      sizeof(struct pk_addr));
}

static bool is_named(const struct pk_policy *policy, const char *syscall)
{
	for (size_t i = 0; i < policy->call_count; i++)
		if (pk_glob_matches(policy->calls[i].pattern, syscall))
			return true;
	return false;
}

static bool judge_file(struct pk_trace *trace, const struct pk_trace_note *note,
		       struct pk_event *event)
{
	uint32_t forbidden = pk_files_forbidden(&trace->policy->files, event->act.path);
	uint32_t access = (event->flags & PK_F_WRITE ? PK_ACCESS_WRITE : PK_ACCESS_READ) |
			  (note->also_reads ? PK_ACCESS_READ : 0);
	bool matters;

	/* The gate takes an act for either a read or a write. */
	if ((forbidden & access) == PK_ACCESS_READ)
		event->flags &= ~(uint32_t)PK_F_WRITE;
	matters = pk_gate_judge(&trace->gate, event);
	if (event->flags & PK_F_DENIED)
		event->act.forbidden = (uint8_t)(forbidden & access);
	return matters;
}

/* Returns whether the hooks would have reported it. */
static bool judge(struct pk_trace *trace, const struct pk_trace_note *note, struct pk_event *event)
{
	if (event->kind == PK_EVENT_FILE)
		return judge_file(trace, note, event);
	if (event->kind == PK_EVENT_SYSCALL && !(event->flags & PK_F_ESCAPE) &&
	    !is_named(trace->policy, event->act.syscall))
		return false;
	if (event->kind == PK_EVENT_LISTEN && !(trace->policy->signals.wanted & PK_SIGNAL_LISTEN))
		return false;
	pk_gate_judge(&trace->gate, event);
	/* With its file unknown, exec.allow might list it under another name. */
	if (event->kind == PK_EVENT_EXEC && note->from_outside && !(event->flags & PK_F_TOOL_SCOPE))
		event->flags &= ~(uint32_t)(PK_F_DENIED | PK_F_EXEC_SCOPE);
	return true;
}

static void take_act(struct pk_sandbox *sandbox, const struct pk_trace_note *note,
		     struct pk_event *event)
{
	struct pk_trace *trace = sandbox->trace;
	__autobuf struct pk_buf variables = {};

	/* Its connections are judged as those of what it has been until now. */
	if (event->kind == PK_EVENT_EXEC || event->kind == PK_EVENT_EXIT)
		pk_connects_settle(sandbox, 0, event->pid);
	if (event->kind == PK_EVENT_EXEC) {
		pk_trace_note_variables(note, &trace->policy->signals, &variables);
		event->exec.env = variables.len ? variables.data : NULL;
	}
	trace->is_ending |= event->kind == PK_EVENT_EXIT && event->pid == 1;
	if (!judge(trace, note, event))
		return;
	/* A sequence must not find a connection after a read that it came before. */
	if (event->kind == PK_EVENT_FILE)
		pk_connects_settle(sandbox, 0, PK_EVERY_PROCESS);
	if (event->flags & PK_F_DENIED)
		PK_ADD(sandbox->slot->denials, 1);
	pk_incarnation_feed(sandbox, event);
}

bool pk_trace_take(struct pk_sandbox *sandbox, const struct pk_trace_note *note, size_t size)
{
	struct pk_trace *trace = sandbox->trace;
	struct pk_event event;

	if (!pk_trace_note_decode(note, size, &event) || !is_ready(sandbox))
		return false;
	event.time = pk_clock_now();
	if (!PK_TAKE(trace->has_spoken, true)) {
		trace->gap_at = 0;
		set_traced(sandbox, true);
	}
	if (event.kind == PK_EVENT_LOSS) {
		trace->lost += event.count;
		set_timer(sandbox);
	} else if (event.kind == PK_EVENT_CONNECT) {
		pk_connects_take_traced(sandbox, &event);
		set_timer(sandbox);
	} else {
		take_act(sandbox, note, &event);
	}
	return true;
}

void pk_trace_detach(struct pk_sandbox *sandbox)
{
	struct pk_trace *trace = sandbox->trace;

	if (!trace)
		return;
	trace->is_open = false;
	trace->gap_at = pk_clock_now() + (trace->is_ending ? ORDERLY_END_GRACE : END_GRACE);
	pk_trace_flush(sandbox);
	set_timer(sandbox);
}

void pk_trace_flush(struct pk_sandbox *sandbox)
{
	if (!sandbox->trace || !(sandbox->trace->waiting_count || sandbox->trace->lost) ||
	    !is_ready(sandbox))
		return;
	pk_connects_settle(sandbox, UINT64_MAX, 0);
	report_losses(sandbox);
}

bool pk_trace_lingers(struct pk_sandbox *sandbox)
{
	struct pk_trace *trace = sandbox->trace;

	if (!is_current(sandbox) || !trace->is_open)
		return false;
	trace->given_up = trace->given_up ?: pk_clock_now() + LINGER_MAX;
	if (pk_clock_now() < trace->given_up)
		return true;
	trace->is_open = false;
	trace->lost++;
	pk_trace_flush(sandbox);
	return false;
}

void pk_trace_resume(struct pk_sandbox *sandbox)
{
	if (!sandbox->trace)
		report_gap(sandbox, "ended with the last daemon");
}

void pk_trace_free(struct pk_sandbox *sandbox)
{
	__autofree struct pk_trace *trace = TAKE_PTR(sandbox->trace);

	sandbox->intercepts = NULL;
	if (!trace)
		return;
	event_freep(&trace->timer);
	pk_gate_release(&trace->gate);
	pk_policy_unrefp(&trace->policy);
}
