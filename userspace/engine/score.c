#include "engine/score.h"

#include <math.h>

#include "base/text.h"

#define RULES_NAMED 4

double pk_score_decayed(double points, uint64_t given_at, uint64_t half_life, uint64_t now)
{
	if (points == 0 || now <= given_at || half_life == PK_FOREVER)
		return points;
	return points * exp2(-(double)(now - given_at) / (double)half_life);
}

static void name_rules(const struct pk_engine *engine, struct pk_buf *out)
{
	const struct pk_rules *rules = engine->policy->rules;
	double points[PK_RULES_MAX] = {};

	for (size_t i = 0; i < rules->count; i++)
		if (engine->states[i])
			points[i] = round(pk_score_decayed(engine->states[i]->points,
							   engine->states[i]->scored_at,
							   rules->score.half_life, engine->now));
	for (size_t named = 0; named < RULES_NAMED; named++) {
		size_t most = 0;

		for (size_t i = 1; i < rules->count; i++)
			most = points[i] > points[most] ? i : most;
		if (points[most] < 1)
			return;
		pk_buf_printf(out, "%s%.0f from %s", named ? ", " : "; ", PK_TAKE(points[most], 0),
			      rules->items[most].id);
	}
}

/* What the policy would give for an event that scored here, with a kill as infinity. */
static double points_under(const struct pk_policy *policy, const struct pk_engine *engine,
			   const struct pk_evidence_item *item)
{
	char line[PK_LINE_MAX];
	struct pk_view view = {
		engine->policy->tool_names, &item->event, item->image, item->name, line, NULL};
	double points = 0;

	for (const struct pk_rule *rule = policy->rules->items;
	     rule < policy->rules->items + policy->rules->count; rule++) {
		if (((rule->count > 1 || rule->step_count) && !pk_streq(rule->id, item->rule)) ||
		    !pk_condition_matches(rule, &view))
			continue;
		points += rule->action == PK_ACTION_KILL ? INFINITY : (double)rule->score;
	}
	return points;
}

/* A rule of the user's own is no reason to change to a policy that merely lacks it. */
static bool would_fit(const struct pk_policy *policy, const struct pk_engine *engine)
{
	const struct pk_evidence_item *item;
	double ours = 0, theirs = 0;

	for (size_t i = 0; (item = pk_evidence_at(&engine->fired, i)); i++) {
		const char *id = NULL;

		for (size_t j = 0;
		     (id = pk_policy_rule_id(policy, j)) && !pk_streq(id, item->rule);)
			j++;
		ours += (double)item->points;
		if (item->points)
			theirs += id ? points_under(policy, engine, item) : (double)item->points;
	}
	return theirs * 2 < ours;
}

static void suggest_policy(const struct pk_engine *engine, struct pk_buf *out)
{
	static const char *const narrowest_first[] = {"default", "build", "agent", "eval"};

	for (size_t i = 0; i < ARRAY_SIZE(narrowest_first); i++) {
		__cleanup(pk_policy_unrefp) struct pk_policy *policy = NULL;
		struct pk_error error;

		if (pk_streq(narrowest_first[i], engine->policy->name) ||
		    pk_policy_load(narrowest_first[i], NULL, &policy, &error) < 0 ||
		    !would_fit(policy, engine))
			continue;
		pk_buf_printf(out, "; the shipped policy \"%s\" would fit", policy->name);
		return;
	}
	pk_buf_puts(out, "; no shipped policy lets this go on");
}

void pk_score_explain(const struct pk_engine *engine, struct pk_buf *out)
{
	name_rules(engine, out);
	suggest_policy(engine, out);
}
