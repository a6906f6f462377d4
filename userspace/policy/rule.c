#include <fnmatch.h>

#include "base/text.h"
#include "model/describe.h"
#include "policy/rules.h"
#include "policy/sections.h"

#define REASON_MAX 300
#define TECHNIQUES_MAX 8

static int read_id(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	int r = pk_read_string(reader, node, target);

	if (!r && pk_streq(node->text, PK_SCORE_RULE))
		return pk_read_fail(reader, node,
				    "the id \"score\" is taken by the thresholds of \"score\"");
	return r ?: pk_read_check_name(reader, &node->place, node->text);
}

static int read_kind(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	const char *names[PK_EVENT_KINDS];
	int r;

	for (size_t i = 0; i < PK_EVENT_KINDS; i++)
		names[i] = pk_kinds[i].name;
	r = pk_read_choice(reader, node, "event", names, PK_EVENT_KINDS);
	if (r < 0)
		return r;
	*(uint32_t *)target = PK_KIND(r);
	return 0;
}

int pk_read_kinds(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	uint32_t *kinds;
	size_t count;
	int r = pk_read_list(reader, node, read_kind, sizeof(*kinds), &kinds, &count);

	for (size_t i = 0; !r && i < count; i++)
		*(uint32_t *)target |= kinds[i];
	return r;
}

static int read_key_field(struct pk_doc_reader *reader, const struct pk_node *node,
			  const struct pk_rule *rule, const struct pk_field **field)
{
	int r = pk_read_expect(reader, node, PK_NODE_STRING);

	return r ?: pk_read_field(reader, &node->place, node->text, rule->kinds, field);
}

static int read_by(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_rule *rule = target;
	int r = 0;

	if (node->type != PK_NODE_LIST)
		return read_key_field(reader, node, rule, &rule->by[rule->by_count++]);
	if (node->count > PK_BY_MAX)
		return pk_read_fail(reader, node, "\"by\" takes at most %d fields", PK_BY_MAX);
	pk_node_for_each(item, node)
		r = r ?: read_key_field(reader, item, rule, &rule->by[rule->by_count++]);
	return r;
}

static int read_distinct(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_rule *rule = target;

	return read_key_field(reader, node, rule, &rule->distinct);
}

static int read_count(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_rule *rule = target;

	return pk_read_range(reader, node, 1, rule->distinct ? PK_DISTINCT_MAX : PK_COUNT_MAX,
			     &rule->count);
}

int pk_read_action(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	int r = pk_read_choice(reader, node, "action", pk_action_names,
			       ARRAY_SIZE(pk_action_names));

	if (r < 0)
		return r;
	*(enum pk_action *)target = (enum pk_action)r;
	return 0;
}

static int read_rules_action(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	const char *names[ARRAY_SIZE(pk_action_names) + 1] = {[ARRAY_SIZE(pk_action_names)] =
								      "deny"};
	struct pk_rule *rule = target;
	int r;

	memcpy(names, pk_action_names, sizeof(pk_action_names));
	r = pk_read_choice(reader, node, "action", names, ARRAY_SIZE(names));
	if (r < 0)
		return r;
	rule->denies = r > PK_ACTION_KILL;
	rule->action = rule->denies ? PK_ACTION_ALERT : (enum pk_action)r;
	return 0;
}

static int read_step(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	static const struct pk_key keys[] = {
		{"description", pk_read_note, 0},
		{"on", pk_read_kinds, offsetof(struct pk_rule, kinds)},
		{"where", pk_read_where, 0},
		{},
	};
	struct pk_rule *step = target;
	int r = pk_read_object(reader, node, keys, step);

	step->node = node;
	if (r == 0 && !step->kinds)
		return pk_read_fail(reader, node,
				    "a step needs \"on\": the kind of event that it looks at");
	return r;
}

static int read_sequence(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_rule *rule = target, *last;
	int r;

	if (rule->kinds || rule->where.count)
		return pk_read_fail(
			reader, node,
			"a rule with \"sequence\" has \"on\" and \"where\" only in its steps");
	if (node->type != PK_NODE_LIST || node->count < 2 || node->count > PK_STEPS_MAX)
		return pk_read_fail(reader, node, "a sequence is a list of 2 to %d steps",
				    PK_STEPS_MAX);
	r = pk_read_list(reader, node, read_step, sizeof(*rule->steps), &rule->steps,
			 &rule->step_count);
	if (r < 0)
		return r;
	last = &rule->steps[rule->step_count - 1];
	if (last->kinds & PK_KIND(PK_EVENT_CONNECT))
		last->kinds |= PK_KIND(PK_EVENT_SEND);
	rule->kinds = last->kinds;
	rule->where = last->where;
	rule->flags_tested = last->flags_tested;
	rule->sees_packs = last->sees_packs;
	return 0;
}

