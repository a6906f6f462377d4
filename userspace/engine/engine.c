#include "engine/engine.h"

#include <math.h>

#include "base/text.h"
#include "engine/novelty.h"
#include "engine/score.h"
#include "policy/recorded.h"

#define NAMED_KINDS                                                                         \
	(PK_KIND(PK_EVENT_CONNECT) | PK_KIND(PK_EVENT_FAILURE) | PK_KIND(PK_EVENT_LOOKUP) | \
	 PK_KIND(PK_EVENT_ANSWER) | PK_KIND(PK_EVENT_SEND))

static void retire(struct pk_engine *engine, struct pk_rule_state *state)
{
	if (state)
		state->next = PK_TAKE(engine->retired, state);
}

static void free_one_retired(struct pk_engine *engine)
{
	pk_windows_release(&engine->retired->windows);
	pk_sequence_release(&engine->retired->sequence, &engine->processes);
	free(PK_TAKE(engine->retired, engine->retired->next));
}

int pk_engine_new(struct pk_policy *policy, pk_verdict_fn *on_verdict, void *context,
		  struct pk_engine **engine)
{
	__cleanup(pk_engine_freep) struct pk_engine *made = calloc(1, sizeof(*made));

	if (!made || pk_engine_set_policy(made, policy) < 0)
		return -ENOMEM;
	made->on_verdict = on_verdict;
	made->context = context;
	*engine = TAKE_PTR(made);
	return 0;
}

void pk_engine_clear_tallies(struct pk_engine *engine)
{
	for (size_t i = 0; engine->policy && i < engine->policy->rules->count; i++)
		retire(engine, TAKE_PTR(engine->states[i]));
	while (engine->retired)
		free_one_retired(engine);
	pk_evidence_release(&engine->counted, &engine->processes);
	pk_evidence_release(&engine->fired, &engine->processes);
	pk_names_release(&engine->names);
	pk_pipes_release(&engine->pipes);
	pk_mistakes_release(&engine->mistakes);
	pk_report_release(&engine->report);
	pk_tool_calls_release(&engine->calls);
	*engine = (struct pk_engine){
		.policy = engine->policy,
		.on_verdict = engine->on_verdict,
		.on_denial = engine->on_denial,
		.context = engine->context,
		.freeze_instead = engine->freeze_instead,
		.states = engine->states,
		.processes = engine->processes,
		.stream = {.emit = engine->stream.emit, .context = engine->context},
	};
}

void pk_engine_free(struct pk_engine *engine)
{
	if (!engine)
		return;
	pk_engine_clear_tallies(engine);
	pk_processes_release(&engine->processes);
	pk_policy_unref(engine->policy);
	free(engine->states);
	free(engine);
}

static double decayed(const struct pk_engine *engine, uint64_t half_life, uint64_t now)
{
	return pk_score_decayed(engine->score, engine->scored_at, half_life, now);
}

double pk_engine_score(const struct pk_engine *engine, uint64_t now)
{
	return decayed(engine, engine->policy->rules->score.half_life, now);
}

struct pk_policy_summary pk_policy_summarize(const struct pk_policy *policy)
{
	struct pk_policy_summary summary = {policy->digest, policy->rules->score.half_life, {}};

	memcpy(summary.tool_names, policy->tool_names, sizeof(summary.tool_names));
	return summary;
}

/* A set of the old policy's tools, as the new one numbers those that it still has. */
static uint32_t renumber(uint32_t tools, const struct pk_policy_summary *old,
			 const struct pk_policy *policy)
{
	uint32_t found = 0;

	for (size_t i = 0; i < PK_TOOLS_MAX; i++)
		if (tools >> i & 1 && old->tool_names[i] &&
		    pk_policy_find_tool(policy, old->tool_names[i]) >= 0)
			found |= 1U << pk_policy_find_tool(policy, old->tool_names[i]);
	return found;
}

