#include "tools/scenario/scenario.h"

#include "base/text.h"
#include "engine/engine.h"
#include "policy/rules.h"
#include "policy/shipped.h"
#include "tools/scenario/stage.h"

#define VERDICTS_SHOWN 12

/* By the rule's text, so that a rule which is inherited unchanged needs no second proof. */
struct pk_rule_proof {
	UT_hash_handle hh;
	bool wanted;
	bool fires;
	bool misses;
	char id[PK_RULE_ID_MAX];
	char file[256];
	uint32_t line;
	char json[];
};

struct expectation {
	const char *rule;
	enum pk_action action;
	const char *reason; /* a glob */
};

struct trial {
	const char *name;
	const char *rule;
	struct expectation *expected;
	size_t expected_count;

	size_t given;
	bool mismatch;
	bool rule_fired;
	struct pk_buf verdicts;
};

void pk_suite_release(struct pk_suite *suite)
{
	PK_HASH_DESTROY(hh, suite->proofs, free);
}

/* NULL if memory ran out. */
static struct pk_rule_proof *proof_of(struct pk_suite *suite, const struct pk_rule *rule)
{
	size_t len = strlen(rule->json);
	struct pk_rule_proof *proof;

	HASH_FIND(hh, suite->proofs, rule->json, len, proof);
	if (proof)
		return proof;
	proof = calloc(1, sizeof(*proof) + len);
	if (!proof)
		return NULL;
	pk_text_copy(proof->id, sizeof(proof->id), rule->id);
	pk_text_copy(proof->file, sizeof(proof->file), rule->node->place.file);
	proof->line = rule->node->place.line;
	memcpy(proof->json, rule->json, len);
	HASH_ADD(hh, suite->proofs, json, len, proof);
	if (!PK_HASH_ADDED(proof->hh))
		free(TAKE_PTR(proof));
	return proof;
}

size_t pk_suite_list_unproved(const struct pk_suite *suite)
{
	size_t count = 0;

	for (const struct pk_rule_proof *proof = suite->proofs; proof; proof = proof->hh.next) {
		if (!proof->wanted || (proof->fires && proof->misses))
			continue;
		pk_buf_printf(suite->out, "rule %s (", proof->id);
		pk_text_display(suite->out, proof->file);
		pk_buf_printf(suite->out, ":%u) has no %s\n", proof->line,
			      proof->fires ? "near miss" : "scenario in which it fires");
		count++;
	}
	return count;
}

