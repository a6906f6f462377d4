#include "policy/lint.h"

#include "base/text.h"
#include "policy/rules.h"
#include "policy/shipped.h"

/* A shipped rule waits for its limit or its list by design. */
static bool is_shipped(const struct pk_node *node)
{
	return !node || pk_shipped_find(node->place.file);
}

static bool is_limited(const struct pk_policy *policy, uint64_t resource)
{
	bool limited = resource < PK_RESOURCES && policy->limits.of[resource] != PK_UNLIMITED;

	for (size_t i = 0; resource < PK_RESOURCES && i < policy->tool_count; i++)
		limited |= policy->tools[i].limits.of[resource] != PK_UNLIMITED;
	return limited;
}

static bool flag_can_be_set(const struct pk_policy *policy, enum pk_event_kind kind, uint32_t flag)
{
	bool bound = false;

	for (size_t i = 0; i < policy->tool_count; i++)
		bound |= kind == PK_EVENT_EXEC ? policy->tools[i].binds_exec
					       : policy->tools[i].binds_network;
	if (flag == PK_F_TOOL_SCOPE)
		return bound;
	if (flag == PK_F_EXEC_SCOPE)
		return policy->binds_exec;
	return !(flag & pk_kinds[kind].ignored);
}

/* Each of these returns why there can be no match, or NULL if there may be one. */
static const char *pattern_bar(const struct pk_policy *policy, enum pk_event_kind kind,
			       const struct pk_field *field, const union pk_pattern *pattern)
{
	if (field->flag && pattern->least && !flag_can_be_set(policy, kind, field->flag))
		return "it asks for a flag that no event has under this policy";
	if (pk_type_is_ordered(field->type) && pattern->least > pattern->most)
		return "its bounds leave no value";
	if (pk_streq(field->name, "event") && pattern->least != kind)
		return "it asks for an event that it is not on";
	if (pk_streq(field->name, "resource") && !is_limited(policy, pattern->least))
		return "no limit is set on its resource";
	if (pk_streq(field->name, "port") && pattern->least > UINT16_MAX)
		return "there is no such port";
	if ((pk_streq(field->name, "program") || pk_streq(field->name, "parent") ||
	     pk_streq(field->name, "ancestor")) &&
	    strchr(pattern->text, '/'))
		return "a program's name has no '/'; a path is matched by \"exe\"";
	if (!pk_streq(field->name, "tool"))
		return NULL;
	for (size_t i = 0; i < policy->tool_count; i++)
		if (pk_glob_matches(pattern->text, policy->tools[i].name))
			return NULL;
	return "the policy has no such tool";
}

static const char *field_bar(const struct pk_policy *policy, enum pk_event_kind kind,
			     const struct pk_test *test, bool negated, uint32_t needed[2])
{
	const char *bar = "it matches against an empty list";

	if (!(test->field->kinds & PK_KIND(kind)))
		return negated ? NULL : "no event has all the fields that it tests";
	if (test->field->flag && test->count == 1)
		needed[(test->patterns[0].least != 0) != negated] |= test->field->flag;
	if (needed[false] & needed[true])
		return "it needs a flag to be both true and false";
	for (size_t i = 0; !negated && bar && i < test->count; i++)
		bar = pattern_bar(policy, kind, test->field, &test->patterns[i]);
	return negated ? NULL : bar;
}

/* `needed` gathers the flags that must be clear, and those that must be set. */
static const char *test_bar(const struct pk_policy *policy, enum pk_event_kind kind,
			    const struct pk_test *test, bool negated, uint32_t needed[2])
{
	const char *bar = NULL;

	negated ^= test->negated;
	if (test->op == PK_TEST_FIELD)
		return field_bar(policy, kind, test, negated, needed);
	if ((test->op == PK_TEST_ANY) == negated) {
		for (size_t i = 0; !bar && i < test->count; i++)
			bar = test_bar(policy, kind, &test->children[i], negated, needed);
		return bar;
	}
	bar = "it has an empty \"any\" or \"not\"";
	for (size_t i = 0; bar && i < test->count; i++)
		bar = test_bar(policy, kind, &test->children[i], negated,
			       (uint32_t[]){needed[0], needed[1]});
	return bar;
}

static const char *count_bar(const struct pk_rule *rule)
{
	uint64_t needed;

	if (__builtin_mul_overflow(rule->count - 1, rule->spacing, &needed) ||
	    needed >= rule->within)
		return "at that \"spacing\", its \"count\" does not fit \"within\"";
	for (size_t i = 0; rule->count > 1 && i < rule->by_count; i++)
		if (rule->by[i] == rule->distinct)
			return "it counts distinct values of a field that it groups by";
	if (rule->distinct && rule->distinct->type == PK_TYPE_BOOL && rule->count > 2)
		return "a flag has only two distinct values";
	return NULL;
}

