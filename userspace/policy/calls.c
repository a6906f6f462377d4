/* Finds the syscalls that rules name, so that the hooks report those and no others. */
#include "base/syscalls.h"
#include "base/text.h"
#include "policy/rules.h"

#define ANY_OUTCOME (PK_OUTCOME_DONE | PK_OUTCOME_REFUSED | PK_OUTCOME_FAILED)

static uint32_t outcome_of(const struct pk_field *field, uint64_t value)
{
	if (field->flag)
		return value ? PK_OUTCOME_REFUSED | PK_OUTCOME_FAILED : PK_OUTCOME_DONE;
	return value == EACCES || value == EPERM ? PK_OUTCOME_REFUSED : PK_OUTCOME_FAILED;
}

/* The ways of ending in which a call could pass the test. It may say too many, but not too few. */
static uint32_t outcomes_passing(const struct pk_test *test)
{
	uint32_t outcomes = test->op == PK_TEST_ALL ? ANY_OUTCOME : 0;

	if (test->negated || (test->op == PK_TEST_FIELD && test->field->flag != PK_F_FAILED &&
			      !pk_streq(test->field->name, "error")))
		return ANY_OUTCOME;
	for (size_t i = 0; i < test->count; i++) {
		if (test->op == PK_TEST_FIELD)
			outcomes |= outcome_of(test->field, test->patterns[i].least);
		else if (test->op == PK_TEST_ANY)
			outcomes |= outcomes_passing(&test->children[i]);
		else
			outcomes &= outcomes_passing(&test->children[i]);
	}
	return outcomes;
}

static int check_name(struct pk_doc_reader *reader, const struct pk_rule *rule, const char *pattern)
{
	__autobuf struct pk_buf names = {};

	for (const struct pk_syscall *call = NULL; (call = pk_syscall_anywhere_after(call));) {
		if (pk_glob_matches(pattern, call->name))
			return 0;
		pk_buf_append(&names, &call->name, sizeof(call->name));
	}
	if (names.failed)
		return pk_read_no_memory(reader);
	return pk_read_unknown(
		reader, &rule->node->place, "syscall", pattern,
		&(struct pk_strings){(const char **)names.data, names.len / sizeof(char *)});
}

/* A name under "not" asks for no call. */
static int gather(struct pk_doc_reader *reader, const struct pk_rule *rule,
		  const struct pk_test *test, bool negated, uint32_t outcomes, struct pk_buf *found)
{
	int r = 0;

	negated ^= test->negated;
	if (test->op == PK_TEST_FIELD && !pk_streq(test->field->name, "syscall"))
		return 0;
	for (size_t i = 0; r == 0 && i < test->count; i++) {
		struct pk_call_pattern call;

		if (test->op != PK_TEST_FIELD) {
			r = gather(reader, rule, &test->children[i], negated, outcomes, found);
			continue;
		}
		call = (struct pk_call_pattern){test->patterns[i].text, outcomes};
		r = check_name(reader, rule, call.pattern);
		if (!negated && rule->kinds & PK_KIND(PK_EVENT_SYSCALL))
			pk_buf_append(found, &call, sizeof(call));
	}
	return r;
}

int pk_calls_derive(struct pk_doc_reader *reader)
{
	struct pk_policy *policy = reader->policy;
	__autobuf struct pk_buf found = {};

	for (size_t i = 0; i < policy->rules->count; i++) {
		const struct pk_rule *rule = &policy->rules->items[i];

		for (size_t j = 0; j < pk_rule_conditions(rule); j++) {
			const struct pk_rule *step = pk_rule_condition(rule, j);
			int r = gather(reader, step, &step->where, false,
				       outcomes_passing(&step->where), &found);

			if (r < 0)
				return r;
		}
	}
	policy->call_count = found.len / sizeof(*policy->calls);
	policy->calls = pk_read_keep(reader, &found);
	return policy->calls ? 0 : pk_read_no_memory(reader);
}
