#include <inttypes.h>

#include "base/json.h"
#include "base/text.h"
#include "journal/format.h"
#include "tools/explain/explanation.h"

#define BAR_WIDTH 30

static void write_facts(const struct pk_explanation *explanation, struct pk_buf *out)
{
	for (const struct pk_explain_fact *fact = pk_explain_facts; fact->label; fact++) {
		__autobuf struct pk_buf value = {};

		fact->write(explanation, fact->path, &value);
		if (value.len)
			pk_buf_printf(out, "  %-12s %s\n", fact->label, value.data);
	}
}

static void write_tree(const struct pk_explanation *explanation, struct pk_buf *out)
{
	if (explanation->node_count)
		pk_buf_puts(out, "\nProcesses\n");
	for (size_t i = 0; i < explanation->node_count; i++) {
		const struct pk_tree_node *node = &explanation->tree[i];

		pk_buf_printf(out, "  %*s", (int)node->depth * 2, "");
		pk_explain_node(node, out);
		pk_buf_putc(out, '\n');
	}
}

static void write_section(const struct pk_explanation *explanation,
			  const struct pk_step_section *section, struct pk_buf *out)
{
	__autobuf struct pk_buf heading = {};

	pk_explain_heading(explanation, section, &heading);
	if (heading.len)
		pk_buf_printf(out, "  %s\n", heading.data);
	for (struct pk_step_group group = {}; pk_explain_next(section, &group);) {
		__autobuf struct pk_buf offset = {};

		if (group.skipped)
			pk_buf_printf(out, "  %10s  (%zu more)\n", "", group.skipped);
		pk_explain_offset(explanation, group.first->time, &offset);
		pk_buf_printf(out, "  %10s  ", pk_buf_str(&offset));
		pk_explain_group(&group, out);
		pk_buf_putc(out, '\n');
	}
}

static void write_steps(const struct pk_explanation *explanation, struct pk_buf *out)
{
	pk_buf_puts(out, "\nWhat led there\n");
	if (explanation->calls_omitted)
		pk_buf_printf(out, "  (earlier calls in which no rule fired: %zu)\n",
			      explanation->calls_omitted);
	for (size_t i = 0; i < explanation->section_count; i++)
		write_section(explanation, &explanation->sections[i], out);
}

static void write_score(const struct pk_explanation *explanation, struct pk_buf *out)
{
	double top = MAX(pk_get_number(explanation->verdict, "limit.score"), 1);
	bool titled = false;

	for (size_t i = 0; i < explanation->step_count; i++)
		top = MAX(top, pk_get_number(explanation->steps[i].json, "score"));
	for (size_t i = 0; i < explanation->step_count; i++) {
		const struct pk_timeline_step *step = &explanation->steps[i];
		double score = pk_get_number(step->json, "score");
		__autobuf struct pk_buf offset = {};

		if (!pk_get_count(step->json, "points"))
			continue;
		if (!PK_TAKE(titled, true))
			pk_buf_puts(out, "\nHow the score rose\n");
		pk_explain_offset(explanation, step->time, &offset);
		pk_buf_printf(out, "  %10s  %6.1f  ", pk_buf_str(&offset), score);
		for (int column = 0; column < BAR_WIDTH; column++)
			pk_buf_putc(out, column < score / top * BAR_WIDTH ? '#' : '.');
		pk_buf_printf(out, "  +%" PRIu64 " ", pk_get_count(step->json, "points"));
		pk_text_display(out, pk_get_text(step->json, "rule"));
		pk_buf_putc(out, '\n');
	}
}

void pk_explain_write_text(const struct pk_explanation *explanation, struct pk_buf *out)
{
	pk_explain_headline(explanation, out);
	pk_buf_puts(out, ":\n");
	pk_text_display(out, pk_get_text(explanation->verdict, "reason"));
	pk_buf_puts(out, "\n\n");
	write_facts(explanation, out);
	write_tree(explanation, out);
	write_steps(explanation, out);
	write_score(explanation, out);
}

/* cJSON would print controls above ASCII as they are. */
static void write_value(struct pk_buf *out, const char *key, const cJSON *value)
{
	const cJSON *item;

	if (cJSON_IsObject(value) || cJSON_IsArray(value)) {
		pk_json_raw(out, key, cJSON_IsObject(value) ? "{" : "[");
		cJSON_ArrayForEach(item, value)
			write_value(out, item->string, item);
		pk_buf_putc(out, cJSON_IsObject(value) ? '}' : ']');
	} else if (cJSON_IsNumber(value)) {
		pk_json_double(out, key, value->valuedouble);
	} else if (cJSON_IsBool(value)) {
		pk_json_bool(out, key, cJSON_IsTrue(value));
	} else {
		pk_json_string(out, key, cJSON_GetStringValue(value));
	}
}

/* The verdict's record, with `tree` and `timeline` added. */
void pk_explain_write_json(const struct pk_explanation *explanation, struct pk_buf *out)
{
	const cJSON *member;

	pk_json_object(out, NULL);
	cJSON_ArrayForEach(member, explanation->verdict)
		write_value(out, member->string, member);

	pk_json_array(out, "tree");
	for (size_t i = 0; i < explanation->node_count; i++) {
		const struct pk_tree_node *node = &explanation->tree[i];

		pk_json_object(out, NULL);
		pk_json_uint(out, "depth", node->depth);
		pk_json_uint(out, "twins", node->twins);
		pk_json_bool(out, "offender", node->offender);
		cJSON_ArrayForEach(member, node->process)
			if (member->string && !pk_streq(member->string, "ancestors"))
				write_value(out, member->string, member);
		pk_json_object_end(out);
	}
	pk_json_array_end(out);

	pk_json_array(out, "timeline");
	for (size_t i = 0; i < explanation->step_count; i++)
		if (explanation->steps[i].json != explanation->verdict)
			write_value(out, NULL, explanation->steps[i].json);
	pk_json_array_end(out);
	pk_json_uint(out, "timeline_omitted", explanation->omitted);
	pk_buf_puts(out, "}\n");
}
