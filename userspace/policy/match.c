#include <string.h>

#include "policy/rules.h"

bool pk_glob_matches(const char *pattern, const char *text)
{
	const char *after_star = NULL;
	const char *resume = NULL;

	while (*text) {
		bool escaped = pattern[0] == '\\' && pattern[1];

		if (*pattern == '*') {
			after_star = ++pattern;
			resume = text;
			if (!*pattern)
				return true;
		} else if (*pattern == '?' || pattern[escaped] == *text) {
			pattern += 1 + escaped;
			text++;
		} else if (after_star) {
			pattern = after_star;
			text = ++resume;
		} else {
			return false;
		}
	}
	return !pattern[strspn(pattern, "*")];
}

static int compare_text(const void *text, const void *pattern)
{
	return strcmp(text, ((const union pk_pattern *)pattern)->text);
}

static bool pattern_matches(enum pk_type type, const union pk_pattern *pattern,
			    const struct pk_value *value)
{
	if (pk_type_is_text(type))
		return pk_glob_matches(pattern->text, value->text);
	if (type == PK_TYPE_ADDR || type == PK_TYPE_DEST)
		return pk_dest_covers(&pattern->dest, &value->endpoint, value->text);
	return value->number >= pattern->least && value->number <= pattern->most;
}

static bool field_matches(const struct pk_test *test, struct pk_view *view)
{
	struct pk_value value;

	pk_field_for_each_match(&value, test->field, view) {
		if (test->sorted && bsearch(value.text, test->patterns, test->sorted,
					    sizeof(*test->patterns), compare_text))
			return true;
		for (size_t i = test->sorted; i < test->count; i++)
			if (pattern_matches(test->field->type, &test->patterns[i], &value))
				return true;
	}
	return false;
}

bool pk_test_matches(const struct pk_test *test, struct pk_view *view)
{
	bool decisive = test->op == PK_TEST_ANY;

	if (test->op == PK_TEST_FIELD)
		return field_matches(test, view) != test->negated;
	for (size_t i = 0; i < test->count; i++)
		if (pk_test_matches(&test->children[i], view) == decisive)
			return decisive != test->negated;
	return decisive == test->negated;
}

bool pk_test_accepts(const struct pk_test *test, uint64_t number)
{
	for (size_t i = 0; i < test->count; i++)
		if (number >= test->patterns[i].least && number <= test->patterns[i].most)
			return true;
	return false;
}

uint32_t pk_test_sets(const struct pk_test *test, const struct pk_files *files)
{
	uint32_t sets = 0;

	for (size_t set = 0; set < files->set_count; set++)
		for (size_t i = 0; i < test->count; i++)
			if (pk_glob_matches(test->patterns[i].text, files->set_names[set]))
				sets |= 1U << set;
	return sets;
}

bool pk_test_names(const struct pk_test *test, const char *field)
{
	if (test->op == PK_TEST_FIELD)
		return strcmp(test->field->name, field) == 0;
	for (size_t i = 0; i < test->count; i++)
		if (pk_test_names(&test->children[i], field))
			return true;
	return false;
}

static bool is_only_a_packs(const struct pk_event *event)
{
	const char *set = event->act.sets ?: "";

	if (event->kind != PK_EVENT_FILE || !(event->flags & PK_F_WATCHED))
		return false;
	for (size_t len; (len = strcspn(set, " ")); set += len + (set[len] != '\0'))
		if (!memchr(set, '.', len))
			return false;
	return true;
}

bool pk_condition_matches(const struct pk_rule *condition, struct pk_view *view)
{
	return condition->kinds & PK_KIND(view->event->kind) &&
	       (condition->sees_packs || !is_only_a_packs(view->event)) &&
	       pk_test_matches(&condition->where, view);
}
