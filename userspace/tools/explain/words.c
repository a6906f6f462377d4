/* The sentences that the text and the page share. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "journal/format.h"
#include "tools/explain/explanation.h"

void pk_explain_headline(const struct pk_explanation *explanation, struct pk_buf *out)
{
	const char *would = pk_get_text(explanation->verdict, "would");

	if (pk_verdict_is_on_call(explanation->verdict)) {
		pk_buf_puts(out, "call ");
		pk_format_call(out, pk_get(explanation->verdict, "call"));
		pk_buf_puts(out, " of ");
	}
	pk_text_display(out, pk_get_text(explanation->verdict, "sandbox.name"));
	if (explanation->type != PK_RECORD_ALERT)
		pk_buf_puts(out,
			    explanation->type == PK_RECORD_KILL ? " was killed" : " was frozen");
	else if (*would)
		pk_buf_printf(out, " would have been %s",
			      pk_streq(would, "kill") ? "killed" : "frozen");
	else
		pk_buf_puts(out, " raised an alert");
	pk_buf_puts(out, " for ");
	pk_text_display(out, pk_get_text(explanation->verdict, "rule"));
}

void pk_explain_heading(const struct pk_explanation *explanation,
			const struct pk_step_section *section, struct pk_buf *out)
{
	if (section->call) {
		pk_buf_puts(out, "Call ");
		pk_format_call(out, section->call);
	} else if (explanation->section_count > 1) {
		pk_buf_puts(out, "In no call");
	}
}

void pk_explain_node(const struct pk_tree_node *node, struct pk_buf *out)
{
	pk_buf_printf(out, "%" PRIu64 " ", pk_get_count(node->process, "pid"));
	pk_format_command(out, node->process);
	if (node->twins)
		pk_buf_printf(out, "  (and %zu like it)", node->twins);
	if (node->offender)
		pk_buf_puts(out, "  <- did it");
}

void pk_explain_offset(const struct pk_explanation *explanation, uint64_t time, struct pk_buf *out)
{
	uint64_t distance = MAX(time, explanation->time) - MIN(time, explanation->time);
	char text[PK_UNITS_TEXT];

	if (distance < PK_USEC)
		pk_buf_putc(out, '0');
	else if (distance >= PK_MSEC && distance < 100 * PK_SEC)
		pk_buf_printf(out, "%c%.3f s", time < explanation->time ? '-' : '+',
			      (double)distance / PK_SEC);
	else
		pk_buf_printf(out, "%c%s", time < explanation->time ? '-' : '+',
			      pk_units_duration(distance, text));
}

static void write_step(const struct pk_timeline_step *step, struct pk_buf *out)
{
	const struct pk_record record = {.type = step->type, .json = (cJSON *)step->json};

	if (step->type != PK_RECORD_EVENT)
		pk_buf_printf(out, "%s%s: ", pk_record_type_name(step->type),
			      pk_record_is_call_kill(&record) ? " of the call" : "");
	if (pk_get_count(step->json, "step"))
		pk_buf_printf(out, "step %" PRIu64 ": ", pk_get_count(step->json, "step"));
	if (step->type == PK_RECORD_START)
		pk_buf_puts(out, "picket began to watch");
	else
		pk_format_within_call(out, &record);
}

static bool are_alike(const struct pk_timeline_step *a, const struct pk_timeline_step *b)
{
	__autobuf struct pk_buf first = {};
	__autobuf struct pk_buf second = {};

	write_step(a, &first);
	write_step(b, &second);
	return pk_streq(pk_buf_str(&first), pk_buf_str(&second)) &&
	       !pk_get_count(a->json, "points") && !pk_get_count(b->json, "points");
}

bool pk_explain_next(const struct pk_step_section *section, struct pk_step_group *group)
{
	const struct pk_timeline_step *end = section->steps + section->count;
	const struct pk_timeline_step *next = group->last ? group->last + 1 : section->steps;

	/* Whatever scored, was a step of a sequence or was a verdict is shown, however long ago. */
	for (group->skipped = 0; end - next > PK_STEPS_SHOWN; next++, group->skipped++)
		if ((next->type != PK_RECORD_EVENT && next->type != PK_RECORD_CALL) ||
		    pk_get_count(next->json, "points") || pk_get_count(next->json, "step"))
			break;
	if (next == end)
		return false;
	group->first = group->last = next;
	while (group->last + 1 < end && are_alike(next, group->last + 1))
		group->last++;
	return true;
}

