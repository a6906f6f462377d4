#include "tools/replay/replay.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "host/resolve.h"
#include "tools/replay/lacks.h"

#define PROGRESS_EVENTS 65536
#define PROGRESS_INTERVAL (250 * PK_MSEC)
#define KILLED_CALLS_MAX (1U << 18)

struct killed_call {
	UT_hash_handle hh;
	uint64_t number;
	bool in_run;
	bool in_replay;
};

struct session {
	struct pk_replay *replay;
	struct pk_policy *recorded; /* the one that the run was under at this point */
	struct pk_gate gate;
	bool same_policy;
	bool has_differed;
	bool killed;
	struct killed_call *killed_calls;

	struct pk_buf policy_lacks;
	uint64_t passed_over; /* events of calls that would have been dead by then */
	uint64_t lost;
	uint64_t now_allowed;	/* acts that the run was refused and this policy allows */
	uint64_t owner_unknown; /* loopback connections that are denied for want of knowing */

	uint64_t shown_at;
	bool shown;
};

static void session_release(struct session *session)
{
	pk_gate_release(&session->gate);
	PK_HASH_DESTROY(hh, session->killed_calls, free);
	pk_buf_release(&session->policy_lacks);
	pk_policy_unref(session->recorded);
	pk_engine_free(TAKE_PTR(session->replay->engine));
	pk_policy_unref(TAKE_PTR(session->replay->in_force));
}

static void clear_progress(struct session *session)
{
	if (PK_TAKE(session->shown, false))
		fputs("\r\033[K", stderr);
}

static void show_progress(struct session *session)
{
	const struct pk_replay *replay = session->replay;
	__autobuf struct pk_buf label = {};
	uint64_t now = pk_clock_now();

	if (now - session->shown_at < PROGRESS_INTERVAL || !isatty(STDERR_FILENO))
		return;
	session->shown_at = now;
	session->shown = true;
	pk_text_display(&label, pk_text_basename(replay->label));
	fprintf(stderr, "\r\033[K%.40s: %.0f%%, %" PRIu64 " events", pk_buf_str(&label),
		100 * pk_recording_progress(replay->recording),
		pk_recording_facts(replay->recording)->events);
}

static struct killed_call *find_killed(const struct session *session, const struct pk_event *event)
{
	uint64_t number = pk_tool_call_number(event);
	struct killed_call *call;

	HASH_FIND(hh, session->killed_calls, &number, sizeof(number), call);
	return call;
}

static void note_call_kill(struct session *session, const struct pk_event *event, bool in_run)
{
	struct killed_call *call = find_killed(session, event);

	if (!call && HASH_COUNT(session->killed_calls) < KILLED_CALLS_MAX) {
		call = calloc(1, sizeof(*call));
		if (!call)
			return;
		call->number = pk_tool_call_number(event);
		HASH_ADD(hh, session->killed_calls, number, sizeof(call->number), call);
		if (!PK_HASH_ADDED(call->hh))
			free(TAKE_PTR(call));
	}
	if (call)
		*(in_run ? &call->in_run : &call->in_replay) = true;
}

/*
 * Under the run's own policy, what follows a call's kill was on its way by then, and the run
 * judged it too. The processes of a killed call exit either way.
 */
static bool is_past_its_kill(const struct session *session, const struct pk_event *event)
{
	const struct killed_call *call = event->call ? find_killed(session, event) : NULL;

	return session->has_differed && call && call->in_replay && event->kind != PK_EVENT_EXIT;
}

static void on_verdict(void *context, const struct pk_verdict *verdict)
{
	struct session *session = context;

	clear_progress(session);
	if (verdict->action == PK_ACTION_KILL && verdict->call_only)
		note_call_kill(session, verdict->event, false);
	else
		session->killed |= verdict->action == PK_ACTION_KILL;
	if (session->replay->on_verdict && !verdict->repeat)
		session->replay->on_verdict(session->replay, verdict);
}

static bool asks_who_listens(const struct pk_policy *policy)
{
	return policy->network.loopback == PK_LOOPBACK_OWN ||
	       policy->network.loopback == PK_LOOPBACK_POD;
}