void pk_engine_carry_over(struct pk_engine *engine, const struct pk_policy_summary *old)
{
	struct pk_evidence_item *item;

	if (old->digest == engine->policy->digest)
		return;
	engine->score = decayed(engine, old->half_life, engine->now);
	engine->scored_at = engine->now;
	for (size_t i = 0; (item = pk_evidence_at(&engine->counted, i)); i++)
		item->event.tools = renumber(item->event.tools, old, engine->policy);
	for (size_t i = 0; (item = pk_evidence_at(&engine->fired, i)); i++)
		item->event.tools = renumber(item->event.tools, old, engine->policy);
	pk_pipes_release(&engine->pipes);
	for (size_t i = 0; i < engine->policy->rules->count; i++)
		if (engine->states[i])
			pk_sequence_forget_tools(&engine->states[i]->sequence);
	/* A use that is still past its limit is news to the new rules, as a sample is to the
	 * stream. */
	memset(engine->meter.over, 0, sizeof(engine->meter.over));
	memset(engine->stream.next_sample, 0, sizeof(engine->stream.next_sample));
	engine->has_changed = true;
}

int pk_engine_find_rule(const struct pk_engine *engine, uint64_t digest)
{
	for (size_t i = 0; i < engine->policy->rules->count; i++)
		if (engine->policy->rules->items[i].digest == digest)
			return (int)i;
	return -1;
}

int pk_engine_set_policy(struct pk_engine *engine, struct pk_policy *policy)
{
	__autofree struct pk_rule_state **states =
		calloc(policy->rules->count + 1, sizeof(struct pk_rule_state *));
	__cleanup(pk_policy_unrefp) struct pk_policy *old = NULL;
	struct pk_policy_summary summary;

	if (!states)
		return -ENOMEM;
	old = PK_TAKE(engine->policy, pk_policy_ref(policy));
	states = PK_TAKE(engine->states, states);
	if (!old)
		return 0;
	for (size_t i = 0; i < old->rules->count; i++) {
		int same =
			states[i] ? pk_engine_find_rule(engine, old->rules->items[i].digest) : -1;

		if (same < 0)
			retire(engine, states[i]);
		else
			engine->states[same] = states[i];
	}
	summary = pk_policy_summarize(old);
	pk_engine_carry_over(engine, &summary);
	engine->save_next = 0;
	return 0;
}

void pk_engine_stream_to(struct pk_engine *engine, pk_stream_fn *emit)
{
	engine->stream.emit = emit;
	engine->stream.context = engine->context;
}

void pk_engine_flush_stream(struct pk_engine *engine)
{
	pk_stream_flush(&engine->stream, engine->now);
}

void pk_engine_tell_denials(struct pk_engine *engine, pk_denial_fn *tell)
{
	engine->on_denial = tell;
}

struct pk_tool_call *pk_engine_add_call(struct pk_engine *engine, uint64_t number, const char *id,
					const char *members)
{
	struct pk_tool_call *call = pk_tool_calls_add(&engine->calls, number, id, members);
	const struct pk_report *report = &engine->report;

	if (call && engine->killed)
		pk_report_note_kill(
			&call->report,
			&(struct pk_verdict){.rule = report->killed_for, .reason = report->reason},
			report->remedy);
	return call;
}

struct pk_tool_calls *pk_engine_calls(struct pk_engine *engine)
{
	return &engine->calls;
}

void pk_engine_calls_changed(struct pk_engine *engine)
{
	engine->has_counted = true;
}

struct pk_tool_call *pk_engine_call_of(const struct pk_engine *engine, const struct pk_event *event)
{
	return event && event->call ? pk_tool_calls_find(&engine->calls, pk_tool_call_number(event))
				    : NULL;
}

bool pk_engine_has_fired(const struct pk_engine *engine, const char *rule)
{
	for (size_t i = 0; i < engine->policy->rules->count; i++)
		if (pk_streq(engine->policy->rules->items[i].id, rule))
			return engine->states[i] && engine->states[i]->has_fired;
	return false;
}

const char *pk_engine_name_of(const struct pk_engine *engine, const struct pk_addr *addr)
{
	return pk_names_find(&engine->names, addr);
}

struct pk_view pk_engine_view(const struct pk_engine *engine, const struct pk_event *event,
			      struct pk_image *image, char line[PK_LINE_MAX])
{
	const struct pk_tool_call *call = pk_engine_call_of(engine, event);
	struct pk_view view = {.tool_names = engine->policy->tool_names,
			       .event = event,
			       .image = image,
			       .call_members = call ? call->members : NULL};

