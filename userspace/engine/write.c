/* Verdicts as the members of journal records. */
#include <math.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "engine/engine.h"
#include "engine/remedy.h"
#include "engine/state.h"
#include "model/describe.h"
#include "model/members.h"

static void write_score(double score, struct pk_buf *out)
{
	pk_json_double(out, "score", round(score * 10) / 10);
}

/* Leaves the object open. */
static void open_item(struct pk_view *view, uint64_t clock_offset, struct pk_buf *out)
{
	__autobuf struct pk_buf summary = {};
	char time[PK_TIME_TEXT];

	pk_describe("{summary}", view, 0, &summary);
	pk_json_object(out, NULL);
	pk_json_string(out, "time", pk_clock_format(view->event->time + clock_offset, time));
	pk_json_string(out, "summary", pk_buf_str(&summary));
	pk_event_write(view, PK_ARGV_BRIEF, out);
}

static void write_item(const struct pk_engine *engine, const struct pk_evidence_item *item,
		       uint64_t clock_offset, struct pk_buf *out)
{
	char line[PK_LINE_MAX];
	struct pk_view view = {
		engine->policy->tool_names, &item->event, item->image, item->name, line, NULL};

	open_item(&view, clock_offset, out);
	pk_json_string(out, "rule", item->rule);
	if (item->step)
		pk_json_uint(out, "step", item->step);
	if (item->points)
		pk_json_uint(out, "points", item->points);
	write_score(item->score, out);
	pk_json_object_end(out);
}

/* Keeps the order. A step that led to several verdicts is in the ring once for each. */
static size_t insert(const struct pk_evidence_item **items, size_t count,
		     const struct pk_evidence_item *item)
{
	size_t at = count;

	for (size_t i = 0; item->step && i < count; i++)
		if (items[i]->order == item->order && pk_streq(items[i]->rule, item->rule))
			return count;
	for (; at && items[at - 1]->order > item->order; at--)
		items[at] = items[at - 1];
	items[at] = item;
	return count + 1;
}

/* All that fired of late, and what was counted for this rule and key, oldest first. */
static void write_evidence(const struct pk_engine *engine, const char *rule, uint64_t key,
			   uint64_t clock_offset, struct pk_buf *out)
{
	const struct pk_evidence_item *items[2 * PK_EVIDENCE_MAX], *item;
	size_t count = 0;

	for (size_t i = 0; rule && (item = pk_evidence_at(&engine->counted, i)); i++)
		if (item->key == key && pk_streq(item->rule, rule))
			count = insert(items, count, item);
	for (size_t i = 0; (item = pk_evidence_at(&engine->fired, i)); i++)
		count = insert(items, count, item);
	for (size_t i = 0; i < count; i++)
		write_item(engine, items[i], clock_offset, out);
}

static void write_attack(const struct pk_rule *rule, struct pk_buf *out)
{
	if (!rule->attack.count)
		return;
	pk_json_array(out, "attack");
	for (size_t i = 0; i < rule->attack.count; i++)
		pk_json_string(out, NULL, rule->attack.items[i]);
	pk_json_array_end(out);
}

static void write_threshold(const struct pk_engine *engine, const struct pk_finding *finding,
			    const struct pk_event *event, struct pk_buf *out)
{
	const struct pk_rules *rules = engine->policy->rules;
	const struct pk_rule *rule = finding->rule;

	pk_json_object(out, "limit");
	if (!rule) {
		pk_json_uint(out, "score", pk_score_threshold(rules, finding->action));
		if (rules->score.half_life != PK_FOREVER)
			pk_number_write("half_life_seconds", PK_TYPE_DURATION,
					rules->score.half_life, out);
	} else if (rule->count == 1 && event->kind == PK_EVENT_LIMIT) {
		const struct pk_resource_info *resource = &pk_resources[event->limit.resource];

		pk_number_write(resource->usage_key ?: resource->name, resource->type,
				event->limit.limit, out);
	} else {
		pk_json_uint(out, "count", rule->count);
		if (rule->within != PK_FOREVER)
			pk_number_write("within_seconds", PK_TYPE_DURATION, rule->within, out);
	}
	pk_json_object_end(out);
}

void pk_engine_write_grounds(const struct pk_engine *engine, const struct pk_verdict *verdict,
			     struct pk_buf *out)
{
	const struct pk_finding *finding = verdict->finding;
	const struct pk_event *event = verdict->event;
	__autobuf struct pk_buf remedy = {};
	struct pk_view view = {};
	char line[PK_LINE_MAX];

	pk_json_string(out, "rule", verdict->rule);
	pk_json_string(out, "reason", verdict->reason);
	if (verdict->would != verdict->action)
		pk_json_string(out, "would", pk_action_names[verdict->would]);
	write_score(pk_engine_score(engine, engine->now), out);

	if (event)
		view = pk_engine_view(engine, event, pk_processes_find(&engine->processes, event),
				      line);
	if (verdict->call_only)
		pk_json_string(out, "scope", "call");
	if (event)
		pk_call_write(event->call, view.call_members, out);
	if (event && finding) {
		if (finding->held)
			pk_json_uint(out, "held_back", finding->held);
		write_threshold(engine, finding, event, out);
		pk_describe_verdict_remedy(engine->policy, finding->rule, finding->action, &view,
					   &remedy);
		pk_json_string(out, "remedy", pk_buf_str(&remedy));
	}
	if (event && finding && finding->rule) {
		pk_json_raw(out, "definition", finding->rule->json);
		write_attack(finding->rule, out);
		if (finding->rule->denies)
			pk_json_bool(out, "prevented", !engine->policy->observe);
	}
	if (event && event->pid)
		pk_process_write(&view, out);
	if (engine->processes.forgotten)
		pk_json_uint(out, "processes_forgotten", engine->processes.forgotten);
}

void pk_engine_write_kill_evidence(const struct pk_engine *engine, uint64_t clock_offset,
				   struct pk_buf *out)
{
	pk_json_array(out, "evidence");
	write_evidence(engine, engine->kill_rule, engine->kill_key, clock_offset, out);
	pk_json_array_end(out);
}

void pk_engine_write_verdict(const struct pk_engine *engine, const struct pk_verdict *verdict,
			     uint64_t clock_offset, struct pk_buf *out)
{
	const struct pk_finding *finding = verdict->finding;
	const struct pk_event *event = verdict->event;

	pk_engine_write_grounds(engine, verdict, out);
	pk_json_array(out, "evidence");
	write_evidence(engine, finding ? verdict->rule : NULL, finding ? finding->key : 0,
		       clock_offset, out);
	if (event && !finding) {
		char line[PK_LINE_MAX];
		struct pk_view view = pk_engine_view(
			engine, event, pk_processes_find(&engine->processes, event), line);

		open_item(&view, clock_offset, out);
		pk_json_object_end(out);
	}
	pk_json_array_end(out);
}

void pk_engine_write_report(const struct pk_engine *engine, size_t budget, struct pk_buf *out)
{
	pk_report_write(&engine->report, budget, out);
}
