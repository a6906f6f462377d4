/* From a finding to a verdict: whether it is worth giving, and its reason. */
#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "engine/engine.h"
#include "engine/remedy.h"
#include "engine/score.h"
#include "model/describe.h"

#define ALERT_PERIOD (60 * PK_SEC)
#define FREEZE_PERIOD PK_SEC

/* What tells one alert of a rule from another: who did what, whatever the amounts. */
static uint32_t fingerprint(struct pk_view *view, const struct pk_finding *finding)
{
	enum pk_event_kind kind = view->event->kind;
	uint64_t hash;

	if (!finding->rule)
		return finding->action;
	if (pk_rule_counts(finding->rule))
		return (uint32_t)finding->key;
	hash = pk_field_hash(pk_field_find("tool"), view, 0);
	for (const struct pk_field *field = pk_fields; field->name; field++)
		if (field->storage > PK_STORED_FLAG && field->storage != PK_STORED_ARGV &&
		    !pk_type_is_ordered(field->type) && pk_field_is_stored(field, kind))
			hash = pk_field_hash(field, view, hash);
	return (uint32_t)hash;
}

static bool admits_alert(struct pk_throttle *throttle, uint64_t now, struct pk_view *view,
			 const struct pk_finding *finding)
{
	uint32_t print;

	if (!throttle->count || now - throttle->start >= ALERT_PERIOD) {
		throttle->start = now;
		throttle->count = 0;
	}
	if (throttle->count == ARRAY_SIZE(throttle->given))
		return false;
	print = fingerprint(view, finding);
	for (uint32_t i = 0; i < throttle->count; i++)
		if (throttle->given[i] == print)
			return false;
	throttle->given[throttle->count++] = print;
	return true;
}

static bool repeats_freeze(struct pk_throttle *throttle, uint64_t now)
{
	if (throttle->has_frozen && now - throttle->last_freeze < FREEZE_PERIOD)
		return true;
	throttle->has_frozen = true;
	throttle->last_freeze = now;
	return false;
}

static void describe_window(const struct pk_finding *finding, struct pk_buf *out)
{
	const struct pk_rule *rule = finding->rule;

	pk_buf_puts(out, " in ");
	pk_describe_number(PK_TYPE_DURATION, finding->tally.span, out);
	pk_buf_printf(out, " (limit: %" PRIu64, rule->count);
	if (rule->within != PK_FOREVER) {
		pk_buf_puts(out, " in ");
		pk_describe_number(PK_TYPE_DURATION, rule->within, out);
	}
	if (rule->spacing) {
		pk_buf_puts(out, ", counting at most one every ");
		pk_describe_number(PK_TYPE_DURATION, rule->spacing, out);
	}
	if (finding->tally.shared)
		pk_buf_puts(out,
			    "; counted together with others, as there were too many to tell apart");
	pk_buf_putc(out, ')');
}

/* The steps have just been put among what has fired, with the event after them. */
static void describe_steps(const struct pk_engine *engine, const struct pk_finding *finding,
			   struct pk_view *view, struct pk_buf *out)
{
	const struct pk_evidence_item *steps[PK_STEPS_MAX] = {}, *item;
	const char *separator = ", after ";

	for (size_t i = 0; (item = pk_evidence_at(&engine->fired, i)); i++)
		if (item->step && item->step < finding->rule->step_count &&
		    pk_streq(item->rule, finding->rule->id))
			steps[item->step] = item;
	for (size_t i = 0; i < PK_STEPS_MAX; i++) {
		if (!steps[i])
			continue;
		pk_buf_puts(out, PK_TAKE(separator, ", and "));
		pk_describe("{summary}",
			    &(struct pk_view){view->tool_names, &steps[i]->event, steps[i]->image,
					      steps[i]->name, view->line, NULL},
			    0, out);
	}
	if (finding->tally.shared)
		pk_buf_puts(
			out,
			" (perhaps by another process or call, as there were too many to tell apart)");
}

static void describe_finding(const struct pk_engine *engine, struct pk_view *view,
			     const struct pk_finding *finding, struct pk_buf *out)
{
	const struct pk_rule *rule = finding->rule;

	if (!rule) {
		pk_buf_printf(out,
			      "the score reached %.0f (limit: %" PRIu64 "), last raised by %s: ",
			      round(engine->score),
			      pk_score_threshold(engine->policy->rules, finding->action),
			      engine->last_scorer);
		pk_describe("{summary}", view, 0, out);
		if (finding->action != PK_ACTION_ALERT)
			pk_score_explain(engine, out);
		return;
	}

	pk_describe(rule->reason ?: "{summary}", view, finding->tally.total, out);
	if (rule->step_count)
		describe_steps(engine, finding, view, out);
	if (rule->count == 1)
		return;
	if (!rule->reason && rule->distinct)
		pk_buf_printf(out, ", making %" PRIu64 " different values of %s",
			      finding->tally.total, rule->distinct->name);
	else if (!rule->reason)
		pk_buf_printf(out, ", making %" PRIu64 " such events", finding->tally.total);
	describe_window(finding, out);
}

