/* The schema and the manual's reference stay in step with the loader and the tables. */
#include "engine/rig.h"

#include "base/fs.h"
#include "model/field.h"
#include "policy/reference.h"
#include "policy/shipped.h"
#include "recording/format.h"

#define CHOICES "the choices are: "
#define STRANGER "'~~~~~~~~~~~~~~~~'"

static void assert_up_to_date(const char *path, int (*write)(struct pk_buf *, struct pk_error *))
{
	__autobuf struct pk_buf saved = {};
	__autobuf struct pk_buf made = {};
	struct pk_error error;

	assert_int_equal(pk_fs_read(AT_FDCWD, path, PK_DOC_SIZE_MAX, &saved), 0);
	assert_int_equal(write(&made, &error), 0);
	if (!pk_streq(pk_buf_str(&saved), made.data))
		fail_msg("%s is out of date: run `make reference`", path);
}

static void the_saved_copies_are_up_to_date(void **state __maybe_unused)
{
	assert_up_to_date("docs/rules.md", pk_reference_rules);
	assert_up_to_date("rules/schema/policy.json", pk_reference_schema);
}

struct walk {
	const struct pk_node *definitions;
	struct pk_buf before; /* the text of a policy around the value at hand */
	struct pk_buf after;  /* from the outside in */
	int checked;
};

/* The loader lists all that it knows when it is given something far from any of it. */
static void assert_same_choices(struct walk *walk, const char *probe, const struct pk_node *listed)
{
	__autobuf struct pk_buf known = {};
	__autobuf struct pk_buf text = {};
	struct pk_policy *policy;
	struct pk_error error;
	const char *choices, *end;
	size_t covered = 0;

	pk_buf_printf(&text, "%s%s", pk_buf_str(&walk->before), probe);
	for (size_t i = walk->after.len; i > 0; i--)
		pk_buf_putc(&text, walk->after.data[i - 1]);
	assert_true(try_policy(text.data, &policy, &error) < 0);
	assert_has(error.text, CHOICES);
	choices = strstr(error.text, CHOICES) + strlen(CHOICES);
	end = strstr(choices, " (in phase") ?: strchr(choices, '\0');
	pk_buf_printf(&known, " %.*s,", (int)(end - choices), choices);

	pk_node_for_each(item, listed) {
		if (item->type == PK_NODE_NULL)
			continue;
		pk_buf_reset(&text);
		pk_buf_printf(&text, " %s,", item->key ?: item->text);
		assert_has(known.data, text.data);
		covered += text.len;
	}
	if (covered != known.len)
		fail_msg("rules/schema/policy.json lacks some of:%s", known.data);
	walk->checked++;
}

static void visit(struct walk *walk, const char *open, const char *close,
		  const struct pk_node *schema)
{
	const struct pk_node *reference = pk_node_get(schema, "$ref");
	size_t before = walk->before.len;
	size_t after = walk->after.len;
	const struct pk_node *properties;
	const struct pk_node *others;
	const char *brace = before || *open ? "{" : "";
	const char *end = *brace ? "}" : "";

	if (reference)
		schema = pk_node_get(walk->definitions, pk_text_basename(reference->text));
	properties = pk_node_get(schema, "properties");
	others = pk_node_get(schema, "additionalProperties");
	pk_buf_puts(&walk->before, open);
	pk_buf_puts(&walk->after, close);

	if (pk_node_get(schema, "enum")) {
		assert_same_choices(walk, STRANGER, pk_node_get(schema, "enum"));
	} else if (pk_node_get(schema, "items") && pk_streq(schema->key, "rules")) {
		visit(walk, "[", "]", pk_node_get(schema, "items"));
	} else if (others && !properties) {
		visit(walk, "{'name':", "}", others);
	} else if (others && others->type == PK_NODE_BOOL) {
		pk_buf_puts(&walk->before, brace);
		pk_buf_puts(&walk->after, end);
		if (pk_node_get(properties, "id"))
			pk_buf_puts(&walk->before, "'id':'fork-storm',");
		assert_same_choices(walk, STRANGER ":1", properties);
		pk_node_for_each(property, properties) {
			__autobuf struct pk_buf key = {};

			pk_buf_printf(&key, "'%s':", property->key);
			/* That is a format of its own, whose reader has its own tests. */
			if (!pk_streq(property->key, "baseline"))
				visit(walk, key.data, "", property);
		}
	}
	pk_buf_truncate(&walk->before, before);
	pk_buf_truncate(&walk->after, after);
}

static void the_schema_has_the_loaders_keys_and_words(void **state __maybe_unused)
{
	__autoarena struct pk_arena arena = {};
	struct pk_node *schema;
	struct walk walk = {};
	struct pk_error error;

	assert_int_equal(pk_doc_parse(&arena, "schema", pk_shipped_schema,
				      strlen(pk_shipped_schema), &schema, &error),
			 0);
	walk.definitions = pk_node_get(schema, "$defs");
	visit(&walk, "", "", schema);
	assert_true(walk.checked >= 11);
	pk_buf_release(&walk.before);
	pk_buf_release(&walk.after);
}

static void the_tables_are_sound(void **state __maybe_unused)
{
	size_t stored[PK_EVENT_KINDS] = {};

	for (const struct pk_field *field = pk_fields; field->name; field++) {
		assert_ptr_equal(pk_field_find(field->name), field);
		assert_true(field->get || field->storage);
		assert_int_equal(field->type == PK_TYPE_WORD, field->word != NULL);
		for (enum pk_event_kind kind = 0; kind < PK_EVENT_KINDS; kind++)
			stored[kind] += !field->flag && pk_field_is_stored(field, kind);
	}
	for (size_t kind = 0; kind < PK_EVENT_KINDS; kind++)
		assert_true(stored[kind] <= PK_LAYOUT_MAX);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_saved_copies_are_up_to_date),
		cmocka_unit_test(the_schema_has_the_loaders_keys_and_words),
		cmocka_unit_test(the_tables_are_sound),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