static bool rejudge(struct session *session, struct pk_event *event)
{
	const struct pk_gate *gate = &session->gate;
	uint32_t before = event->flags;
	bool asked;

	if (!pk_gate_judge(&session->gate, event))
		return false;
	if (before & PK_F_PREVENTED && before & PK_F_DENIED &&
	    !(before & (PK_F_SEARCH | PK_F_ROUTINE)) && !(event->flags & PK_F_DENIED))
		session->now_allowed += event->count;

	/* The kernel asks who holds a port only if nothing else allows it. */
	asked = asks_who_listens(gate->recorded) && (before & (PK_F_DENIED | PK_F_OWN));
	if (event->kind == PK_EVENT_CONNECT && !asked && asks_who_listens(gate->policy) &&
	    (event->flags & (PK_F_LOOPBACK | PK_F_DENIED | PK_F_LISTED)) ==
		    (PK_F_LOOPBACK | PK_F_DENIED))
		session->owner_unknown += event->count;
	return true;
}

static bool is_by_another_policy(const struct pk_replay *replay)
{
	return replay->policy || replay->fixed_phase;
}

static void take_event(struct session *session, struct pk_event *event)
{
	struct pk_replay *replay = session->replay;

	replay->time = event->time;
	if (event->kind == PK_EVENT_LOSS)
		session->lost += event->count;
	if (is_past_its_kill(session, event)) {
		session->passed_over += event->count;
		return;
	}
	if (!session->same_policy && !rejudge(session, event))
		return;
	/* The two may part at a change, and by then the gate must know the tools and the names. */
	if (session->same_policy && is_by_another_policy(replay)) {
		struct pk_event copy = *event;

		pk_gate_judge(&session->gate, &copy);
	}
	if (replay->on_event)
		replay->on_event(replay, event);
	pk_engine_feed(replay->engine, event);
}

static void know_call(struct pk_engine *engine, const struct pk_event *event, const char *members)
{
	struct pk_tool_calls *calls = pk_engine_calls(engine);

	if (event->call && !pk_tool_calls_find(calls, pk_tool_call_number(event)))
		pk_tool_calls_add(calls, pk_tool_call_number(event), event->call, members);
}

static void take_verdict(struct session *session, const struct pk_entry *entry)
{
	const struct pk_verdict *verdict = &entry->verdict;
	struct pk_engine *engine = session->replay->engine;
	const struct pk_event *event = &entry->event;

	if (verdict->call_only)
		note_call_kill(session, event, true);
	if (!session->same_policy)
		return;
	know_call(engine, event, NULL);
	if (verdict->call_only)
		pk_engine_add_call_kill(engine, verdict->rule, verdict->reason, event);
	else
		pk_engine_add_verdict(engine, verdict->action, verdict->rule, verdict->reason,
				      event->call ? event : NULL);
}

static void list_call_lacks(const struct session *session, struct pk_buf *out)
{
	uint64_t spared = 0;

	for (const struct killed_call *call = session->killed_calls; call; call = call->hh.next)
		spared += call->in_run && !call->in_replay;
	if (spared && !session->killed)
		pk_buf_printf(out,
			      "the run killed %" PRIu64 " calls that this policy spares, so what "
			      "they would have done next is unknown\n",
			      spared);
	if (session->passed_over)
		pk_buf_printf(out,
			      "%" PRIu64 " events came after their call's kill and were passed "
			      "over, but samples still count what those calls used\n",
			      session->passed_over);
}

static void list_lacks(const struct session *session, struct pk_buf *out)
{
	const struct pk_recording_facts *facts = pk_recording_facts(session->replay->recording);

	if (!facts->complete)
		pk_buf_printf(out,
			      "it is %s after %" PRIu64 " events, and was replayed up to there\n",
			      facts->damaged ? "damaged" : "cut off", facts->events);
	if (facts->unknown)
		pk_buf_printf(out,
			      "%" PRIu64 " events are of kinds that this picket does not know\n",
			      facts->unknown);
	if (session->lost)
		pk_buf_printf(out, "%" PRIu64 " events were lost during the run\n", session->lost);
	if (facts->killed_for && !session->killed)
		pk_buf_printf(
			out,
			"the run was killed for %s, so what it would have done next is unknown\n",
			facts->killed_for);
	if (session->now_allowed)
		pk_buf_printf(out,
			      "the run was refused %" PRIu64
			      " acts that this policy allows, so what "
			      "they would have led to is unknown\n",
			      session->now_allowed);
	if (session->owner_unknown)
		pk_buf_printf(out,
			      "it does not say who held the port of %" PRIu64
			      " loopback connections, "
			      "so they were taken as denied\n",
			      session->owner_unknown);
	list_call_lacks(session, out);
	pk_buf_puts(out, pk_buf_str(&session->policy_lacks));
}

