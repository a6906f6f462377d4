#include "tools/scenario/scenario.h"

#include "base/text.h"
#include "engine/engine.h"
#include "policy/rules.h"
#include "policy/shipped.h"
#include "tools/scenario/simulator.h"

#define VERDICTS_SHOWN 12

/* By the rule's text, so that a rule which is inherited unchanged needs no second coverage. */
struct pk_rule_coverage {
	UT_hash_handle hh;
	bool wanted;
	bool fires;
	bool misses;
	char id[PK_RULE_ID_MAX];
	char file[256];
	uint32_t line;
	char json[];
};

enum scope {
	SCOPE_ANY,
	SCOPE_SANDBOX,
	SCOPE_CALL,
};

struct expectation {
	const char *rule;
	enum pk_action action;
	const char *reason; /* a glob */
	const char *call;
	enum scope scope;
};

struct scenario {
	const char *name;
	const char *rule;
	struct expectation *expected;
	size_t expected_count;

	size_t given;
	bool mismatch;
	struct pk_buf verdicts;
	struct pk_buf trials; /* a struct trial for each stay in a phase that has `rule` */
};

struct trial {
	struct pk_rule_coverage *coverage;
	bool fired;
};

void pk_suite_release(struct pk_suite *suite)
{
	PK_HASH_DESTROY(hh, suite->coverage, free);
}

/* NULL if memory ran out. */
static struct pk_rule_coverage *coverage_of(struct pk_suite *suite, const struct pk_rule *rule)
{
	size_t len = strlen(rule->json);
	struct pk_rule_coverage *coverage;

	HASH_FIND(hh, suite->coverage, rule->json, len, coverage);
	if (coverage)
		return coverage;
	coverage = calloc(1, sizeof(*coverage) + len);
	if (!coverage)
		return NULL;
	pk_text_copy(coverage->id, sizeof(coverage->id), rule->id);
	pk_text_copy(coverage->file, sizeof(coverage->file), rule->node->place.file);
	coverage->line = rule->node->place.line;
	memcpy(coverage->json, rule->json, len);
	HASH_ADD(hh, suite->coverage, json, len, coverage);
	if (!PK_HASH_ADDED(coverage->hh))
		free(TAKE_PTR(coverage));
	return coverage;
}

size_t pk_suite_list_uncovered(const struct pk_suite *suite)
{
	size_t count = 0;

	for (const struct pk_rule_coverage *coverage = suite->coverage; coverage;
	     coverage = coverage->hh.next) {
		if (!coverage->wanted || (coverage->fires && coverage->misses))
			continue;
		pk_buf_printf(suite->out, "rule %s (", coverage->id);
		pk_text_display(suite->out, coverage->file);
		pk_buf_printf(suite->out, ":%u) has no %s\n", coverage->line,
			      coverage->fires ? "near miss" : "scenario in which it fires");
		count++;
	}
	return count;
}

static int read_scope(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	static const char *const names[] = {[SCOPE_SANDBOX] = "sandbox", [SCOPE_CALL] = "call"};
	int r = pk_read_choice(reader, node, "scope", names, ARRAY_SIZE(names));

	if (r < 0)
		return r;
	*(enum scope *)target = (enum scope)r;
	return 0;
}

static int read_expectation(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	static const struct pk_key keys[] = {
		{"rule", pk_read_string, offsetof(struct expectation, rule)},
		{"action", pk_read_action, offsetof(struct expectation, action)},
		{"reason", pk_read_string, offsetof(struct expectation, reason)},
		{"call", pk_read_string, offsetof(struct expectation, call)},
		{"scope", read_scope, offsetof(struct expectation, scope)},
		{},
	};
	const struct expectation *expected = target;
	int r = pk_read_object(reader, node, keys, target);

	if (!r && (!expected->rule || !expected->action))
		return pk_read_fail(reader, node,
				    "a verdict needs its \"rule\" and its \"action\"");
	return r;
}

