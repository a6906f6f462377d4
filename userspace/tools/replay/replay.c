#include "tools/replay/replay.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "host/resolve.h"
#include "policy/rules.h"
#include "tools/replay/gate.h"

#define PROGRESS_EVENTS 65536
#define PROGRESS_INTERVAL (250 * PK_MSEC)

/* The hooks report these only where the policy in force asks for them. */
#define ASKED_KINDS (PK_KIND(PK_EVENT_SYSCALL) | PK_KIND(PK_EVENT_FILE))

struct session {
	struct pk_replay *replay;
	struct pk_gate gate;
	bool same_policy;
	bool killed;

	uint64_t lost;
	uint64_t now_allowed;	/* acts that the run was refused and this policy allows */
	uint64_t owner_unknown; /* loopback connections that are denied for want of knowing */

	uint64_t shown_at;
	bool shown;
};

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

static void on_verdict(void *context, const struct pk_verdict *verdict)
{
	struct session *session = context;

	clear_progress(session);
	session->killed |= verdict->action == PK_ACTION_KILL;
	if (session->replay->on_verdict && !verdict->repeat)
		session->replay->on_verdict(session->replay, verdict);
}

static bool rejudge(struct session *session, struct pk_event *event)
{
	const struct pk_gate *gate = &session->gate;
	uint32_t before = event->flags;
	bool asked;

	if (!pk_gate_judge(&session->gate, event))
		return false;
	if ((before & PK_F_PREVENTED) && !(before & (PK_F_SEARCH | PK_F_ROUTINE)) &&
	    !(event->flags & PK_F_DENIED))
		session->now_allowed += event->count;

	/* The kernel asks who holds a port only if nothing else allows it. */
	asked = gate->recorded->network.loopback == PK_LOOPBACK_OWN &&
		(before & (PK_F_DENIED | PK_F_OWN));
	if (event->kind == PK_EVENT_CONNECT && !asked &&
	    gate->policy->network.loopback == PK_LOOPBACK_OWN &&
	    (event->flags & (PK_F_LOOPBACK | PK_F_DENIED | PK_F_LISTED)) ==
		    (PK_F_LOOPBACK | PK_F_DENIED))
		session->owner_unknown += event->count;
	return true;
}

static void take_entry(struct session *session, struct pk_entry *entry)
{
	const struct pk_verdict *verdict = &entry->verdict;
	struct pk_replay *replay = session->replay;
	struct pk_event *event = &entry->event;

	if (entry->external) {
		if (session->same_policy)
			pk_engine_add_verdict(replay->engine, verdict->action, verdict->rule,
					      verdict->reason, NULL);
		return;
	}
	replay->time = event->time;
	if (event->kind == PK_EVENT_LOSS)
		session->lost += event->count;
	if (!session->same_policy && !rejudge(session, event))
		return;
	if (replay->on_event)
		replay->on_event(replay, event);
	pk_engine_feed(replay->engine, event);
}

static bool tests_arguments(const struct pk_test *test)
{
	if (test->op == PK_TEST_FIELD)
		return test->field->process && pk_text_after(test->field->name, "arg");
	for (size_t i = 0; i < test->count; i++)
		if (tests_arguments(&test->children[i]))
			return true;
	return false;
}

static void list_rule_lacks(const struct pk_gate *gate, bool masked, struct pk_buf *out)
{
	const struct pk_node *recorded = pk_node_get(gate->recorded->document, "rules");
	const struct pk_rules *rules = gate->policy->rules;

	for (size_t i = 0; i < rules->count; i++) {
		const struct pk_rule *rule = &rules->items[i];

		if (masked && tests_arguments(&rule->where))
			pk_buf_printf(
				out,
				"secrets in arguments were masked, and rule %s tests arguments\n",
				rule->id);
		if ((rule->kinds & ASKED_KINDS) &&
		    !pk_node_equal(rule->node, pk_node_find(recorded, rule->id)))
			pk_buf_printf(
				out,
				"it holds only the system calls and files that its own policy "
				"watched, so rule %s may miss some\n",
				rule->id);
	}
}

static void list_policy_lacks(const struct pk_gate *gate, struct pk_buf *out)
{
	const struct pk_policy *policy = gate->policy;
	const struct pk_node *network = pk_node_get(policy->document, "network");
	const struct pk_node *recorded = gate->recorded->document;

	for (size_t i = 0; i < policy->tool_count; i++) {
		const struct pk_tool *tool = &policy->tools[i];
		bool limited = false;

		for (size_t j = 0; j < PK_RESOURCES; j++)
			limited |= tool->limits.of[j] != PK_UNLIMITED;
		if (limited && pk_gate_same_tool(tool, gate->recorded) < 0)
			pk_buf_printf(out, "it did not measure tool %s, whose limits go untested\n",
				      tool->name);
	}
	if (!pk_node_equal(pk_node_get(network, "resolvers"),
			   pk_node_get(pk_node_get(recorded, "network"), "resolvers")))
		pk_buf_puts(out, "it holds only the lookups sent to its own policy's resolvers\n");
	if (!pk_node_equal(pk_node_get(policy->document, "files"), pk_node_get(recorded, "files")))
		pk_buf_puts(out,
			    "it holds only the files that its own policy's \"files\" reported\n");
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
	list_rule_lacks(&session->gate, facts->masked, out);
	list_policy_lacks(&session->gate, out);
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

int pk_replay_run(struct pk_replay *replay, struct pk_buf *lacks)
{
	const struct pk_recorded_run *run = pk_recording_run(replay->recording);
	__cleanup(pk_policy_unrefp) struct pk_policy *policy =
		resolve(replay->policy ?: run->policy, run->policy);
	struct session session = {
		.replay = replay,
		.gate = {.policy = policy, .recorded = run->policy, .follows_a_run = true},
		.same_policy = pk_streq(policy->json, run->policy->json),
		.shown_at = pk_clock_now(),
	};
	struct pk_entry *entry;
	int r = pk_engine_new(policy, on_verdict, &session, &replay->engine);

	if (r < 0)
		return r;
	/* Each domain must be followed by its space, even in a made-up file. */
	snprintf(session.gate.resolv.search, sizeof(session.gate.resolv.search), "%.*s ",
		 (int)sizeof(session.gate.resolv.search) - 2, run->search);
	replay->time = run->start;
	for (uint64_t n = 1; (entry = pk_recording_next(replay->recording)); n++) {
		take_entry(&session, entry);
		if (n % PROGRESS_EVENTS == 0 && replay->label)
			show_progress(&session);
	}
	clear_progress(&session);
	list_lacks(&session, lacks);
	pk_gate_release(&session.gate);
	pk_engine_free(TAKE_PTR(replay->engine));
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