void pk_explain_group(const struct pk_step_group *group, struct pk_buf *out)
{
	const cJSON *json = group->last->json;
	char text[PK_UNITS_TEXT];

	write_step(group->first, out);
	if (group->last > group->first)
		pk_buf_printf(out, ", and %td more in %s", group->last - group->first,
			      pk_units_duration(group->last->time - group->first->time, text));
	if (pk_get_count(json, "points")) {
		pk_buf_puts(out, "  [");
		pk_text_display(out, pk_get_text(json, "rule"));
		pk_buf_printf(out, " +%" PRIu64 ", score %g]", pk_get_count(json, "points"),
			      pk_get_number(json, "score"));
	}
}

static void plain(const struct pk_explanation *explanation, const char *path, struct pk_buf *out)
{
	const cJSON *value = pk_get(explanation->verdict, path);

	if (value && !cJSON_IsNull(value))
		pk_format_value(out, value);
}

static void when(const struct pk_explanation *explanation, const char *path __maybe_unused,
		 struct pk_buf *out)
{
	time_t seconds = (time_t)(explanation->time / PK_SEC);
	char zone[16];
	struct tm parts;

	strftime(zone, sizeof(zone), " %Z", localtime_r(&seconds, &parts));
	pk_format_time(out, explanation->time);
	pk_buf_puts(out, zone);
}

static void members(const struct pk_explanation *explanation, const char *path, struct pk_buf *out)
{
	const cJSON *object = pk_get(explanation->verdict, path);
	const cJSON *member;

	if (!cJSON_IsObject(object))
		return;
	cJSON_ArrayForEach(member, object) {
		__autofree char *name = strdup(member->string);
		char *unit = name ? strstr(name, "_seconds") ?: strstr(name, "_bytes") : NULL;

		if (unit)
			*unit = '\0';
		pk_buf_puts(out, member == object->child ? "" : ", ");
		pk_text_display(out, name ? name : "");
		pk_buf_putc(out, ' ');
		pk_format_value(out, member);
	}
}

static void outcome(const struct pk_explanation *explanation, const char *path, struct pk_buf *out)
{
	const cJSON *confirmed = pk_get(explanation->verdict, path);
	uint64_t latency = pk_get_count(explanation->verdict, "latency_us");
	bool of_call = pk_verdict_is_on_call(explanation->verdict);
	char text[PK_UNITS_TEXT];

	if (cJSON_IsFalse(confirmed))
		pk_buf_puts(out, "not confirmed: some process was still there");
	if (cJSON_IsTrue(confirmed))
		pk_buf_printf(out, "every process%s is gone", of_call ? " of the call" : "");
	if (cJSON_IsTrue(confirmed) && latency)
		pk_buf_printf(out, ", %s after the offence",
			      pk_units_duration(latency * PK_USEC, text));
	if (cJSON_IsBool(confirmed) && of_call)
		pk_buf_puts(out, "; the sandbox was spared");
}

/* The description has a row of its own, and the reason is said above. */
static void definition(const struct pk_explanation *explanation, const char *path,
		       struct pk_buf *out)
{
	__cleanup(cJSON_Deletep) cJSON *rule =
		cJSON_Duplicate(pk_get(explanation->verdict, path), true);

	if (!cJSON_IsObject(rule))
		return;
	cJSON_DeleteItemFromObjectCaseSensitive(rule, "description");
	cJSON_DeleteItemFromObjectCaseSensitive(rule, "reason");
	pk_format_value(out, rule);
}

const struct pk_explain_fact pk_explain_facts[] = {
	{"When", when, NULL},
	{"Sandbox", members, "sandbox"},
	{"Call", members, "call"},
	{"Verdict", plain, "id"},
	{"Outcome", outcome, "confirmed"},
	{"Rule", plain, "definition.description"},
	{"ATT&CK", plain, "attack"},
	{"Defined as", definition, "definition"},
	{"Limit", members, "limit"},
	{"Score", plain, "score"},
	{"To allow it", plain, "remedy"},
	{},
};