/* A name leads where it did in the run. One that the run's policy lacked is resolved here. */
static struct pk_policy *resolve(struct pk_policy *written, const struct pk_policy *recorded)
{
	struct pk_policy *policy = NULL;
	struct pk_error error;

	if (pk_policy_with_links(written, recorded->links.json ?: "{}", &policy, &error) < 0)
		return pk_policy_ref(written);
	if (!pk_streq(policy->json, recorded->json) &&
	    pk_resolve_here(&policy, NULL, &recorded->links, &error) < 0)
		pk_log("warning: %s", error.text);
	return policy;
}

static int choose_policy(const struct pk_replay *replay, struct pk_policy *recorded,
			 struct pk_policy **policy, struct pk_error *error)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *phased = NULL;
	struct pk_policy *written = replay->policy ?: recorded;
	const char *phase = replay->fixed_phase ? replay->phase : recorded->phase ?: written->phase;
	struct pk_error cause;
	int r = pk_policy_in_phase(written, phase, &phased, &cause);

	if (r == -EINVAL && !replay->fixed_phase)
		return pk_fail(error, r, "cannot follow the recorded phases under %s", cause.text);
	if (r < 0)
		return pk_fail(error, r, "%s", cause.text);
	*policy = resolve(phased, recorded);
	return 0;
}

static void note_policy_lacks(struct session *session)
{
	pk_lacks_add(&session->gate, pk_recording_facts(session->replay->recording)->masked,
		     &session->policy_lacks);
}

static int take_policy(struct session *session, struct pk_policy *recorded, struct pk_error *error)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *policy = NULL;
	struct pk_replay *replay = session->replay;
	int r = choose_policy(replay, recorded, &policy, error);

	if (r < 0 || !policy)
		return r;
	if (replay->engine)
		note_policy_lacks(session);
	r = replay->engine ? pk_engine_set_policy(replay->engine, policy)
			   : pk_engine_new(policy, on_verdict, session, &replay->engine);
	if (r < 0)
		return pk_fail(error, r, "out of memory");
	pk_gate_set_policies(&session->gate, policy, recorded);
	session->same_policy = pk_streq(policy->json, recorded->json);
	session->has_differed |= !session->same_policy;
	policy = PK_TAKE(replay->in_force, policy);
	pk_policy_unref(PK_TAKE(session->recorded, pk_policy_ref(recorded)));
	return 0;
}

static int take_entry(struct session *session, struct pk_entry *entry, struct pk_error *error)
{
	switch (entry->kind) {
	case PK_ENTRY_EVENT:
		take_event(session, &entry->event);
		break;
	case PK_ENTRY_VERDICT:
		take_verdict(session, entry);
		break;
	case PK_ENTRY_CALL_KILLED:
		note_call_kill(session, &entry->event, true);
		break;
	case PK_ENTRY_CALL:
		know_call(session->replay->engine, &entry->event, entry->call_members);
		break;
	case PK_ENTRY_POLICY:
		return take_policy(session, entry->policy, error);
	}
	return 0;
}

int pk_replay_run(struct pk_replay *replay, struct pk_buf *lacks, struct pk_error *error)
{
	const struct pk_recorded_run *run = pk_recording_run(replay->recording);
	__cleanup(session_release) struct session session = {
		.replay = replay, .gate.follows_a_run = true, .shown_at = pk_clock_now()};
	struct pk_entry *entry;
	int r = take_policy(&session, run->policy, error);

	/* Each domain must be followed by its space, even in a made-up file. */
	snprintf(session.gate.resolv.search, sizeof(session.gate.resolv.search), "%.*s ",
		 (int)sizeof(session.gate.resolv.search) - 2, run->search);
	replay->time = run->start;
	for (uint64_t n = 1; !r && (entry = pk_recording_next(replay->recording)); n++) {
		r = take_entry(&session, entry, error);
		if (n % PROGRESS_EVENTS == 0 && replay->label)
			show_progress(&session);
	}
	clear_progress(&session);
	if (r < 0)
		return r;
	note_policy_lacks(&session);
	list_lacks(&session, lacks);
	return 0;
}

void pk_replay_tell(const char *file, const struct pk_buf *lines)
{
	fflush(stdout);
	for (const char *line = pk_buf_str(lines); *line;) {
		size_t len = strcspn(line, "\n");

		pk_log("%s: %.*s", file, (int)len, line);
		line += len + !!line[len];
	}
}
