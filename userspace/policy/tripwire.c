/*
 * Finds the rules that a hook can decide alone. A rule's test is rewritten as alternatives, each a
 * conjunction of flags, one list of programs, one of syscalls and a set of resources. -ENOTSUP
 * means that it does not fit that form, and stays with the daemon.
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

static bool accepts(const struct pk_test *test, uint64_t number)
{
	for (size_t i = 0; i < test->count; i++)
		if (number >= test->patterns[i].least && number <= test->patterns[i].most)
			return true;
	return false;
}

static int narrow_programs(struct pk_arena *arena, const struct pk_test *test, bool negated,
			   struct pk_tripwire *wire)
{
	if (wire->programs.count)
		return -ENOTSUP;
	wire->programs.items = PK_ARENA_NEW(arena, const char *, test->count);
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

static int narrow_calls(struct pk_arena *arena, const struct pk_test *test,
			struct pk_tripwire *wire)
{
	wire->calls.items = PK_ARENA_NEW(arena, const char *, test->count);
	if (!wire->calls.items)
		return -ENOMEM;
	for (; wire->calls.count < test->count; wire->calls.count++)
		wire->calls.items[wire->calls.count] = test->patterns[wire->calls.count].text;
	return 0;
}

static int narrow_by_field(struct pk_arena *arena, const struct pk_test *test, bool negated,
			   struct pk_tripwire wire, struct choices *out)
{
	const struct pk_field *field = test->field;
	int r = 0;

	if (!(field->kinds & PK_KIND(wire.kind)) || !test->count)
		return negated ? add(out, &wire) : 0;
	if (pk_streq(field->name, "event"))
		return accepts(test, wire.kind) != negated ? add(out, &wire) : 0;

	if (field->flag) {
		wire.flags_set |= accepts(test, false) == negated ? field->flag : 0;
		wire.flags_clear |= accepts(test, true) == negated ? field->flag : 0;
	} else if (pk_streq(field->name, "resource")) {
		for (unsigned int i = 0; i < PK_RESOURCES; i++)
			if (accepts(test, i) == negated)
				wire.resources &= ~(1U << i);
	} else if (pk_streq(field->name, "program")) {
		r = narrow_programs(arena, test, negated, &wire);
	} else if (pk_streq(field->name, "syscall") && wire.kind == PK_EVENT_SYSCALL && !negated &&
		   !wire.calls.count) {
		r = narrow_calls(arena, test, &wire);
	} else {
		r = -ENOTSUP;
	}
	return r ?: add(out, &wire);
}

/* Adds to `out` the ways in which both `wire` and the test can hold. */
static int narrow(struct pk_arena *arena, const struct pk_test *test, bool negated,
		  const struct pk_tripwire *wire, struct choices *out)
{
	struct choices held = {.of = {*wire}, .count = 1};
	int r = 0;

	negated ^= test->negated;
	if (test->op == PK_TEST_FIELD)
		return narrow_by_field(arena, test, negated, *wire, out);
	if ((test->op == PK_TEST_ANY) != negated) {
		for (size_t i = 0; !r && i < test->count; i++)
			r = narrow(arena, &test->children[i], negated, wire, out);
		return r;
	}

	for (size_t i = 0; !r && i < test->count; i++) {
		struct choices next = {};

		for (size_t j = 0; !r && j < held.count; j++)
			r = narrow(arena, &test->children[i], negated, &held.of[j], &next);
		held = next;
	}
	for (size_t i = 0; !r && i < held.count; i++)
		r = add(out, &held.of[i]);
	return r;
}

static int derive(struct pk_policy *policy, const struct pk_rule *rule, enum pk_event_kind kind)
{
	struct pk_tripwire any = {.rule = rule->id,
				  .kind = kind,
				  .call_only = rule->call_only,
				  .flags_clear = pk_kinds[kind].ignored,
				  .resources = ALL_RESOURCES};
	struct choices choices = {};
	int r = narrow(&policy->arena, &rule->where, false, &any, &choices);

	if (r < 0 || policy->tripwire_count + choices.count > PK_TRIPWIRES_MAX)
		return r == -ENOMEM ? r : 0;
	for (size_t i = 0; i < choices.count; i++) {
		if (kind != PK_EVENT_LIMIT)
			choices.of[i].resources = 0;
		policy->tripwires[policy->tripwire_count++] = choices.of[i];
	}
	return 0;
}

int pk_tripwires_derive(struct pk_doc_reader *reader)
{
	const struct pk_rules *rules = reader->policy->rules;

	for (size_t i = 0; i < rules->count; i++) {
		const struct pk_rule *rule = &rules->items[i];

		if (rule->action != PK_ACTION_KILL || rule->count > 1)
			continue;
		for (enum pk_event_kind kind = 0; kind < PK_EVENT_KINDS; kind++)
			if ((rule->kinds & PK_KIND(kind)) && !pk_kinds[kind].unhooked &&
			    derive(reader->policy, rule, kind) < 0)
				return pk_read_no_memory(reader);
	}
	return 0;
}
