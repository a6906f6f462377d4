#include "policy/reference.h"

#include <inttypes.h>

#include "base/text.h"
#include "model/describe.h"
#include "policy/rules.h"
#include "policy/shipped.h"

static const char *const type_names[] = {
	[PK_TYPE_BOOL] = "flag",	 [PK_TYPE_WORD] = "word",
	[PK_TYPE_COUNT] = "number",	 [PK_TYPE_SIZE] = "size",
	[PK_TYPE_DURATION] = "duration", [PK_TYPE_AMOUNT] = "number",
	[PK_TYPE_TEXT] = "text",	 [PK_TYPE_NAME] = "DNS name",
	[PK_TYPE_ADDR] = "address",	 [PK_TYPE_DEST] = "destination",
};

static void write_kinds(uint32_t kinds, struct pk_buf *out)
{
	const char *separator = "";

	for (size_t i = 0; i < PK_EVENT_KINDS; i++)
		if ((kinds & PK_KIND(i)) && pk_kinds[i].name)
			pk_buf_printf(out, "%s`%s`", PK_TAKE(separator, ", "), pk_kinds[i].name);
}

static void write_rule(const struct pk_rule *rule, struct pk_buf *out)
{
	const struct pk_node *description = pk_node_get(rule->node, "description");

	pk_buf_printf(out, "| `%s` | ", rule->id);
	for (size_t i = 0; i + 1 < rule->step_count; i++) {
		write_kinds(rule->steps[i].kinds, out);
		pk_buf_puts(out, ", then ");
	}
	write_kinds(rule->kinds, out);
	pk_buf_printf(out, " | %s | ", description ? description->text : "");
	pk_describe_number(PK_TYPE_COUNT, rule->count, out);
	if (rule->within != PK_FOREVER) {
		pk_buf_puts(out, " in ");
		pk_describe_number(PK_TYPE_DURATION, rule->within, out);
	}
	pk_buf_printf(out, " | %s", rule->denies ? "deny" : pk_action_names[rule->action] ?: "");
	pk_buf_puts(out, rule->call_only ? " the call" : "");
	if (rule->score)
		pk_buf_printf(out, "%sscore %" PRIu64, rule->action ? ", " : "", rule->score);
	pk_buf_puts(out, " |\n");
}

static void write_limits(const struct pk_policy *policy, struct pk_buf *out)
{
	const char *separator = "Limits: ";

	for (size_t i = 0; i < PK_RESOURCES; i++) {
		if (policy->limits.of[i] == PK_UNLIMITED)
			continue;
		pk_buf_printf(out, "%s`%s` ", PK_TAKE(separator, ", "), pk_resources[i].name);
		pk_describe_number(pk_resources[i].type, policy->limits.of[i], out);
	}
	pk_buf_puts(out, *separator == ',' ? ".\n" : "No limits.\n");
}

/* All but the first are shown by how they differ from it. */
static void write_policy(const struct pk_policy *policy, const struct pk_policy *first,
			 struct pk_buf *out)
{
	const struct pk_node *description = pk_node_get(policy->document, "description");
	const struct pk_node *inherited = first ? pk_node_get(first->document, "rules") : NULL;
	const char *head = "\n| Rule | On | Fires when | Count | Does |\n|---|---|---|---|---|\n";

	pk_buf_printf(out, "\n## The `%s` policy\n\n", policy->name);
	if (description)
		pk_buf_printf(out, "%s\n", description->text);
	if (first)
		pk_buf_printf(out, "Rules that are not listed are as in `%s`.\n", first->name);
	write_limits(policy, out);

	pk_node_for_each(node, pk_node_get(policy->document, "rules")) {
		const char *id = pk_node_get(node, "id")->text;
		const struct pk_rule *rule = NULL;

		if (pk_node_equal(node, pk_node_find(inherited, id)))
			continue;
		for (size_t i = 0; i < policy->rules->count; i++)
			if (policy->rules->items[i].node == node)
				rule = &policy->rules->items[i];
		pk_buf_puts(out, PK_TAKE(head, ""));
		if (rule)
			write_rule(rule, out);
		else
			pk_buf_printf(out, "| `%s` | | | | switched off |\n", id);
	}
}

static void write_fields(uint32_t kind, struct pk_buf *out)
{
	const char *head = "\n| Field | Type | Meaning |\n|---|---|---|\n";

	for (const struct pk_field *field = pk_fields; field->name; field++)
		if (kind == PK_ALL_KINDS ? field->kinds == kind
					 : field->kinds != PK_ALL_KINDS && (field->kinds & kind))
			pk_buf_printf(out, "%s| `%s` | %s | %s |\n", PK_TAKE(head, ""), field->name,
				      type_names[field->type], field->help);
}

int pk_reference_rules(struct pk_buf *out, struct pk_error *error)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *first = NULL;

	pk_buf_puts(out,
		    "# Rule reference\n\n"
		    "The shipped rules, and the events and fields that a rule can test.\n"
		    "[Policies](policy.md) explains how to write one. `make reference` makes this\n"
		    "page from the engine's tables.\n");
	for (const struct pk_shipped *shipped = pk_shipped; shipped->name; shipped++) {
		__cleanup(pk_policy_unrefp) struct pk_policy *policy = NULL;
		int r = pk_policy_load(shipped->name, NULL, &policy, error);

		if (r < 0)
			return r;
		write_policy(policy, first, out);
		if (!first)
			first = TAKE_PTR(policy);
	}

	pk_buf_puts(out, "\n## Fields of every event\n");
	write_fields(PK_ALL_KINDS, out);
	for (size_t i = 0; i < PK_EVENT_KINDS; i++) {
		if (!pk_kinds[i].name)
			continue;
		pk_buf_printf(out, "\n## `%s`\n\n%s\n", pk_kinds[i].name, pk_kinds[i].help);
		write_fields(PK_KIND(i), out);
	}
	return out->failed ? pk_fail(error, -ENOMEM, "out of memory") : 0;
}

static struct pk_node *emptied_enum(const struct pk_node *schema, const char *name)
{
	struct pk_node *list = pk_node_get(pk_node_get(pk_node_get(schema, "$defs"), name), "enum");

	if (list) {
		list->first = list->last = NULL;
		list->count = 0;
	}
	return list;
}

int pk_reference_schema(struct pk_buf *out, struct pk_error *error)
{
	__autoarena struct pk_arena arena = {};
	struct pk_node *schema;
	struct pk_node *events;
	struct pk_node *fields;
	bool whole;
	int r = pk_doc_parse(&arena, "schema", pk_shipped_schema, strlen(pk_shipped_schema),
			     &schema, error);

	if (r < 0)
		return r;
	events = emptied_enum(schema, "event");
	fields = emptied_enum(schema, "field");
	whole = events && fields;
	for (size_t i = 0; whole && i < PK_EVENT_KINDS; i++)
		whole = !pk_kinds[i].name ||
			pk_node_add_text(&arena, events, NULL, pk_kinds[i].name);
	for (const struct pk_field *field = pk_fields; whole && field->name; field++)
		whole = pk_node_add_text(&arena, fields, NULL, field->name);
	pk_node_print(schema, out);
	return whole && !out->failed ? 0 : pk_fail(error, -EINVAL, "cannot complete the schema");
}