	view.line = line;
	if (NAMED_KINDS & PK_KIND(event->kind))
		view.name = event->net.name;
	if (!view.name && (event->kind == PK_EVENT_CONNECT || event->kind == PK_EVENT_FAILURE ||
			   event->kind == PK_EVENT_SEND))
		view.name = pk_names_find(&engine->names, &event->net.dest.addr);
	return view;
}

uint64_t pk_score_threshold(const struct pk_rules *rules, enum pk_action action)
{
	if (action == PK_ACTION_KILL)
		return rules->score.kill;
	return action == PK_ACTION_FREEZE ? rules->score.freeze : rules->score.alert;
}

/*
 * The gravest threshold that the score has crossed. It is judged as a whole number: two findings
 * of 50 in a row must make 100, although the first has decayed a little.
 */
static enum pk_action crossed(const struct pk_rules *rules, double before, double after)
{
	for (enum pk_action action = PK_ACTION_KILL; action != PK_ACTION_NONE; action--) {
		double threshold = (double)pk_score_threshold(rules, action);

		if (round(after) >= threshold &&
		    (action != PK_ACTION_ALERT || round(before) < threshold))
			return action;
	}
	return PK_ACTION_NONE;
}

static void count_hit(struct pk_engine *engine, struct pk_view *view, struct pk_rule_state *state,
		      struct pk_finding *finding)
{
	const struct pk_rule *rule = finding->rule;
	struct pk_hit hit = {.time = engine->now, .count = view->event->count};
	struct pk_value value = {};

	if (!pk_rule_counts(rule)) {
		finding->tally = (struct pk_tally){true, false, hit.count, hit.count, 0};
		return;
	}
	if (!state || (rule->distinct && !pk_field_next(rule->distinct, view, &value)))
		return;
	for (size_t i = 0; i < rule->by_count; i++)
		hit.key = pk_field_hash(rule->by[i], view, hit.key);
	if (rule->distinct)
		hit.value = pk_field_hash(rule->distinct, view, 0);
	finding->key = hit.key;
	finding->tally = pk_windows_add(&state->windows, rule, &hit);
}

static void note_denial(struct pk_engine *engine, struct pk_view *view)
{
	struct pk_tool_call *call = pk_engine_call_of(engine, view->event);
	__autobuf struct pk_buf entry = {};

	pk_report_note_denial(&engine->report, engine->policy, view);
	if (call)
		pk_report_note_denial(&call->report, engine->policy, view);
	engine->has_counted = true;
	if (!engine->on_denial)
		return;
	pk_report_write_denial(engine->policy, view, &entry);
	if (!entry.failed)
		engine->on_denial(engine->context, view->event, entry.data);
}

static struct pk_rule_state *state_of(struct pk_engine *engine, size_t index)
{
	return engine->states[index] =
		       engine->states[index] ?: calloc(1, sizeof(struct pk_rule_state));
}

static struct pk_sequence_context context_of(struct pk_engine *engine, size_t index)
{
	return (struct pk_sequence_context){&engine->policy->rules->items[index],
					    &engine->processes, &engine->calls, engine->now,
					    engine->order};
}

/* Returns whether the event completes the sequence. Its earlier steps are then evidence. */
static bool advance(struct pk_engine *engine, struct pk_view *view, size_t index, bool may_complete,
		    bool *shared)
{
	struct pk_sequence_context context = context_of(engine, index);
	struct pk_rule_state *state = engine->states[index];
	const struct pk_evidence_item *step;
	const struct pk_stage *completed;

	if (!state && pk_condition_matches(&context.rule->steps[0], view))
		state = state_of(engine, index);
	if (!state)
		return false;
	completed = may_complete ? pk_sequence_completed(&state->sequence, &context, view, shared)
				 : NULL;
	for (size_t i = 0; completed && (step = pk_evidence_at(&completed->steps, i)); i++) {
		struct pk_evidence_item *item =
			pk_evidence_copy(&engine->fired, &engine->processes, step);

		if (item) {
			pk_text_copy(item->rule, sizeof(item->rule), context.rule->id);
			item->score = pk_engine_score(engine, engine->now);
		}
	}
	engine->has_counted |= pk_sequence_feed(&state->sequence, &context, view);
	return completed;
}

static void follow_process(struct pk_engine *engine, const struct pk_event *event)
{
	const struct pk_rules *rules = engine->policy->rules;

	for (size_t i = 0; rules->has_sequences && i < rules->count; i++) {
		struct pk_sequence_context context = context_of(engine, i);

		if (engine->states[i])
			engine->has_changed |=
				pk_sequence_follow(&engine->states[i]->sequence, &context, event);
	}
}