static int read_expectation(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	static const struct pk_key keys[] = {
		{"rule", pk_read_string, offsetof(struct expectation, rule)},
		{"action", pk_read_action, offsetof(struct expectation, action)},
		{"reason", pk_read_string, offsetof(struct expectation, reason)},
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
	struct trial *trial = target;

	return pk_read_list(reader, node, read_expectation, sizeof(*trial->expected),
			    &trial->expected, &trial->expected_count);
}

static void list_verdict(struct pk_buf *out, const char *label, const struct expectation *verdict)
{
	pk_buf_printf(out, "      %-8s  %s ", label, pk_action_names[verdict->action]);
	pk_text_display(out, verdict->rule);
	pk_buf_puts(out, verdict->reason ? ": " : "");
	pk_text_display(out, verdict->reason ?: "");
	pk_buf_putc(out, '\n');
}

static void on_verdict(void *context, const struct pk_verdict *verdict)
{
	struct trial *trial = context;
	const struct expectation *expected =
		trial->given < trial->expected_count ? &trial->expected[trial->given] : NULL;

	if (verdict->repeat)
		return;
	if (trial->given++ < VERDICTS_SHOWN)
		list_verdict(&trial->verdicts, "got",
			     &(struct expectation){verdict->rule, verdict->would, verdict->reason});
	trial->mismatch |= !expected || !pk_streq(expected->rule, verdict->rule) ||
			   expected->action != verdict->would ||
			   !pk_glob_matches(expected->reason ?: "*", verdict->reason);
}

static void feed(void *engine, const struct pk_event *event)
{
	pk_engine_feed(engine, event);
}

static int play(struct pk_policy *policy, const struct pk_node *events, struct trial *trial,
		struct pk_error *error)
{
	__cleanup(pk_engine_freep) struct pk_engine *engine = NULL;
	__cleanup(pk_stage_freep) struct pk_stage *stage = pk_stage_new(policy);
	int r = 0;

	if (!stage || pk_engine_new(policy, on_verdict, trial, &engine) < 0)
		return pk_fail(error, -ENOMEM, "out of memory");
	pk_node_for_each(node, events)
		r = r ?: pk_stage_play(stage, node, feed, engine, error);
	/* A rule that only scores gives no verdict, so the engine is asked. */
	trial->rule_fired = trial->rule && pk_engine_has_fired(engine, trial->rule);
	return r;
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

static void report(struct pk_suite *suite, const struct pk_node *node, const struct trial *trial,
		   bool passed)
{
	struct pk_buf *out = suite->out;

	*(passed ? &suite->passed : &suite->failed) += 1;
	if (passed && !suite->verbose)
		return;
	pk_buf_puts(out, passed ? "ok    " : "FAIL  ");
	pk_text_display(out, node->place.file);
	pk_buf_printf(out, ":%u: ", node->place.line);
	pk_text_display(out, trial->name);
	pk_buf_putc(out, '\n');
	if (passed)
		return;
	for (size_t i = 0; i < trial->expected_count; i++)
		list_verdict(out, "expected", &trial->expected[i]);
	pk_buf_puts(out, trial->expected_count ? "" : "      expected  no verdict\n");
	pk_buf_puts(out,
		    trial->given ? pk_buf_str(&trial->verdicts) : "      got       no verdict\n");
}

static int note_proof(struct pk_suite *suite, struct pk_doc_reader *reader,
		      const struct pk_node *node, const struct trial *trial, bool passed)
{
	const struct pk_rules *rules = reader->policy->rules;
	const char *ids[PK_RULES_MAX + 1];
	struct pk_rule_proof *proof;
	int r;

	for (size_t i = 0; i < rules->count; i++)
		ids[i] = rules->items[i].id;
	ids[rules->count] = PK_SCORE_RULE;
	r = pk_read_choice(reader, pk_node_get(node, "rule"), "rule", ids, rules->count + 1);
	if (r < 0 || (size_t)r == rules->count || !passed)
		return MIN(r, 0);
	proof = proof_of(suite, &rules->items[r]);
	if (!proof)
		return pk_read_no_memory(reader);
	*(trial->rule_fired ? &proof->fires : &proof->misses) = true;
	return 0;
}

static int run_scenario(struct pk_suite *suite, struct pk_doc_reader reader,
			const struct pk_node *node)
{
	static const struct pk_key keys[] = {
		{"name", pk_read_string, offsetof(struct trial, name)},
		{"rule", pk_read_string, offsetof(struct trial, rule)},
		{"policy", NULL, 0},
		{"events", NULL, 0},
		{"expect", read_expect, 0},
		{},
	};
	const struct pk_node *policy_node = pk_node_get(node, "policy");
	const struct pk_node *events = pk_node_get(node, "events");
	__cleanup(pk_policy_unrefp) struct pk_policy *own = NULL;
	struct trial trial = {};
	bool passed;
	int r = pk_read_object(&reader, node, keys, &trial);

	if (r < 0)
		return r;
	if (!trial.name || !events || !trial.expected || events->type != PK_NODE_LIST ||
	    !events->count)
		return pk_read_fail(&reader, node,
				    "a scenario needs a \"name\", a list of \"events\", and "
				    "\"expect\", which is [] for no verdict");
	r = policy_node ? load_policy(&reader, policy_node, &own) : 0;
	reader.policy = own ?: reader.policy;
	r = r ?: play(reader.policy, events, &trial, reader.error);
	passed = !trial.mismatch && trial.given == trial.expected_count;
	if (!r && trial.rule)
		r = note_proof(suite, &reader, node, &trial, passed);
	if (!r)
		report(suite, node, &trial, passed);
	pk_buf_release(&trial.verdicts);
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
	struct pk_doc_reader reader = {&arena, error, suite->policy};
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

	for (size_t i = 0; i < reader.policy->rules->count; i++) {
		struct pk_rule_proof *proof = proof_of(suite, &reader.policy->rules->items[i]);

		if (!proof)
			return pk_read_no_memory(&reader);
		proof->wanted = true;
	}
	pk_node_for_each(node, scenarios)
		r = r ?: run_scenario(suite, reader, node);
	return r;
}

int pk_suite_run_shipped(struct pk_suite *suite, struct pk_error *error)
{
	int r = 0;

	for (const struct pk_shipped *shipped = pk_shipped; !r && shipped->name; shipped++) {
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