static int read_same(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	static const char *const owners[] = {
		[PK_SAME_SANDBOX] = "sandbox",
		[PK_SAME_CALL] = "call",
		[PK_SAME_LINEAGE] = "lineage",
		[PK_SAME_PROCESS] = "process",
	};
	struct pk_rule *rule = target;
	int r = pk_read_choice(reader, node, "same", owners, ARRAY_SIZE(owners));

	if (r < 0)
		return r;
	rule->same = (enum pk_same)r;
	return rule->step_count
		       ? 0
		       : pk_read_fail(reader, node,
				      "\"same\" goes with \"sequence\"; a count takes \"by\"");
}

static int read_scope(struct pk_doc_reader *reader, const struct pk_node *node, void *call_only)
{
	static const char *const scopes[] = {"sandbox", "call"};
	int r = pk_read_choice(reader, node, "scope", scopes, ARRAY_SIZE(scopes));

	*(bool *)call_only = r == 1;
	return MIN(r, 0);
}

static int read_points(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	return pk_read_range(reader, node, 0, PK_SCORE_MAX, target);
}

static int read_reason(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_rule *rule = target;
	char name[PK_PLACEHOLDER_MAX];
	const struct pk_field *field;
	int r = pk_read_string(reader, node, &rule->reason);

	if (!r && strlen(rule->reason) > REASON_MAX)
		return pk_read_fail(reader, node, "a reason has at most %d bytes", REASON_MAX);
	for (const char *at = rule->reason; !r && *at; at++)
		if (pk_template_placeholder(at, name) && !pk_streq(name, "count") &&
		    !pk_streq(name, "summary"))
			r = pk_read_field(reader, &node->place, name, rule->kinds, &field);
	return r;
}

static int read_technique(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	int r = pk_read_string(reader, node, target);

	if (!r && fnmatch("T[0-9][0-9][0-9][0-9]?(.[0-9][0-9][0-9])", node->text, FNM_EXTMATCH))
		return pk_read_mismatch(reader, node,
					"the id of an ATT&CK technique, such as \"T1552.001\"");
	return r;
}

static int read_attack(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_strings *ids = target;

	if (node->count > TECHNIQUES_MAX)
		return pk_read_fail(reader, node, "a rule has at most %d techniques",
				    TECHNIQUES_MAX);
	return pk_read_list(reader, node, read_technique, sizeof(*ids->items), &ids->items,
			    &ids->count);
}

/* A key may rely on those above it. */
static const struct pk_key rule_keys[] = {
	{"id", read_id, offsetof(struct pk_rule, id)},
	{"description", pk_read_note, 0},
	{"enabled", pk_read_bool, offsetof(struct pk_rule, enabled)},
	{"on", pk_read_kinds, offsetof(struct pk_rule, kinds)},
	{"where", pk_read_where, 0},
	{"sequence", read_sequence, 0},
	{"same", read_same, 0},
	{"by", read_by, 0},
	{"distinct", read_distinct, 0},
	{"count", read_count, 0},
	{"within", pk_read_period, offsetof(struct pk_rule, within)},
	{"spacing", pk_read_period, offsetof(struct pk_rule, spacing)},
	{"action", read_rules_action, 0},
	{"scope", read_scope, offsetof(struct pk_rule, call_only)},
	{"score", read_points, offsetof(struct pk_rule, score)},
	{"reason", read_reason, 0},
	{"attack", read_attack, offsetof(struct pk_rule, attack)},
	{},
};