/*
 * The hooks see the steps that were folded or lost, so their word stands. It also stands against a
 * match where they alone refuse, or know every name that an address has.
 */
static bool matches(struct pk_engine *engine, struct pk_view *view, size_t index, bool *shared)
{
	const struct pk_rule *rule = &engine->policy->rules->items[index];
	const struct pk_event *event = view->event;
	bool decided = event->decided_by && pk_streq(event->decided_by, rule->id);
	bool overruled =
		!event->decided_by && event->is_hooked && rule->wired &&
		(rule->denies || (rule->step_count && pk_test_names(&rule->where, "dest")));

	if (rule->step_count)
		return advance(engine, view, index, !overruled, shared) || decided;
	return decided || (!overruled && pk_condition_matches(rule, view));
}

static void note_refusal(struct pk_engine *engine, const struct pk_view *view,
			 const struct pk_rule *rule)
{
	struct pk_event event = *view->event;
	struct pk_view refused = *view;

	event.decided_by = rule->id;
	refused.event = &event;
	note_denial(engine, &refused);
}

/* Counts and scores an event that matches the rule. Returns whether the rule fires. */
static bool apply(struct pk_engine *engine, struct pk_view *view, size_t index,
		  struct pk_finding *finding)
{
	const struct pk_rule *rule = &engine->policy->rules->items[index];
	struct pk_evidence_item *item;
	struct pk_rule_state *state;
	uint64_t points;

	*finding = (struct pk_finding){.rule = rule, .action = rule->action};
	state = state_of(engine, index);
	count_hit(engine, view, state, finding);
	engine->has_changed = true;
	if (!finding->tally.counted)
		return false;

	engine->has_counted = true;
	points = rule->score * finding->tally.firings;
	if (finding->tally.firings && state) {
		state->has_fired = true;
		state->points =
			pk_score_decayed(state->points, state->scored_at,
					 engine->policy->rules->score.half_life, engine->now) +
			(double)points;
		state->scored_at = engine->now;
	}
	if (points) {
		engine->score = pk_engine_score(engine, engine->now) + (double)points;
		engine->scored_at = engine->now;
		engine->last_scorer = rule->id;
	}
	item = pk_evidence_add(finding->tally.firings ? &engine->fired : &engine->counted,
			       &engine->processes, view);
	if (item) {
		pk_text_copy(item->rule, sizeof(item->rule), rule->id);
		item->order = engine->order;
		item->key = finding->key;
		item->step = (uint32_t)rule->step_count;
		item->points = points;
		item->score = pk_engine_score(engine, engine->now);
	}
	return finding->tally.firings;
}

static void decide_all(struct pk_engine *engine, struct pk_view *view, struct pk_finding *findings,
		       size_t count)
{
	for (enum pk_action action = PK_ACTION_KILL; action != PK_ACTION_NONE; action--) {
		for (size_t i = 0; i < count; i++) {
			const struct pk_rule *rule = findings[i].rule;
			struct pk_throttle *throttle = &engine->score_throttle;

			if (findings[i].action != action)
				continue;
			if (rule) {
				struct pk_rule_state *state =
					engine->states[rule - engine->policy->rules->items];

				throttle = state ? &state->throttle : throttle;
			}
			pk_engine_decide(engine, view, &findings[i], throttle);
		}
	}
}

static void judge(struct pk_engine *engine, struct pk_view *view)
{
	const struct pk_rules *rules = engine->policy->rules;
	struct pk_finding findings[PK_RULES_MAX + 1];
	struct pk_rule_set candidates;
	bool denied = view->event->flags & PK_F_DENIED;
	double before = 0;
	size_t count = 0;

	if (engine->killed)
		return;
	engine->order++;
	engine->last_scorer = NULL;
	pk_rules_candidates(rules, view, &candidates);
	for (size_t word = 0; word < ARRAY_SIZE(candidates.words); word++) {
		for (uint64_t bits = candidates.words[word]; bits; bits &= bits - 1) {
			size_t index = word * 64 + (size_t)__builtin_ctzll(bits);
			bool shared = false;

			if (!matches(engine, view, index, &shared))
				continue;
			if (rules->items[index].denies && !PK_TAKE(denied, true))
				note_refusal(engine, view, &rules->items[index]);
			if (!engine->last_scorer && rules->items[index].score)
				before = pk_engine_score(engine, engine->now);
			if (apply(engine, view, index, &findings[count]))
				findings[count++].tally.shared |= shared;
		}
	}
	if (engine->last_scorer)
		findings[count++] =
			(struct pk_finding){.action = crossed(rules, before, engine->score)};
	if (count)
		decide_all(engine, view, findings, count);
}

