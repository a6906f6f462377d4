/* Finds which acts on files some condition could match, so that the hooks report no others. */
#include <sys/stat.h>

#include "base/text.h"
#include "policy/rules.h"

/* As a mask of sets of which a file must be in one: it need be in none. */
#define ANY_FILE UINT64_MAX

/* What is known of an act. The fields end with a zeroed row. */
struct act {
	const struct pk_files *files;
	struct known {
		const char *field;
		uint64_t value;
	} known[10];
};

static uint64_t passing_field(const struct act *act, const struct pk_test *test, bool negated)
{
	if (pk_streq(test->field->name, "set"))
		return negated ? ANY_FILE : pk_test_sets(test, act->files);
	for (const struct known *known = act->known; known->field; known++)
		if (pk_streq(test->field->name, known->field))
			return pk_test_accepts(test, known->value) != negated ? ANY_FILE : 0;
	return ANY_FILE;
}

/* The sets of which the file must be in one to pass. It may say too many, but not too few. */
static uint64_t passing(const struct act *act, const struct pk_test *test, bool negated)
{
	bool needs_all;
	uint64_t sets;

	negated ^= test->negated;
	if (test->op == PK_TEST_FIELD)
		return passing_field(act, test, negated);
	needs_all = (test->op == PK_TEST_ALL) != negated;
	sets = needs_all ? ANY_FILE : 0;
	for (size_t i = 0; i < test->count; i++) {
		uint64_t own = passing(act, &test->children[i], negated);

		sets = needs_all ? MIN(sets, own) : sets | own;
	}
	return sets;
}

static uint32_t sets_wanted(const struct pk_files *files, const struct pk_rule *condition,
			    enum pk_operation operation, bool write)
{
	const struct act act = {files,
				{{"event", PK_EVENT_FILE},
				 {"operation", operation},
				 {"write", write},
				 {"watched", true},
				 {"denied", false},
				 {"canary", false},
				 {"sensitive", false},
				 {"environment", false},
				 {"door", PK_DOOR_NONE}}};
	uint32_t visible = 0;

	for (size_t set = 0; set < files->set_count; set++)
		if (condition->sees_packs || !pk_set_is_packs(files->set_names[set]))
			visible |= 1U << set;
	return (uint32_t)passing(&act, &condition->where, false) & visible & files->filled_sets;
}

static void note_file_condition(struct pk_files *files, const struct pk_rule *condition)
{
	struct pk_files_wanted *wanted = &files->wanted;

	for (enum pk_operation operation = PK_OP_OPEN; operation <= PK_OP_TRUNCATE; operation++) {
		bool can_read = operation == PK_OP_OPEN || operation == PK_OP_RENAME ||
				operation == PK_OP_LINK;
		uint32_t reads = can_read ? sets_wanted(files, condition, operation, false) : 0;
		uint32_t writes = sets_wanted(files, condition, operation, true);

		wanted->reads |= operation == PK_OP_OPEN ? reads : 0;
		wanted->writes[operation] |= writes;
		wanted->reads_too[operation] |= reads & ~writes;
		wanted->any |= reads | writes;
	}
}

static void note_condition(void *context, const struct pk_rule *condition)
{
	struct pk_files *files = context;
	const struct act plain_mode = {
		files, {{"event", PK_EVENT_CHMOD}, {"setuid", false}, {"setgid", false}}};

	if (condition->kinds & PK_KIND(PK_EVENT_FILE))
		note_file_condition(files, condition);
	if (condition->kinds & PK_KIND(PK_EVENT_CHMOD))
		files->wanted.modes |= S_ISUID | S_ISGID |
				       (passing(&plain_mode, &condition->where, false) ? 0111 : 0);
	files->wanted.devices |= !!(condition->kinds & PK_KIND(PK_EVENT_DEVICE));
}

static uint32_t wanted_strictly(const struct pk_files *files, const struct pk_rule *rule)
{
	struct pk_files alone = *files;

	if (rule->action == PK_ACTION_ALERT && !rule->denies && !rule->score &&
	    !pk_test_names(&rule->where, "novel"))
		return 0;
	alone.wanted = (struct pk_files_wanted){};
	for (size_t i = 0; i < pk_rule_conditions(rule); i++)
		note_condition(&alone, pk_rule_condition(rule, i));
	return alone.wanted.any;
}

void pk_files_derive_wanted(struct pk_policy *policy)
{
	for (size_t i = 0; i < policy->rules->count; i++)
		policy->files.wanted.strictly |=
			wanted_strictly(&policy->files, &policy->rules->items[i]);
	pk_policy_for_each_condition(policy, note_condition, &policy->files);
}
