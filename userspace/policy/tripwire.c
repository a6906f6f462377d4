/*
 * Finds the rules that a hook can decide alone. A rule's test is rewritten as alternatives, each a
 * conjunction of flags, one list of programs, one of syscalls, one of destinations, watched sets
 * and resources. -ENOTSUP means that it does not fit that form, and stays with the daemon.
 */
#include "base/text.h"
#include "policy/rules.h"

#define ALL_RESOURCES ((1U << PK_RESOURCES) - 1)

struct choices {
	struct pk_tripwire of[PK_TRIPWIRES_MAX];
	size_t count;
};

static int add(struct choices *choices, const struct pk_tripwire *wire)
{
	if ((wire->flags_set & wire->flags_clear) || !wire->resources)
		return 0;
	if (choices->count == PK_TRIPWIRES_MAX)
		return -ENOTSUP;
	choices->of[choices->count++] = *wire;
	return 0;
}

static int narrow_programs(struct pk_policy *policy, const struct pk_test *test, bool negated,
			   struct pk_tripwire *wire)
{
	if (wire->programs.count)
		return -ENOTSUP;
	wire->programs.items = PK_ARENA_NEW(&policy->arena, const char *, test->count);
	if (!wire->programs.items)
		return -ENOMEM;
	for (size_t i = 0; i < test->count; i++) {
		const char *text = test->patterns[i].text;
		const char *special = strpbrk(text, "*?\\/");

		if (!*text || strlen(text) >= PK_PROGRAM_MAX ||
		    (special && !pk_streq(special, "*")))
			return -ENOTSUP;
		wire->programs.items[i] = text;
	}
	wire->programs.count = test->count;
	wire->programs_negated = negated;
	return 0;
}

static int narrow_calls(struct pk_policy *policy, const struct pk_test *test,
			struct pk_tripwire *wire)
{
	wire->calls.items = PK_ARENA_NEW(&policy->arena, const char *, test->count);
	if (!wire->calls.items)
		return -ENOMEM;
	for (; wire->calls.count < test->count; wire->calls.count++)
		wire->calls.items[wire->calls.count] = test->patterns[wire->calls.count].text;
	return 0;
}

static int narrow_sets(const struct pk_files *files, const struct pk_test *test, bool negated,
		       struct pk_tripwire *wire)
{
	uint32_t sets = pk_test_sets(test, files);

	if (negated) {
		wire->sets_shunned |= sets;
		return 0;
	}
	if (wire->sets)
		return -ENOTSUP;
	wire->sets = sets;
	/* With no such set, it cannot match. */
	wire->resources = sets ? wire->resources : 0;
	return 0;
}

static int narrow_by_field(struct pk_policy *policy, const struct pk_test *test, bool negated,
			   struct pk_tripwire wire, struct choices *out)
{
	const struct pk_field *field = test->field;
	int r = 0;

	if (!(field->kinds & PK_KIND(wire.kind)) || !test->count)
		return negated ? add(out, &wire) : 0;
	if (pk_streq(field->name, "event"))
		return pk_test_accepts(test, wire.kind) != negated ? add(out, &wire) : 0;

	if (field->flag) {
		wire.flags_set |= pk_test_accepts(test, false) == negated ? field->flag : 0;
		wire.flags_clear |= pk_test_accepts(test, true) == negated ? field->flag : 0;
	} else if (pk_streq(field->name, "resource")) {
		for (unsigned int i = 0; i < PK_RESOURCES; i++)
			if (pk_test_accepts(test, i) == negated)
				wire.resources &= ~(1U << i);
	} else if (pk_streq(field->name, "program")) {
		r = narrow_programs(policy, test, negated, &wire);
	} else if (pk_streq(field->name, "syscall") && wire.kind == PK_EVENT_SYSCALL && !negated &&
		   !wire.calls.count) {
		r = narrow_calls(policy, test, &wire);
	} else if (pk_streq(field->name, "set")) {
		r = narrow_sets(&policy->files, test, negated, &wire);
	} else if (pk_streq(field->name, "dest") && !wire.dest &&
		   (wire.kind == PK_EVENT_CONNECT || wire.kind == PK_EVENT_SEND)) {
		wire.dest = test;
		wire.dest_negated = negated;
	} else {
		r = -ENOTSUP;
	}
	return r ?: add(out, &wire);
}

/* Adds to `out` the ways in which both `wire` and the test can hold. */
static int narrow(struct pk_policy *policy, const struct pk_test *test, bool negated,
		  const struct pk_tripwire *wire, struct choices *out)
{
	struct choices held = {.of = {*wire}, .count = 1};
	int r = 0;

	negated ^= test->negated;
	if (test->op == PK_TEST_FIELD)
		return narrow_by_field(policy, test, negated, *wire, out);
	if ((test->op == PK_TEST_ANY) != negated) {
		for (size_t i = 0; !r && i < test->count; i++)
			r = narrow(policy, &test->children[i], negated, wire, out);
		return r;
	}

	for (size_t i = 0; !r && i < test->count; i++) {
		struct choices next = {};

		for (size_t j = 0; !r && j < held.count; j++)
			r = narrow(policy, &test->children[i], negated, &held.of[j], &next);
		held = next;
	}
	for (size_t i = 0; !r && i < held.count; i++)
		r = add(out, &held.of[i]);
	return r;
}