static void note_kill(struct pk_engine *engine, const struct pk_verdict *verdict,
		      const char *remedy)
{
	struct pk_tool_call *own = pk_engine_call_of(engine, verdict->event);

	if (verdict->call_only) {
		pk_report_note_kill(&own->report, verdict, remedy);
		pk_report_note_alert(&engine->report, verdict);
		return;
	}
	pk_report_note_kill(&engine->report, verdict, remedy);
	pk_tool_calls_for_each(call, &engine->calls) {
		if (call->returned && call != own)
			continue;
		pk_report_note_kill(&call->report, verdict, remedy);
		call->killed = false;
	}
}

/* Whether a kill would be news. */
static bool is_alive(const struct pk_engine *engine, const struct pk_verdict *verdict)
{
	return !engine->killed &&
	       !(verdict->call_only && pk_engine_call_of(engine, verdict->event)->killed);
}

static void give(struct pk_engine *engine, const struct pk_verdict *verdict, const char *remedy)
{
	struct pk_tool_call *call = pk_engine_call_of(engine, verdict->event);

	if (verdict->action == PK_ACTION_KILL) {
		if (!is_alive(engine, verdict))
			return;
		*(verdict->call_only ? &call->killed : &engine->killed) = true;
		note_kill(engine, verdict, remedy);
	} else if (!verdict->repeat) {
		pk_report_note_alert(&engine->report, verdict);
		if (call)
			pk_report_note_alert(&call->report, verdict);
	}
	engine->has_counted = true;
	engine->on_verdict(engine->context, verdict);
}

/* What other calls have done must not keep the first alert of a rule out of this one's report. */
static void hold_back(struct pk_engine *engine, struct pk_view *view,
		      const struct pk_finding *finding, struct pk_verdict verdict)
{
	struct pk_tool_call *call = pk_engine_call_of(engine, view->event);
	__autobuf struct pk_buf reason = {};

	engine->report.alerts_omitted++;
	if (!call)
		return;
	if (pk_report_has_alert(&call->report, verdict.rule)) {
		call->report.alerts_omitted++;
		return;
	}
	describe_finding(engine, view, finding, &reason);
	verdict.reason = pk_buf_str(&reason);
	pk_report_note_alert(&call->report, &verdict);
}

void pk_engine_decide(struct pk_engine *engine, struct pk_view *view, struct pk_finding *finding,
		      struct pk_throttle *throttle)
{
	__autobuf struct pk_buf reason = {};
	__autobuf struct pk_buf remedy = {};
	struct pk_verdict verdict = {
		.action = engine->policy->observe ? PK_ACTION_ALERT : finding->action,
		.would = finding->action,
		.rule = finding->rule ? finding->rule->id : PK_SCORE_RULE,
		.event = view->event,
		.finding = finding,
		/* With no call to kill, it is the sandbox. */
		.call_only = finding->rule && finding->rule->call_only &&
			     pk_engine_call_of(engine, view->event),
	};

	if (verdict.action == PK_ACTION_KILL && engine->freeze_instead && !verdict.call_only)
		verdict.action = PK_ACTION_FREEZE;
	if (verdict.action != PK_ACTION_ALERT && !is_alive(engine, &verdict))
		return;
	verdict.repeat =
		verdict.action == PK_ACTION_FREEZE && repeats_freeze(throttle, engine->now);
	if (verdict.action == PK_ACTION_ALERT &&
	    !admits_alert(throttle, engine->now, view, finding)) {
		throttle->held++;
		hold_back(engine, view, finding, verdict);
		return;
	}
	finding->held = PK_TAKE(throttle->held, 0);
	describe_finding(engine, view, finding, &reason);
	if (verdict.action == PK_ACTION_FREEZE && verdict.would == PK_ACTION_KILL)
		pk_buf_puts(&reason, "; frozen and not killed, as the cap on kills was reached");
	verdict.reason = pk_buf_str(&reason);
	if (verdict.action == PK_ACTION_KILL) {
		pk_text_copy(engine->kill_rule, sizeof(engine->kill_rule), verdict.rule);
		engine->kill_key = finding->key;
		pk_describe_verdict_remedy(engine->policy, finding->rule, finding->action, view,
					   &remedy);
	}
	give(engine, &verdict, pk_buf_str(&remedy));
}

void pk_engine_freeze_instead(struct pk_engine *engine, bool freeze_instead)
{
	engine->freeze_instead = freeze_instead;
}

void pk_engine_add_verdict(struct pk_engine *engine, enum pk_action action, const char *rule,
			   const char *reason, const struct pk_event *event)
{
	give(engine, &(struct pk_verdict){action, action, rule, reason, event, NULL, false, false},
	     NULL);
}

void pk_engine_add_call_kill(struct pk_engine *engine, const char *rule, const char *reason,
			     const struct pk_event *event)
{
	if (pk_engine_call_of(engine, event))
		give(engine,
		     &(struct pk_verdict){PK_ACTION_KILL, PK_ACTION_KILL, rule, reason, event, NULL,
					  false, true},
		     NULL);
}
