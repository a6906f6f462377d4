#include "policy/lint_rule.h"

#include "base/text.h"
#include "policy/shipped.h"

bool pk_lint_is_shipped(const struct pk_node *node)
{
	return !node || pk_shipped_has_file(node->place.file);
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
	if (kind == PK_EVENT_FILE && flag & (PK_F_DENIED | PK_F_CANARY))
		return policy->files.forbids &
		       (flag == PK_F_CANARY ? PK_ACCESS_CANARY : PK_ACCESS_READ | PK_ACCESS_WRITE);
	if (kind == PK_EVENT_EXEC && flag == PK_F_DENIED)
		return bound || policy->binds_exec;
	return !(flag & pk_kinds[kind].ignored);
}

/* A door to the host is an event whatever the lists say, and a runtime's socket can lie anywhere.
 */
static bool may_be_a_door(const char *pattern, size_t fixed)
{
	static const char *const places[] = {"/proc/", "/sys/", "/dev/"};

	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		if (strncmp(pattern, places[i], MIN(fixed, strlen(places[i]))) == 0 &&
		    (fixed > 1 || !pattern[fixed] || !pattern[fixed + 1]))
			return true;
	return strstr(pattern, "sock") || strstr(pattern, "release_agent") ||
	       (!fixed && strstr(pattern, "/proc/")) || (!fixed && strstr(pattern, "/environ"));
}

static const char *path_bar(const struct pk_files *files, const char *pattern)
{
	size_t fixed = strcspn(pattern, "*?\\");
	char start[PK_FILE_PATH_MAX + 2];
	const struct pk_file_entry *entry;

	pk_text_copy(start, MIN(fixed + 1, sizeof(start)), pattern);
	entry = pk_files_find(files, start);
	if ((entry && entry->forbids) || may_be_a_door(pattern, fixed))
		return NULL;
	if (pattern[fixed] ? files->patterns_forbid || files->wanted.any
			   : pk_files_forbidden(files, start) ||
				     pk_files_sets(files, start) & files->wanted.any)
		return NULL;
	for (entry = files->entries; entry < files->entries + files->count; entry++)
		if (entry->forbids && (pattern[fixed] ? pk_text_after(entry->path, start) != NULL
						      : pk_path_covers(start, entry->path)))
			return NULL;
	return "only a file that \"files\" denies or watches makes an event; add its path to files.read.deny, "
	       "files.write.deny or files.canaries, or to a set of files.watch";
}

static const char *set_bar(const struct pk_files *files, const char *pattern)
{
	for (size_t i = 0; i < files->set_count; i++)
		if (pk_glob_matches(pattern, files->set_names[i]))
			return NULL;
	return "files.watch has no such set";
}

static const char *program_bar(const struct pk_policy *policy, const struct pk_field *field,
			       const char *name)
{
	bool of_script = strstr(field->name, "script");

	if (strchr(name, '/'))
		return of_script ? "a script's name has no '/'"
				 : "a program's name has no '/'; a path is matched by \"exe\"";
	if (strcspn(name, "*?\\") >= PK_PROGRAM_MAX)
		return "a program is known by the first 63 bytes of its name; end it with \"*\"";
	if (strchr(name, ' '))
		return "a program's name has no arguments; those are matched by \"arg\" and \"argv\"";
	/* `program` matches it too, but only where it is run by that name. */
	if (!of_script && !field->also && field->naming &&
	    pk_links_find(&policy->links, PK_LINK_SCRIPT, name))
		return "that is a script, which runs as its interpreter; test \"ancestor_script\"";
	return NULL;
}

static bool can_be_resolved(const struct pk_policy *policy, const char *name)
{
	return policy->observe || pk_policy_allows_name(policy, name);
}