static void take_sample(struct pk_engine *engine, struct pk_view *view)
{
	struct pk_event passed[PK_RESOURCES];
	size_t count = pk_meter_sample(&engine->meter, engine->policy, view->event, passed);

	for (size_t i = 0; i < count; i++) {
		struct pk_view derived = *view;

		derived.event = &passed[i];
		pk_stream_offer(&engine->stream, &engine->policy->stream, &derived, engine->now);
		judge(engine, &derived);
	}
}

static void take_pipe(void *context, const struct pk_event *pipe)
{
	struct pk_engine *engine = context;
	char line[PK_LINE_MAX];
	struct pk_view view =
		pk_engine_view(engine, pipe, pk_processes_find(&engine->processes, pipe), line);

	pk_stream_offer(&engine->stream, &engine->policy->stream, &view, engine->now);
	judge(engine, &view);
}

void pk_engine_feed(struct pk_engine *engine, const struct pk_event *event)
{
	char line[PK_LINE_MAX];
	struct pk_mistake_text mistake;
	struct pk_unrecorded unrecorded;
	struct pk_novelty novelty;
	struct pk_event filled;
	struct pk_view view;

	event = pk_recorded_hide(event, &unrecorded);
	if (!event || !pk_event_is_known(event))
		return;
	if (event->kind == PK_EVENT_FILE && event->flags & PK_F_DENIED) {
		filled = *event;
		pk_mistakes_place(&engine->mistakes, &engine->policy->files, &filled, &mistake);
		event = &filled;
	}
	if (event->call && !pk_engine_call_of(engine, event))
		pk_engine_add_call(engine, pk_tool_call_number(event), event->call, NULL);
	engine->now = MAX(engine->now, event->time);
	view = pk_engine_view(engine, event, pk_processes_note(&engine->processes, event), line);
	event = pk_novelty_mark(engine->policy->baseline, &view, &novelty);
	/* A process that is moved in comes twice: at once, and when its arguments have been read.
	 */
	if (event->kind != PK_EVENT_EXEC || !(event->flags & PK_F_ADOPTED) || event->exec.argv_len)
		pk_stream_offer(&engine->stream, &engine->policy->stream, &view, engine->now);
	if (event->flags & pk_kinds[event->kind].ignored)
		return;

	switch (event->kind) {
	case PK_EVENT_CONNECT:
	case PK_EVENT_LOOKUP:
	case PK_EVENT_FILE:
	case PK_EVENT_EXEC:
	case PK_EVENT_SOCKET:
		if (event->flags & PK_F_DENIED)
			note_denial(engine, &view);
		break;
	case PK_EVENT_FORK:
		follow_process(engine, event);
		break;
	case PK_EVENT_ANSWER:
		if (event->net.name)
			engine->has_changed |= pk_names_note(&engine->names, &event->net.dest.addr,
							     event->net.name);
		break;
	case PK_EVENT_SAMPLE:
		filled = *event;
		pk_meter_growth(&engine->meter, &filled);
		view.event = &filled;
		take_sample(engine, &view);
		break;
	case PK_EVENT_LIMIT:
		if (!pk_meter_limit(&engine->meter, event))
			return;
		break;
	default:
		break;
	}

	if (engine->policy->kinds & PK_KIND(event->kind))
		judge(engine, &view);
	if (engine->policy->signals.wanted & PK_SIGNAL_PIPES &&
	    (event->kind == PK_EVENT_EXEC || event->kind == PK_EVENT_EXIT))
		pk_pipes_note(&engine->pipes, event, take_pipe, engine);
	if (event->kind == PK_EVENT_EXIT) {
		follow_process(engine, event);
		pk_processes_forget(&engine->processes, event->pid);
	}
	if (engine->retired)
		free_one_retired(engine);
}
