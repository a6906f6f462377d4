/* Compiles a rule's `where` to a tree of tests. */
#include <ctype.h>

#include "base/text.h"
#include "policy/rules.h"
#include "policy/sections.h"
#include "policy/shipped.h"

#define FIELDS_MAX 256
#define WORDS_MAX 1024

int pk_read_field(struct pk_doc_reader *reader, const struct pk_place *place, const char *name,
		  uint32_t kinds, const struct pk_field **field)
{
	const struct pk_field *found = pk_field_find(name);
	const char *names[FIELDS_MAX];
	struct pk_strings known = {names, 0};
	__autobuf struct pk_buf owners = {};

	/* With no kinds, the rule lacks its "on", which is the fault to report. */
	kinds = kinds ?: UINT32_MAX;
	if (found && (found->kinds & kinds)) {
		*field = found;
		return 0;
	}
	if (found) {
		for (size_t i = 0; i < PK_EVENT_KINDS; i++)
			if ((found->kinds & PK_KIND(i)) && pk_kinds[i].name)
				pk_buf_printf(&owners, "%s%s", owners.len ? ", " : "",
					      pk_kinds[i].name);
		pk_doc_fail(reader->error, place, "\"%s\" is a field of these events only: %s",
			    name, pk_buf_str(&owners));
		return -EINVAL;
	}
	for (const struct pk_field *f = pk_fields; f->name && known.count < FIELDS_MAX; f++)
		if (f->kinds & kinds)
			names[known.count++] = f->name;
	pk_read_unknown(reader, place, "field", name, &known);
	return -EINVAL;
}

static int read_word(struct pk_doc_reader *reader, const struct pk_node *node,
		     const struct pk_field *field, uint64_t *number)
{
	const char *words[WORDS_MAX];
	int r;

	if (node->type == PK_NODE_NUMBER)
		return pk_read_count(reader, node, number);
	for (size_t i = 0; i < WORDS_MAX; i++)
		words[i] = field->word(i);
	r = pk_read_choice(reader, node, field->name, words, WORDS_MAX);
	if (r < 0)
		return r;
	*number = (uint64_t)r;
	return 0;
}

int pk_read_number(struct pk_doc_reader *reader, const struct pk_node *node,
		   const struct pk_field *field, enum pk_type type, uint64_t *number)
{
	switch (type) {
	case PK_TYPE_BOOL:
		*number = node->truth;
		return pk_read_expect(reader, node, PK_NODE_BOOL);
	case PK_TYPE_SIZE:
		return pk_read_size(reader, node, number);
	case PK_TYPE_DURATION:
		return pk_read_duration(reader, node, number);
	case PK_TYPE_WORD:
		return read_word(reader, node, field, number);
	default:
		return pk_read_count(reader, node, number);
	}
}

static int read_bounds(struct pk_doc_reader *reader, const struct pk_node *node,
		       const struct pk_field *field, union pk_pattern *pattern)
{
	static const struct pk_key keys[] = {
		{.name = "min"},   {.name = "max"}, {.name = "above"},
		{.name = "below"}, {.name = "not"}, {},
	};
	int r = pk_read_object(reader, node, keys, NULL);

	if (r < 0)
		return r;
	pattern->most = UINT64_MAX;
	pk_node_for_each(bound, node) {
		bool strict = pk_streq(bound->key, "above") || pk_streq(bound->key, "below");
		uint64_t value = 0;

		if (bound->type == PK_NODE_NULL)
			continue;
		if (pk_streq(bound->key, "not"))
			return pk_read_fail(reader, bound,
					    "\"not\" stands alone, around the whole test");
		if (!pk_type_is_ordered(field->type))
			return pk_read_fail(reader, bound,
					    "\"%s\" is no number, so it takes no \"%s\"",
					    field->name, bound->key);
		r = pk_read_number(reader, bound, field, field->type, &value);
		if (r < 0)
			return r;
		if (pk_streq(bound->key, "min") || pk_streq(bound->key, "above"))
			pattern->least = MAX(pattern->least, value + strict);
		else if (value < strict)
			return pk_read_fail(reader, bound, "nothing is below zero");
		else
			pattern->most = MIN(pattern->most, value - strict);
	}
	if (!pk_type_is_ordered(field->type) || !node->count)
		return pk_read_fail(reader, node, "this object tests nothing");
	return 0;
}

static int read_text(struct pk_doc_reader *reader, const struct pk_node *node, enum pk_type type,
		     union pk_pattern *pattern)
{
	int r = pk_read_string(reader, node, &pattern->text);
	char *name;

	if (r < 0)
		return r;
	pattern->glob = strpbrk(node->text, "*?\\");
	if (type != PK_TYPE_NAME)
		return 0;

	name = pk_arena_strdup(reader->arena, node->text);
	if (!name)
		return pk_read_no_memory(reader);
	pattern->text = name;
	for (; *name; name++)
		*name = (char)(*name == '.' && !name[1] ? '\0' : tolower((unsigned char)*name));
	return 0;
}

static int read_pattern(struct pk_doc_reader *reader, const struct pk_node *node,
			const struct pk_field *field, union pk_pattern *pattern)
{
	int r;

	if (node->type == PK_NODE_OBJECT)
		return read_bounds(reader, node, field, pattern);
	switch (field->type) {
	case PK_TYPE_TEXT:
	case PK_TYPE_NAME:
		return read_text(reader, node, field->type, pattern);
	case PK_TYPE_ADDR:
		pattern->dest.last_port = UINT16_MAX;
		if (node->type != PK_NODE_STRING ||
		    pk_cidr_parse(node->text, &pattern->dest.cidr) < 0)
			return pk_read_mismatch(reader, node, "an address or a CIDR");
		return 0;
	case PK_TYPE_DEST:
		return pk_read_dest(reader, node, &pattern->dest);
	default:
		r = pk_read_number(reader, node, field, field->type, &pattern->least);
		pattern->most = pattern->least;
		return r;
	}
}