static const char *name_bar(const struct pk_policy *policy, enum pk_event_kind kind,
			    const struct pk_field *field, const union pk_pattern *pattern)
{
	bool is_dest = field->type == PK_TYPE_DEST;
	const char *name = is_dest ? pattern->dest.name : pattern->text;

	if (!name)
		return NULL;
	if (kind == PK_EVENT_LOOKUP)
		return is_dest ? "a lookup's destination is its resolver; test \"name\"" : NULL;
	if ((is_dest ? pattern->dest.wildcard : pattern->glob) || can_be_resolved(policy, name))
		return NULL;
	return "a name that is not allowed never resolves, so only a proxy could report a "
	       "connection to it; add \"lookup\" to \"on\", and test \"name\"";
}

static const char *text_bar(const struct pk_policy *policy, enum pk_event_kind kind,
			    const struct pk_field *field, const char *text)
{
	if (field->naming == PK_NAMES_PROGRAM || pk_streq(field->name, "command"))
		return program_bar(policy, field, text);
	if (field->naming && !strchr("/*?.", *text))
		return "a path begins with '/', and has no '~' or variable";
	return field->naming == PK_NAMES_FILE && kind == PK_EVENT_FILE
		       ? path_bar(&policy->files, text)
		       : NULL;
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
	if (field->flag == PK_F_ESCAPE && !pattern->least && !policy->call_count)
		return "other calls than escapes make events only if a rule names them in \"syscall\"";
	if (field->type == PK_TYPE_NAME || field->type == PK_TYPE_DEST)
		return name_bar(policy, kind, field, pattern);
	if (pk_streq(field->name, "set"))
		return set_bar(&policy->files, pattern->text);
	if (!pk_streq(field->name, "tool"))
		return field->type == PK_TYPE_TEXT ? text_bar(policy, kind, field, pattern->text)
						   : NULL;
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

static const char *kind_bar(const struct pk_policy *policy, enum pk_event_kind kind,
			    const struct pk_rule *rule)
{
	const struct pk_expectations *expect = &policy->expect;
	struct pk_policy trusting = *policy;

	if (kind == PK_EVENT_MISMATCH && !expect->no_route && !expect->unprivileged &&
	    !expect->namespaces)
		return "the policy has no \"expect\"";
	/* A proxy reports any name, as if each resolved. */
	trusting.observe |= (rule->flags_tested & PK_F_PROXY) != 0;
	return test_bar(&trusting, kind, &rule->where, false, (uint32_t[]){0, 0});
}

static const char *condition_bar(const struct pk_policy *policy, const struct pk_rule *condition)
{
	const struct pk_node *where = pk_node_get(condition->node, "where");
	const char *bar = "";

	if (pk_lint_is_shipped(where ?: pk_node_get(condition->node, "on")))
		return NULL;
	if (condition->kinds == PK_KIND(PK_EVENT_SEND))
		return "only a sequence that ends in \"connect\" makes \"send\" events";
	for (enum pk_event_kind kind = 0; bar && kind < PK_EVENT_KINDS; kind++)
		if (condition->kinds & PK_KIND(kind))
			bar = kind_bar(policy, kind, condition);
	return bar;
}

int pk_lint_rule(struct pk_doc_reader *reader, const struct pk_rule *rule)
{
	const struct pk_rules *rules = reader->policy->rules;
	const char *bar = count_bar(rule);

	for (size_t i = 0; i < pk_rule_conditions(rule); i++)
		bar = bar ?: condition_bar(reader->policy, pk_rule_condition(rule, i));
	if (bar)
		return pk_read_warn(reader, rule->node, "rule \"%s\" can never fire: %s", rule->id,
				    bar);
	if (rule->step_count && rule->action == PK_ACTION_KILL && !rule->wired &&
	    rule->kinds & PK_KIND(PK_EVENT_CONNECT))
		return pk_read_warn(
			reader, rule->node,
			"the kernel cannot decide rule \"%s\", so data can leave before "
			"the kill, and older connections go unseen; it can if the steps "
			"test only flags, \"program\", \"set\", \"syscall\" and \"dest\"",
			rule->id);
	if (!rule->action &&
	    (rules->score.alert & rules->score.freeze & rules->score.kill) == PK_UNLIMITED)
		return pk_read_warn(reader, rule->node,
				    "rule \"%s\" only scores, and \"score\" sets no threshold",
				    rule->id);
	return 0;
}
