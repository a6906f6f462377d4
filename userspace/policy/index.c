/* Keeps the cost of an event apart from the number of rules. */
#include "policy/rules.h"

#define SET_WORDS (PK_RULES_MAX / 64)

struct key {
	const void *bytes;
	size_t len;
};

static void set_add(struct pk_rule_set *set, size_t rule)
{
	set->words[rule / 64] |= UINT64_C(1) << (rule % 64);
}

/* The one value that a pattern matches; no bytes if it matches more. */
static struct key pattern_key(enum pk_type type, const union pk_pattern *pattern)
{
	if (pk_type_is_text(type))
		return (struct key){pattern->glob ? NULL : pattern->text, strlen(pattern->text)};
	if (type == PK_TYPE_ADDR || type == PK_TYPE_DEST)
		return (struct key){pattern->dest.cidr.bits == 128 ? &pattern->dest.cidr.addr
								   : NULL,
				    sizeof(struct pk_addr)};
	return (struct key){pattern->least == pattern->most ? &pattern->least : NULL,
			    sizeof(pattern->least)};
}

static struct key value_key(enum pk_type type, const struct pk_value *value)
{
	if (pk_type_is_text(type))
		return (struct key){value->text, strlen(value->text)};
	if (type == PK_TYPE_ADDR || type == PK_TYPE_DEST)
		return (struct key){&value->endpoint.addr, sizeof(struct pk_addr)};
	return (struct key){&value->number, sizeof(value->number)};
}

static bool can_guard(const struct pk_test *test)
{
	if (test->op != PK_TEST_FIELD || test->negated || test->field->type == PK_TYPE_BOOL)
		return false;
	for (size_t i = 0; i < test->count; i++)
		if (!pattern_key(test->field->type, &test->patterns[i]).bytes)
			return false;
	return true;
}

static int add_guard(struct pk_arena *arena, struct pk_rule_index *index,
		     const struct pk_test *test, size_t rule)
{
	struct pk_guard *guard = index->guards;

	while (guard && guard->field != test->field)
		guard = guard->next;
	if (!guard) {
		guard = PK_ARENA_NEW(arena, struct pk_guard, 1);
		if (!guard)
			return -ENOMEM;
		*guard = (struct pk_guard){.next = index->guards, .field = test->field};
		index->guards = guard;
	}

	for (size_t i = 0; i < test->count; i++) {
		struct key key = pattern_key(test->field->type, &test->patterns[i]);
		struct pk_guard_entry *entry;

		if (!key.bytes)
			return -EINVAL;
		HASH_FIND(hh, guard->entries, key.bytes, key.len, entry);
		if (!entry) {
			entry = PK_ARENA_NEW(arena, struct pk_guard_entry, 1);
			if (!entry)
				return -ENOMEM;
			HASH_ADD_KEYPTR(hh, guard->entries, key.bytes, key.len, entry);
			if (!PK_HASH_ADDED(entry->hh))
				return -ENOMEM;
		}
		set_add(&entry->rules, rule);
	}
	return 0;
}

static int add_rule(struct pk_arena *arena, struct pk_rule_index *index, uint32_t kind,
		    const struct pk_test *where, size_t rule)
{
	const struct pk_test *guard = NULL;

	for (size_t i = 0; i < where->count; i++) {
		const struct pk_test *test = &where->children[i];

		if (test->op != PK_TEST_FIELD || !(test->field->kinds & kind))
			continue;
		if (test->field->flag && test->count == 1) {
			bool wanted = (test->patterns[0].least != 0) != test->negated;

			index->flags |= test->field->flag;
			set_add(&index->ruled_out[__builtin_ctz(test->field->flag)][!wanted], rule);
		}
		/* A port or a protocol narrows less than a name does. */
		if (can_guard(test) && (!guard || (!pk_type_is_text(guard->field->type) &&
						   pk_type_is_text(test->field->type))))
			guard = test;
	}
	if (guard)
		return add_guard(arena, index, guard, rule);
	set_add(&index->unguarded, rule);
	return 0;
}

int pk_rules_index(struct pk_doc_reader *reader)
{
	struct pk_rules *rules = reader->policy->rules;

	for (size_t kind = 0; kind < PK_EVENT_KINDS; kind++) {
		if (!(reader->policy->kinds & PK_KIND(kind)))
			continue;
		rules->index[kind] = PK_ARENA_NEW(reader->arena, struct pk_rule_index, 1);
		if (!rules->index[kind])
			return pk_read_no_memory(reader);
		for (size_t i = 0; i < rules->count; i++) {
			const struct pk_rule *rule = &rules->items[i];
			/* No one test narrows all steps, nor what the hooks have decided. */
			const struct pk_test *where = rule->step_count || rule->denies
							      ? &(const struct pk_test){}
							      : &rule->where;

			if (pk_rule_kinds(rule) & PK_KIND(kind) &&
			    add_rule(reader->arena, rules->index[kind], PK_KIND(kind), where, i) <
				    0)
				return pk_read_no_memory(reader);
		}
	}
	return 0;
}

void pk_rules_release(struct pk_rules *rules)
{
	for (size_t kind = 0; rules && kind < PK_EVENT_KINDS; kind++) {
		struct pk_guard *guard = rules->index[kind] ? rules->index[kind]->guards : NULL;

		for (; guard; guard = guard->next)
			HASH_CLEAR(hh, guard->entries);
	}
}

void pk_rules_candidates(const struct pk_rules *rules, struct pk_view *view,
			 struct pk_rule_set *candidates)
{
	const struct pk_rule_index *index = rules->index[view->event->kind];
	struct pk_value value;

	*candidates = index ? index->unguarded : (struct pk_rule_set){};
	if (!index)
		return;

	for (const struct pk_guard *guard = index->guards; guard; guard = guard->next) {
		pk_field_for_each_match(&value, guard->field, view) {
			struct key key = value_key(guard->field->type, &value);
			const struct pk_guard_entry *entry;

			HASH_FIND(hh, guard->entries, key.bytes, key.len, entry);
			for (size_t i = 0; entry && i < SET_WORDS; i++)
				candidates->words[i] |= entry->rules.words[i];
		}
	}
	for (uint32_t flags = index->flags; flags; flags &= flags - 1) {
		int bit = __builtin_ctz(flags);
		const struct pk_rule_set *out =
			&index->ruled_out[bit][view->event->flags >> bit & 1];

		for (size_t i = 0; i < SET_WORDS; i++)
			candidates->words[i] &= ~out->words[i];
	}
}