static int plain_text_first(const void *left, const void *right)
{
	const union pk_pattern *a = left;
	const union pk_pattern *b = right;

	return a->glob != b->glob ? a->glob - b->glob : strcmp(a->text, b->text);
}

static bool has_text(const struct pk_buf *patterns, const char *text)
{
	for (size_t at = 0; at < patterns->len; at += sizeof(union pk_pattern))
		if (pk_streq(((const union pk_pattern *)(patterns->data + at))->text, text))
			return true;
	return false;
}

/* A program or a path also stands for what it leads to. */
static int add_targets(struct pk_doc_reader *reader, struct pk_test *test)
{
	enum pk_naming naming = test->field->naming;
	__autobuf struct pk_buf all = {};

	pk_buf_append(&all, test->patterns, test->count * sizeof(*test->patterns));
	for (size_t i = 0; i < test->count; i++) {
		const char *name = test->patterns[i].text;
		const struct pk_link *link = NULL;
		int r = 0;

		if ((*name == '/') == (naming != PK_NAMES_PROGRAM))
			r = pk_read_ask_link(
				reader, naming == PK_NAMES_FILE ? PK_LINK_PATH : PK_LINK_PROGRAM,
				name, false, &link);
		if (r < 0)
			return r;
		for (size_t j = 0; link && j < link->targets.count; j++) {
			union pk_pattern target = {.text = link->targets.items[j]};

			if (naming == PK_NAMES_PROGRAM)
				target.text = pk_text_basename(target.text);
			target.glob = strpbrk(target.text, "*?\\");
			if (!has_text(&all, target.text))
				pk_buf_append(&all, &target, sizeof(target));
		}
	}
	test->count = all.len / sizeof(*test->patterns);
	test->patterns = pk_read_keep(reader, &all);
	return test->patterns ? 0 : pk_read_no_memory(reader);
}

static int read_field_test(struct pk_doc_reader *reader, const struct pk_node *node,
			   struct pk_test *test)
{
	const struct pk_node *inner;
	const struct pk_node *item;

	while (node->count == 1 && (inner = pk_node_get(node, "not"))) {
		test->negated = !test->negated;
		node = inner;
	}
	item = node->type == PK_NODE_LIST ? node->first : node;
	test->op = PK_TEST_FIELD;
	test->count = node->type == PK_NODE_LIST ? node->count : 1;
	test->patterns = PK_ARENA_NEW(reader->arena, union pk_pattern, test->count);
	if (!test->patterns)
		return pk_read_no_memory(reader);
	for (size_t i = 0; i < test->count; i++, item = item->next) {
		int r = read_pattern(reader, item, test->field, &test->patterns[i]);

		if (r < 0)
			return r;
	}

	/* The shipped rules have the real names already. */
	if (test->field->naming && !pk_shipped_has_file(node->place.file) &&
	    add_targets(reader, test) < 0)
		return -ENOMEM;
	if (pk_type_is_text(test->field->type)) {
		qsort(test->patterns, test->count, sizeof(*test->patterns), plain_text_first);
		while (test->sorted < test->count && !test->patterns[test->sorted].glob)
			test->sorted++;
	}
	return 0;
}

static int read_group(struct pk_doc_reader *reader, const struct pk_node *node,
		      enum pk_node_type type, struct pk_rule *rule, struct pk_test *test);

static int read_member(struct pk_doc_reader *reader, const struct pk_node *member,
		       struct pk_rule *rule, struct pk_test *test)
{
	int r;

	if (!member->key || pk_streq(member->key, "not")) {
		test->negated = member->key;
		return read_group(reader, member, PK_NODE_OBJECT, rule, test);
	}
	if (pk_streq(member->key, "any") || pk_streq(member->key, "all")) {
		test->op = pk_streq(member->key, "any") ? PK_TEST_ANY : PK_TEST_ALL;
		return read_group(reader, member, PK_NODE_LIST, rule, test);
	}
	r = pk_read_field(reader, &member->key_place, member->key, rule->kinds, &test->field);
	if (r < 0)
		return r;
	rule->flags_tested |= test->field->flag;
	rule->sees_packs |= pk_streq(test->field->name, "set");
	return read_field_test(reader, member, test);
}

/* Null takes an inherited test away, so it need only name one that could exist. */
static int check_removed(struct pk_doc_reader *reader, const struct pk_node *member)
{
	const struct pk_field *field;

	if (pk_streq(member->key, "not") || pk_streq(member->key, "any") ||
	    pk_streq(member->key, "all"))
		return 0;
	return pk_read_field(reader, &member->key_place, member->key, UINT32_MAX, &field);
}

static int read_group(struct pk_doc_reader *reader, const struct pk_node *node,
		      enum pk_node_type type, struct pk_rule *rule, struct pk_test *test)
{
	int r = pk_read_expect(reader, node, type);

	test->children = PK_ARENA_NEW(reader->arena, struct pk_test, node->count);
	if (!test->children)
		return pk_read_no_memory(reader);
	pk_node_for_each(member, node) {
		if (member->key && member->type == PK_NODE_NULL)
			r = r ?: check_removed(reader, member);
		else
			r = r ?: read_member(reader, member, rule, &test->children[test->count++]);
	}
	return r;
}

int pk_read_where(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_rule *rule = target;

	return read_group(reader, node, PK_NODE_OBJECT, rule, &rule->where);
}
