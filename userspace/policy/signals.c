/* Finds what the hooks have to look at for the rules' sake, so that they look at nothing else. */
#include "base/text.h"
#include "policy/rules.h"

struct search {
	struct pk_doc_reader *reader;
	const struct pk_rule *condition;
	int result;
};

static int add_variable(struct search *search, const char *pattern)
{
	struct pk_wanted_signals *signals = &search->reader->policy->signals;
	size_t len = strcspn(pattern, "=*?\\");
	char prefix[PK_VARIABLE_PREFIX + 1];

	if (!len || !pattern[len])
		return pk_read_fail(search->reader, search->condition->node,
				    "\"env\" takes a variable's name and value, such as "
				    "\"LD_PRELOAD=*\", and not \"%.80s\"",
				    pattern);
	pk_text_copy(prefix, MIN(len + (pattern[len] == '=') + 1, sizeof(prefix)), pattern);
	for (size_t i = 0; i < signals->variable_count; i++)
		if (pk_streq(signals->variables[i], prefix))
			return 0;
	if (signals->variable_count == PK_VARIABLES_MAX)
		return pk_read_fail(search->reader, search->condition->node,
				    "the rules name more than %d variables; one may end in \"*\"",
				    PK_VARIABLES_MAX);
	memcpy(signals->variables[signals->variable_count++], prefix, strlen(prefix));
	return 0;
}

static void search_test(struct search *search, const struct pk_test *test)
{
	for (size_t i = 0; i < test->count; i++) {
		if (test->op != PK_TEST_FIELD)
			search_test(search, &test->children[i]);
		else if (pk_streq(test->field->name, "env"))
			search->result =
				search->result ?: add_variable(search, test->patterns[i].text);
	}
}

static void visit(void *context, const struct pk_rule *condition)
{
	struct search *search = context;
	struct pk_policy *policy = search->reader->policy;
	const struct pk_test *where = &condition->where;

	if (condition->kinds & PK_KIND(PK_EVENT_PIPE) || pk_test_names(where, "piped") ||
	    pk_test_names(where, "input_pipe") || pk_test_names(where, "output_pipe"))
		policy->signals.wanted |= PK_SIGNAL_PIPES;
	if (condition->flags_tested & PK_F_WRITTEN)
		policy->signals.wanted |= PK_SIGNAL_WRITTEN;
	if (condition->kinds & PK_KIND(PK_EVENT_LISTEN))
		policy->signals.wanted |= PK_SIGNAL_LISTEN;
	if (condition->kinds & PK_KIND(PK_EVENT_SCRIPT))
		policy->signals.wanted |= PK_SIGNAL_SCRIPTS;
	search->condition = condition;
	search_test(search, where);
}

int pk_signals_derive(struct pk_doc_reader *reader)
{
	struct search search = {.reader = reader};

	pk_policy_for_each_condition(reader->policy, visit, &search);
	reader->policy->names_scripts |= reader->policy->signals.wanted & PK_SIGNAL_SCRIPTS;
	return search.result;
}