static int read_expect(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct scenario *scenario = target;

	return pk_read_list(reader, node, read_expectation, sizeof(*scenario->expected),
			    &scenario->expected, &scenario->expected_count);
}

static void list_verdict(struct pk_buf *out, const char *label, const struct expectation *verdict)
{
	pk_buf_printf(out, "      %-8s  %s ", label, pk_action_names[verdict->action]);
	pk_text_display(out, verdict->rule);
	pk_buf_puts(out, verdict->call ? " in call " : "");
	pk_text_display(out, verdict->call ?: "");
	if (verdict->scope)
		pk_buf_printf(out, " (scope: %s)",
			      verdict->scope == SCOPE_CALL ? "call" : "sandbox");
	pk_buf_puts(out, verdict->reason ? ": " : "");
	pk_text_display(out, verdict->reason ?: "");
	pk_buf_putc(out, '\n');
}

static bool is_met(const struct expectation *expected, const struct expectation *got)
{
	return pk_streq(expected->rule, got->rule) && expected->action == got->action &&
	       pk_glob_matches(expected->reason ?: "*", got->reason) &&
	       (!expected->call || (got->call && pk_streq(expected->call, got->call))) &&
	       (!expected->scope || expected->scope == (got->scope ?: SCOPE_SANDBOX));
}

static void on_verdict(void *context, const struct pk_verdict *verdict)
{
	struct scenario *scenario = context;
	struct expectation got = {verdict->rule, verdict->would, verdict->reason,
				  verdict->event->call,
				  verdict->call_only ? SCOPE_CALL : SCOPE_ANY};

	if (verdict->repeat)
		return;
	if (scenario->given < VERDICTS_SHOWN)
		list_verdict(&scenario->verdicts, "got", &got);
	scenario->mismatch |= scenario->given >= scenario->expected_count ||
			      !is_met(&scenario->expected[scenario->given], &got);
	scenario->given++;
}

/* A call that was killed does nothing more, but that its processes exit. */
static void feed(void *engine, const struct pk_event *event)
{
	const struct pk_tool_call *call =
		event->call
			? pk_tool_calls_find(pk_engine_calls(engine), pk_tool_call_number(event))
			: NULL;

	if (!call || !call->killed || event->kind == PK_EVENT_EXIT)
		pk_engine_feed(engine, event);
}

/* Before a phase ends, as the engine forgets a rule that changes. */
static int note_trial(struct pk_suite *suite, struct scenario *scenario,
		      const struct pk_policy *policy, const struct pk_engine *engine,
		      struct pk_error *error)
{
	for (size_t i = 0; scenario->rule && i < policy->rules->count; i++) {
		struct trial trial;

		if (!pk_streq(policy->rules->items[i].id, scenario->rule))
			continue;
		trial.coverage = coverage_of(suite, &policy->rules->items[i]);
		/* A rule that only scores gives no verdict, so the engine is asked. */
		trial.fired = pk_engine_has_fired(engine, scenario->rule);
		pk_buf_append(&scenario->trials, &trial, sizeof(trial));
		if (!trial.coverage || scenario->trials.failed)
			return pk_fail(error, -ENOMEM, "out of memory");
	}
	return 0;
}

static int play(struct pk_suite *suite, struct pk_policy *policy, const struct pk_node *events,
		struct scenario *scenario, struct pk_error *error)
{
	__cleanup(pk_engine_freep) struct pk_engine *engine = NULL;
	__cleanup(pk_simulator_freep) struct pk_simulator *simulator = pk_simulator_new(policy);
	int r = 0;

	if (!simulator || pk_engine_new(policy, on_verdict, scenario, &engine) < 0)
		return pk_fail(error, -ENOMEM, "out of memory");
	pk_node_for_each(node, events) {
		bool changes = pk_simulator_is_phase(node);

		if (changes)
			r = note_trial(suite, scenario, policy, engine, error);
		r = r ?: pk_simulator_play(simulator, node, feed, engine, error);
		if (r < 0)
			return r;
		policy = pk_simulator_policy(simulator);
		if (changes && pk_engine_set_policy(engine, policy) < 0)
			return pk_fail(error, -ENOMEM, "out of memory");
	}
	return note_trial(suite, scenario, policy, engine, error);
}