static int lint_rule(struct pk_doc_reader *reader, const struct pk_rule *rule)
{
	const struct pk_rules *rules = reader->policy->rules;
	const struct pk_node *where = pk_node_get(rule->node, "where");
	const char *bar = count_bar(rule);

	if (!bar && !is_shipped(where)) {
		bar = "";
		for (enum pk_event_kind kind = 0; bar && kind < PK_EVENT_KINDS; kind++)
			if (rule->kinds & PK_KIND(kind))
				bar = test_bar(reader->policy, kind, &rule->where, false,
					       (uint32_t[]){0, 0});
	}
	if (bar)
		return pk_read_warn(reader, rule->node, "rule \"%s\" can never fire: %s", rule->id,
				    bar);
	if (!rule->action &&
	    (rules->score.alert & rules->score.freeze & rules->score.kill) == PK_UNLIMITED)
		return pk_read_warn(reader, rule->node,
				    "rule \"%s\" only scores, and \"score\" sets no threshold",
				    rule->id);
	return 0;
}

static bool acts_on(const struct pk_policy *policy, enum pk_resource resource, uint64_t limit)
{
	struct pk_event event = {.kind = PK_EVENT_LIMIT, .limit = {resource, limit + 1, limit}};
	char line[PK_LINE_MAX];
	struct pk_view view = {.event = &event, .line = line};

	for (size_t i = 0; i < policy->rules->count; i++)
		if ((policy->rules->items[i].kinds & PK_KIND(PK_EVENT_LIMIT)) &&
		    pk_test_matches(&policy->rules->items[i].where, &view))
			return true;
	return false;
}

static int lint_limits(struct pk_doc_reader *reader)
{
	const struct pk_policy *policy = reader->policy;
	int r = 0;

	for (enum pk_resource i = 0; !r && i < PK_RESOURCES; i++) {
		const struct pk_node *node =
			pk_node_get(pk_node_get(policy->document, "limits"), pk_resources[i].name);

		if (!is_shipped(node) && policy->limits.of[i] != PK_UNLIMITED &&
		    !acts_on(policy, i, policy->limits.of[i]))
			r = pk_read_warn(reader, node, "no rule acts when limits.%s is passed",
					 pk_resources[i].name);
	}
	return r;
}

/* Of two entries that are alike, the earlier one covers the later. */
static const struct pk_dest *covering(const struct pk_dests *dests, const struct pk_dest *dest,
				      bool own_list)
{
	for (size_t i = 0; i < dests->count; i++) {
		const struct pk_dest *other = &dests->items[i];

		if (pk_dest_contains(other, dest) &&
		    (!own_list || other < dest || !pk_dest_contains(dest, other)))
			return other;
	}
	return NULL;
}

/* A name may resolve to any address, so only entries of one sort can be told apart. */
static bool may_overlap(const struct pk_policy *policy, const struct pk_dest *dest)
{
	for (size_t i = 0; i < policy->network.allow.count; i++) {
		struct pk_dest other = policy->network.allow.items[i];

		if (other.last_port < dest->first_port || other.first_port > dest->last_port)
			continue;
		other.first_port = dest->first_port;
		other.last_port = dest->last_port;
		if ((other.name && !dest->name) || pk_dest_contains(&other, dest) ||
		    pk_dest_contains(dest, &other))
			return true;
	}
	return !dest->name && pk_addr_is_loopback(&dest->cidr.addr);
}

static int lint_dest(struct pk_doc_reader *reader, const struct pk_node *node,
		     const struct pk_dests *list, const struct pk_dest *dest)
{
	const struct pk_policy *policy = reader->policy;
	const struct pk_dest *other;

	if (covering(&policy->network.metadata, dest, false))
		return pk_read_warn(reader, node,
				    "\"%s\" is a metadata address, which stays denied", dest->text);
	other = covering(&policy->network.deny, dest, false);
	if (other)
		return pk_read_warn(reader, node, "\"%s\" is shadowed by \"%s\" in network.deny",
				    dest->text, other->text);
	other = covering(list, dest, true);
	if (other)
		return pk_read_warn(reader, node,
				    "\"%s\" is shadowed by \"%s\", which allows it already",
				    dest->text, other->text);
	if (list != &policy->network.allow && !may_overlap(policy, dest))
		return pk_read_warn(
			reader, node,
			"\"%s\" is not in network.allow, and a tool can only narrow that",
			dest->text);
	return 0;
}

