#include "tools/replay/lacks.h"

#include "base/text.h"
#include "policy/rules.h"

/* A recording can change its policy any number of times. */
#define LINES_BYTES_MAX (1U << 20)

/* The hooks report these only where the policy in force asks for them. */
#define ASKED_KINDS                                                                     \
	(PK_KIND(PK_EVENT_SYSCALL) | PK_KIND(PK_EVENT_FILE) | PK_KIND(PK_EVENT_CHMOD) | \
	 PK_KIND(PK_EVENT_DEVICE))

static bool tests_arguments(const struct pk_test *test)
{
	if (test->op == PK_TEST_FIELD)
		return test->field->process && pk_text_after(test->field->name, "arg");
	for (size_t i = 0; i < test->count; i++)
		if (tests_arguments(&test->children[i]))
			return true;
	return false;
}

static void list_rule_lacks(const struct pk_gate *gate, bool masked, struct pk_buf *out)
{
	const struct pk_node *recorded = pk_node_get(gate->recorded->document, "rules");
	const struct pk_rules *rules = gate->policy->rules;

	for (size_t i = 0; i < rules->count; i++) {
		const struct pk_rule *rule = &rules->items[i];

		if (masked && tests_arguments(&rule->where))
			pk_buf_printf(
				out,
				"secrets in arguments were masked, and rule %s tests arguments\n",
				rule->id);
		if ((pk_rule_kinds(rule) & ASKED_KINDS) &&
		    !pk_node_equal(rule->node, pk_node_find(recorded, rule->id)))
			pk_buf_printf(
				out,
				"it holds only the system calls and files that its own policy "
				"watched, so rule %s may miss some\n",
				rule->id);
	}
}

static void list_signal_lacks(const struct pk_gate *gate, struct pk_buf *out)
{
	const struct pk_wanted_signals *wanted = &gate->policy->signals;
	const struct pk_wanted_signals *recorded = &gate->recorded->signals;

	if (wanted->wanted & ~recorded->wanted)
		pk_buf_puts(out,
			    "it holds pipes, listeners, scripts and \"written\" only as far as "
			    "its own policy asked for them\n");
	for (size_t i = 0; i < wanted->variable_count; i++) {
		bool held = false;

		for (size_t j = 0; j < recorded->variable_count; j++)
			held |= pk_text_after(wanted->variables[i], recorded->variables[j]) != NULL;
		if (!held)
			pk_buf_puts(out, "it holds only the variables that its own policy named\n");
	}
}

static void list_policy_lacks(const struct pk_gate *gate, struct pk_buf *out)
{
	const struct pk_policy *policy = gate->policy;
	const struct pk_node *network = pk_node_get(policy->document, "network");
	const struct pk_node *recorded = gate->recorded->document;

	for (size_t i = 0; i < policy->tool_count; i++) {
		const struct pk_tool *tool = &policy->tools[i];
		bool limited = false;

		for (size_t j = 0; j < PK_RESOURCES; j++)
			limited |= tool->limits.of[j] != PK_UNLIMITED;
		if (limited && pk_gate_same_tool(tool, gate->recorded) < 0)
			pk_buf_printf(out, "it did not measure tool %s, whose limits go untested\n",
				      tool->name);
	}
	if (!pk_node_equal(pk_node_get(network, "resolvers"),
			   pk_node_get(pk_node_get(recorded, "network"), "resolvers")))
		pk_buf_puts(out, "it holds only the lookups sent to its own policy's resolvers\n");
	if (!pk_node_equal(pk_node_get(policy->document, "files"), pk_node_get(recorded, "files")))
		pk_buf_puts(out,
			    "it holds only the files that its own policy's \"files\" reported\n");
}

static bool has_same_budget(const struct pk_policy *policy, const struct pk_budget *budget)
{
	const struct pk_budget *same = pk_policy_find_budget(policy, budget->id);

	return same && same->limit == budget->limit &&
	       pk_streq(same->dests.items->text, budget->dests.items->text);
}

static void list_server_lacks(const struct pk_gate *gate, struct pk_buf *out)
{
	const struct pk_policy *policy = gate->policy;

	if (pk_policy_reads_server_names(policy) &&
	    policy->network.server_names > gate->recorded->network.server_names)
		pk_buf_puts(out, "it holds only the server names that its own policy denied\n");
	for (size_t i = 0; i < policy->budget_count; i++)
		if (!has_same_budget(gate->recorded, &policy->budgets[i]))
			pk_buf_printf(out,
				      "it holds only the moments at which its own policy's budgets "
				      "were passed, so the one for %s may be missed\n",
				      policy->budgets[i].dests.items->text);
}

void pk_lacks_add(const struct pk_gate *gate, bool masked, struct pk_buf *lines)
{
	__autobuf struct pk_buf found = {};

	list_rule_lacks(gate, masked, &found);
	list_signal_lacks(gate, &found);
	list_policy_lacks(gate, &found);
	list_server_lacks(gate, &found);
	for (const char *line = pk_buf_str(&found), *end; (end = strchr(line, '\n'));
	     line = end + 1) {
		size_t len = (size_t)(end + 1 - line);

		if (lines->len < LINES_BYTES_MAX &&
		    !memmem(pk_buf_str(lines), lines->len, line, len))
			pk_buf_append(lines, line, len);
	}
}