/* A name or a file stands for a policy that extends it and changes nothing. */
static int load_policy(struct pk_doc_reader *reader, const struct pk_node *node,
		       struct pk_policy **policy)
{
	struct pk_node version = {
		.type = PK_NODE_NUMBER, .number = 1, .text = "1", .key = "version"};
	struct pk_node document = {.type = PK_NODE_OBJECT, .place = node->place};
	struct pk_node extends = *node;

	if (node->type == PK_NODE_OBJECT)
		return pk_policy_from_node(node, policy, reader->error);
	if (node->type != PK_NODE_STRING)
		return pk_read_mismatch(reader, node, "a policy's name, a file or a policy");
	extends.key = "extends";
	pk_node_append(&document, &version);
	pk_node_append(&document, &extends);
	return pk_policy_from_node(&document, policy, reader->error);
}

static void report(struct pk_suite *suite, const struct pk_node *node,
		   const struct scenario *scenario, bool passed)
{
	struct pk_buf *out = suite->out;

	*(passed ? &suite->passed : &suite->failed) += 1;
	if (passed && !suite->verbose)
		return;
	pk_buf_puts(out, passed ? "ok    " : "FAIL  ");
	pk_text_display(out, node->place.file);
	pk_buf_printf(out, ":%u: ", node->place.line);
	pk_text_display(out, scenario->name);
	pk_buf_putc(out, '\n');
	if (passed)
		return;
	for (size_t i = 0; i < scenario->expected_count; i++)
		list_verdict(out, "expected", &scenario->expected[i]);
	pk_buf_puts(out, scenario->expected_count ? "" : "      expected  no verdict\n");
	pk_buf_puts(out, scenario->given ? pk_buf_str(&scenario->verdicts)
					 : "      got       no verdict\n");
}

/* Fails unless the scenario's rule is one of the policy's, or the score. */
static int check_rule(struct pk_doc_reader *reader, const struct pk_node *node)
{
	const struct pk_rules *rules = reader->policy->rules;
	const char *ids[PK_RULES_MAX + 1];
	int r;

	for (size_t i = 0; i < rules->count; i++)
		ids[i] = rules->items[i].id;
	ids[rules->count] = PK_SCORE_RULE;
	r = pk_read_choice(reader, pk_node_get(node, "rule"), "rule", ids, rules->count + 1);
	return MIN(r, 0);
}

/* A scenario in which the rule fires is no near miss, in any phase. */
static void note_coverage(const struct scenario *scenario)
{
	const struct trial *trials = (const struct trial *)scenario->trials.data;
	size_t count = scenario->trials.len / sizeof(*trials);
	bool fired = false;

	for (size_t i = 0; i < count; i++) {
		trials[i].coverage->fires |= trials[i].fired;
		fired |= trials[i].fired;
	}
	for (size_t i = 0; i < count; i++)
		trials[i].coverage->misses |= !fired;
}