static int add_list(struct pk_policy *policy, struct pk_tripwire *wire)
{
	const struct pk_test *test = wire->dest;
	struct pk_dests *list = &policy->step_lists[policy->step_list_count];

	for (size_t i = 0; i < policy->tripwire_count; i++) {
		if (policy->tripwires[i].dest == test) {
			wire->list = policy->tripwires[i].list;
			return 0;
		}
	}
	if (policy->step_list_count == PK_STEP_LISTS_MAX)
		return -ENOTSUP;
	list->items = PK_ARENA_NEW(&policy->arena, struct pk_dest, test->count);
	if (!list->items)
		return -ENOMEM;
	for (list->count = 0; list->count < test->count; list->count++)
		list->items[list->count] = test->patterns[list->count].dest;
	wire->list = (uint8_t)policy->step_list_count++;
	return 0;
}

/* `condition` is the rule, or a step of it. Adds the bits of the tripwires that it makes to `made`.
 */
static int derive(struct pk_policy *policy, const struct pk_rule *rule,
		  const struct pk_rule *condition, enum pk_event_kind kind, uint32_t *made)
{
	struct pk_tripwire any = {.rule = rule->id,
				  .kind = kind,
				  .call_only = rule->call_only,
				  .denies = rule->denies,
				  .sees_packs = condition->sees_packs,
				  .flags_clear = pk_kinds[kind].ignored,
				  .resources = ALL_RESOURCES};
	struct choices choices = {};
	int r = pk_kinds[kind].unhooked ? -ENOTSUP
					: narrow(policy, &condition->where, false, &any, &choices);

	if (r == 0 && policy->tripwire_count + choices.count > PK_TRIPWIRES_MAX)
		return -ENOTSUP;
	/* The hooks look destinations up only for what must be refused before it leaves. */
	for (size_t i = 0; i < choices.count && !rule->step_count && !rule->denies; i++)
		r = r ?: choices.of[i].dest ? -ENOTSUP : 0;
	for (size_t i = 0; r == 0 && i < choices.count; i++) {
		struct pk_tripwire *wire = &choices.of[i];

		wire->resources = kind == PK_EVENT_LIMIT ? wire->resources : 0;
		r = wire->dest ? add_list(policy, wire) : 0;
		*made |= 1U << policy->tripwire_count;
		policy->tripwires[policy->tripwire_count++] = *wire;
	}
	return r;
}

/* Only userspace can tell a denied lookup from a step in a search. */
static int derive_step(struct pk_policy *policy, const struct pk_rule *rule,
		       const struct pk_rule *step, uint32_t *made)
{
	int r = step->kinds & PK_KIND(PK_EVENT_LOOKUP) ? -ENOTSUP : 0;

	for (enum pk_event_kind kind = 0; r == 0 && kind < PK_EVENT_KINDS; kind++)
		if (step->kinds & PK_KIND(kind))
			r = derive(policy, rule, step, kind, made);
	return r;
}

/* All of it, or none. A plain rule that denies is a sequence of one step. */
static int derive_sequence(struct pk_policy *policy, struct pk_rule *rule)
{
	size_t tripwires = policy->tripwire_count, lists = policy->step_list_count;
	struct pk_wired_sequence sequence = {.rule = rule};
	int r = policy->sequence_count < PK_SEQUENCES_MAX ? 0 : -ENOTSUP;

	/* In the kernel, a process has only its own copy of what its parent had done. */
	if (rule->same == PK_SAME_LINEAGE && rule->step_count > 2)
		r = -ENOTSUP;
	for (size_t i = 0; r == 0 && i < pk_rule_conditions(rule); i++)
		r = derive_step(policy, rule, pk_rule_condition(rule, i), &sequence.steps[i]);
	rule->wired = r == 0;
	if (rule->wired) {
		policy->sequences[policy->sequence_count++] = sequence;
		return 0;
	}
	policy->tripwire_count = tripwires;
	while (policy->step_list_count > lists)
		policy->step_lists[--policy->step_list_count] = (struct pk_dests){};
	return r;
}

static int derive_plain(struct pk_policy *policy, struct pk_rule *rule)
{
	uint32_t made = 0;

	for (enum pk_event_kind kind = 0; kind < PK_EVENT_KINDS; kind++)
		if (rule->kinds & PK_KIND(kind) &&
		    derive(policy, rule, rule, kind, &made) == -ENOMEM)
			return -ENOMEM;
	rule->wired = made;
	return 0;
}

int pk_tripwires_derive(struct pk_doc_reader *reader)
{
	struct pk_policy *policy = reader->policy;
	struct pk_rule *end;
	int r = 0;

	if (!policy->rules->count)
		return 0;
	end = policy->rules->items + policy->rules->count;
	/* A kill can be left to the daemon, and a refusal cannot. So those come first. */
	for (struct pk_rule *rule = policy->rules->items; r == 0 && rule < end; rule++) {
		r = rule->denies ? derive_sequence(policy, rule) : 0;
		if (r == -ENOTSUP)
			return pk_read_fail(
				reader, rule->node,
				"rule \"%s\" cannot deny, as the kernel cannot decide it: a step may "
				"test only flags, \"program\", \"set\", \"syscall\" and \"dest\", a "
				"lineage has two steps, and at most %d such rules fit",
				rule->id, PK_SEQUENCES_MAX);
	}
	for (struct pk_rule *rule = policy->rules->items; r != -ENOMEM && rule < end; rule++)
		if (rule->action == PK_ACTION_KILL && rule->count == 1)
			r = rule->step_count ? derive_sequence(policy, rule)
					     : derive_plain(policy, rule);
	return r == -ENOMEM ? pk_read_no_memory(reader) : 0;
}