static int lint_dests(struct pk_doc_reader *reader, const struct pk_node *node,
		      const struct pk_dests *list)
{
	int r = 0;

	node = node && node->first ? node->first : node;
	for (size_t i = 0; !r && node && i < list->count; i++, node = node->next)
		r = lint_dest(reader, node, list, &list->items[i]);
	return r;
}

static int by_text(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Looks for the name, and then for each of its beginnings with a "*". */
static bool is_listed(const struct pk_strings *sorted, const char *name)
{
	char pattern[PK_PROGRAM_MAX + 1] = "";
	const char *key = pattern;

	pk_text_copy(pattern, PK_PROGRAM_MAX, name);
	for (size_t len = strlen(pattern) + 1;
	     !bsearch(&key, sorted->items, sorted->count, sizeof(key), by_text);) {
		if (!len--)
			return false;
		memcpy(pattern + len, "*", 2);
	}
	return true;
}

static int lint_programs(struct pk_doc_reader *reader, const struct pk_node *node,
			 const struct pk_strings *programs)
{
	const struct pk_strings *allowed = &reader->policy->exec;
	__autofree const char **items = calloc(allowed->count + 1, sizeof(*items));
	struct pk_strings sorted = {items, allowed->count};
	int r = 0;

	if (!items)
		return pk_read_no_memory(reader);
	for (size_t i = 0; i < allowed->count; i++) {
		items[i] = allowed->items[i];
		/* A path may stand for any name. */
		if (*items[i] == '/')
			return 0;
	}
	qsort(items, sorted.count, sizeof(*items), by_text);
	for (size_t i = 0; !r && reader->policy->binds_exec && i < programs->count; i++)
		if (!strpbrk(programs->items[i], "*/") && !is_listed(&sorted, programs->items[i]))
			r = pk_read_warn(
				reader, node,
				"\"%s\" is not in exec.allow, and a tool can only narrow that",
				programs->items[i]);
	return r;
}

int pk_policy_lint(struct pk_policy *policy)
{
	const struct pk_node *tools = pk_node_get(policy->document, "tools");
	struct pk_error error;
	struct pk_doc_reader reader = {&policy->arena, &error, policy};
	int r;

	r = lint_dests(&reader, pk_node_get(pk_node_get(policy->document, "network"), "allow"),
		       &policy->network.allow);
	r = r ?: lint_limits(&reader);
	for (size_t i = 0; i < policy->tool_count; i++) {
		const struct pk_tool *tool = &policy->tools[i];
		const struct pk_node *node = pk_node_get(tools, tool->name);

		r = r ?: lint_dests(&reader, pk_node_get(node, "network"), &tool->network);
		if (!r && tool->binds_exec)
			r = lint_programs(
				&reader, pk_node_get(node, "exec"),
				&(struct pk_strings){tool->exec.items,
						     tool->exec.count - tool->entry.count});
	}
	for (size_t i = 0; i < policy->rules->count; i++)
		r = r ?: lint_rule(&reader, &policy->rules->items[i]);
	return r;
}

int pk_policy_list_unprevented(struct pk_policy *policy)
{
	const uint32_t seen_after = PK_KIND(PK_EVENT_SYSCALL) | PK_KIND(PK_EVENT_FILE);
	const struct pk_node *files = pk_node_get(policy->document, "files");
	const struct pk_node *tools = pk_node_get(policy->document, "tools");
	const struct pk_node *exec =
		policy->binds_exec ? pk_node_get(policy->document, "exec") : NULL;
	struct pk_error error;
	struct pk_doc_reader reader = {&policy->arena, &error, policy};
	int r = 0;

	for (size_t i = 0; !exec && i < policy->tool_count; i++)
		if (policy->tools[i].binds_exec)
			exec = pk_node_get(pk_node_get(tools, policy->tools[i].name), "exec");
	if (!is_shipped(exec))
		r = pk_read_warn(
			&reader, exec,
			"the base tier only sees a forbidden exec, and kills as it returns; "
			"refusing it takes the LSM tier");
	if (!r && !is_shipped(files) && files->count)
		r = pk_read_warn(
			&reader, files,
			"the base tier only sees a file being opened or changed, once that "
			"has happened; refusing it takes the LSM tier");
	for (size_t i = 0; !r && i < policy->rules->count; i++) {
		const struct pk_rule *rule = &policy->rules->items[i];

		if ((rule->kinds & seen_after) && rule->action == PK_ACTION_KILL &&
		    !is_shipped(rule->node))
			r = pk_read_warn(&reader, rule->node,
					 "the base tier only sees what rule \"%s\" kills for, once "
					 "the call has returned",
					 rule->id);
	}
	return r;
}