static int run_scenario(struct pk_suite *suite, struct pk_doc_reader reader,
			const struct pk_node *node)
{
	static const struct pk_key keys[] = {
		{"name", pk_read_string, offsetof(struct scenario, name)},
		{"rule", pk_read_string, offsetof(struct scenario, rule)},
		{"policy", NULL, 0},
		{"phase", NULL, 0},
		{"events", NULL, 0},
		{"expect", read_expect, 0},
		{},
	};
	const struct pk_node *policy_node = pk_node_get(node, "policy");
	const struct pk_node *events = pk_node_get(node, "events");
	const struct pk_node *phase = pk_node_get(node, "phase");
	__cleanup(pk_policy_unrefp) struct pk_policy *own = NULL;
	__cleanup(pk_policy_unrefp) struct pk_policy *phased = NULL;
	struct scenario scenario = {};
	bool passed;
	int r = pk_read_object(&reader, node, keys, &scenario);

	if (r < 0)
		return r;
	if (!scenario.name || !events || !scenario.expected || events->type != PK_NODE_LIST ||
	    !events->count)
		return pk_read_fail(&reader, node,
				    "a scenario needs a \"name\", a list of \"events\", and "
				    "\"expect\", which is [] for no verdict");
	r = policy_node ? load_policy(&reader, policy_node, &own) : 0;
	reader.policy = own ?: reader.policy;
	if (!r && phase)
		r = pk_simulator_read_phase(reader.policy, phase, &phased, reader.error);
	reader.policy = phased ?: reader.policy;
	r = r ?: play(suite, reader.policy, events, &scenario, reader.error);
	passed = !scenario.mismatch && scenario.given == scenario.expected_count;
	if (!r && scenario.rule && !scenario.trials.len)
		r = check_rule(&reader, node);
	if (!r && passed)
		note_coverage(&scenario);
	if (!r)
		report(suite, node, &scenario, passed);
	pk_buf_release(&scenario.verdicts);
	pk_buf_release(&scenario.trials);
	return r;
}

static int want_coverage(struct pk_suite *suite, struct pk_doc_reader *reader, const char *phase)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *policy = NULL;
	int r = pk_policy_in_phase(reader->policy, phase, &policy, reader->error);

	for (size_t i = 0; !r && i < policy->rules->count; i++) {
		struct pk_rule_coverage *coverage = coverage_of(suite, &policy->rules->items[i]);

		if (!coverage)
			return pk_read_no_memory(reader);
		coverage->wanted = true;
	}
	return r;
}

int pk_suite_run(struct pk_suite *suite, const struct pk_node *document, struct pk_error *error)
{
	static const struct pk_key keys[] = {
		{"version", NULL, 0},
		{"description", pk_read_note, 0},
		{"policy", NULL, 0},
		{"scenarios", NULL, 0},
		{},
	};
	const struct pk_node *scenarios = pk_node_get(document, "scenarios");
	const struct pk_node *version = pk_node_get(document, "version");
	const struct pk_node *policy_node = pk_node_get(document, "policy");
	__cleanup(pk_policy_unrefp) struct pk_policy *own = NULL;
	__autoarena struct pk_arena arena = {};
	struct pk_doc_reader reader = {.arena = &arena, .error = error, .policy = suite->policy};
	int r = pk_read_object(&reader, document, keys, NULL);

	if (r < 0)
		return r;
	if (!version || version->number != 1 || !scenarios || scenarios->type != PK_NODE_LIST ||
	    !scenarios->count)
		return pk_read_fail(
			&reader, document,
			"a file of tests needs \"version\": 1 and a list of \"scenarios\"");
	if (!reader.policy) {
		r = policy_node ? load_policy(&reader, policy_node, &own)
				: pk_policy_load("default", NULL, &own, error);
		if (r < 0 || !own)
			return r;
		reader.policy = own;
	}

	r = want_coverage(suite, &reader, reader.policy->phase);
	for (size_t i = 0; i < reader.policy->phases.count; i++)
		r = r ?: want_coverage(suite, &reader, reader.policy->phases.items[i]);
	pk_node_for_each(node, scenarios)
		r = r ?: run_scenario(suite, reader, node);
	return r;
}

static int run_each(struct pk_suite *suite, const struct pk_shipped *shipped,
		    struct pk_error *error)
{
	int r = 0;

	for (; !r && shipped->name; shipped++) {
		__autoarena struct pk_arena arena = {};
		__autobuf struct pk_buf file = {};
		struct pk_node *document;

		pk_buf_printf(&file, "rules/scenarios/%s.json", shipped->name);
		r = pk_doc_parse(&arena, pk_buf_str(&file), shipped->scenarios,
				 strlen(shipped->scenarios), &document, error);
		r = r ?: pk_suite_run(suite, document, error);
	}
	return r;
}

int pk_suite_run_shipped(struct pk_suite *suite, struct pk_error *error)
{
	return run_each(suite, pk_shipped, error) ?: run_each(suite, pk_shipped_packs, error);
}