static const char *fault_of(const struct pk_rule *rule)
{
	if (!rule->kinds)
		return "needs \"on\": the kind of event that it looks at";
	if (!rule->action && !rule->score)
		return "needs an \"action\", a \"score\" or both; \"enabled\": false switches it off";
	if (rule->call_only && rule->action != PK_ACTION_KILL)
		return "needs \"action\": \"kill\" to go with \"scope\": \"call\"";
	if (rule->denies && rule->kinds & ~(PK_KIND(PK_EVENT_CONNECT) | PK_KIND(PK_EVENT_SEND)))
		return "can deny only a \"connect\"; \"files\" and \"exec\" have lists of their own";
	if (rule->count || rule->by_count || rule->distinct || rule->spacing) {
		if (rule->step_count)
			return "is a sequence, so it takes no \"count\", \"by\", \"distinct\" or \"spacing\"";
		if (rule->denies)
			return "denies each such act, so it takes no \"count\", \"by\", \"distinct\" or \"spacing\"";
	}
	if (rule->step_count)
		return NULL;
	if (!rule->count && (rule->distinct || rule->within != PK_FOREVER))
		return "needs a \"count\" to go with \"within\" or \"distinct\"";
	if (!rule->count && rule->by_count && !rule->spacing)
		return "needs a \"count\" to go with \"by\"";
	return NULL;
}

static int read_rule(struct pk_doc_reader *reader, const struct pk_node *node, struct pk_rule *rule)
{
	__autobuf struct pk_buf json = {};
	int r;

	*rule = (struct pk_rule){.node = node, .within = PK_FOREVER, .enabled = true};
	r = pk_read_object(reader, node, rule_keys, rule);
	if (r < 0)
		return r;
	if (fault_of(rule))
		return pk_read_fail(reader, node, "rule \"%s\" %s", rule->id, fault_of(rule));
	rule->count = MAX(rule->count, 1);

	pk_node_write(node, &json);
	rule->digest = pk_hash_keyed((const uint64_t[2]){}, json.data, json.len);
	rule->json = pk_arena_strdup(reader->arena, pk_buf_str(&json));
	return json.failed || !rule->json ? pk_read_no_memory(reader) : 0;
}

int pk_read_rules(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_policy *policy = target;
	struct pk_rules *rules = policy->rules;

	rules->items = PK_ARENA_NEW(reader->arena, struct pk_rule, node->count);
	if (!rules->items)
		return pk_read_no_memory(reader);
	pk_node_for_each(item, node) {
		struct pk_rule *rule = &rules->items[rules->count];
		int r = read_rule(reader, item, rule);

		if (r < 0)
			return r;
		if (rule->enabled) {
			policy->kinds |= pk_rule_kinds(rule);
			rules->has_sequences |= rule->step_count != 0;
			rules->count++;
		}
	}
	return 0;
}

static int read_threshold(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	return pk_read_range(reader, node, 1, PK_SCORE_MAX, target);
}

int pk_read_score(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	static const struct pk_key keys[] = {
		{"half_life", pk_read_period, offsetof(struct pk_rules, score.half_life)},
		{"alert", read_threshold, offsetof(struct pk_rules, score.alert)},
		{"freeze", read_threshold, offsetof(struct pk_rules, score.freeze)},
		{"kill", read_threshold, offsetof(struct pk_rules, score.kill)},
		{},
	};

	return pk_read_object(reader, node, keys, ((struct pk_policy *)target)->rules);
}

int pk_rules_new(struct pk_doc_reader *reader)
{
	struct pk_rules *rules = PK_ARENA_NEW(reader->arena, struct pk_rules, 1);

	if (!rules)
		return pk_read_no_memory(reader);
	*rules = (struct pk_rules){.score = {PK_FOREVER, PK_UNLIMITED, PK_UNLIMITED, PK_UNLIMITED}};
	reader->policy->rules = rules;
	return 0;
}

const char *pk_policy_rule_id(const struct pk_policy *policy, size_t index)
{
	if (index < policy->rules->count)
		return policy->rules->items[index].id;
	return index == policy->rules->count ? PK_SCORE_RULE : NULL;
}

void pk_policy_for_each_condition(const struct pk_policy *policy,
				  void (*visit)(void *context, const struct pk_rule *condition),
				  void *context)
{
	for (size_t i = 0; i < policy->rules->count; i++) {
		const struct pk_rule *rule = &policy->rules->items[i];

		for (size_t j = 0; j < pk_rule_conditions(rule); j++)
			visit(context, pk_rule_condition(rule, j));
	}
	for (size_t i = 0; i < policy->stream.count; i++)
		visit(context, &policy->stream.selectors[i]);
}
