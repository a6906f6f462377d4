/* The steps by call, so that calls which ran side by side are each read in one piece. */
#include "base/text.h"
#include "tools/explain/explanation.h"

#define QUIET_CALLS_SHOWN 8

static bool is_in(const struct pk_timeline_step *step, const struct pk_step_section *section)
{
	return pk_streq(pk_get_text(step->json, "call.id"), pk_get_text(section->call, "id"));
}

static struct pk_step_section *section_of(struct pk_explanation *explanation,
					  const struct pk_timeline_step *step)
{
	struct pk_step_section *end = explanation->sections + explanation->section_count;
	struct pk_step_section *section = explanation->sections;

	while (section < end && !is_in(step, section))
		section++;
	explanation->section_count += section == end;
	/* An item of evidence may have only the id. */
	if (*pk_get_text(step->json, "call.id") && !pk_get(section->call, "tool"))
		section->call = pk_get(step->json, "call");
	return section;
}

static bool is_quiet(const struct pk_step_section *section)
{
	for (size_t i = 0; i < section->count; i++)
		if (pk_get(section->steps[i].json, "rule"))
			return false;
	return section->call != NULL;
}

static void omit_quiet_calls(struct pk_explanation *explanation)
{
	size_t quiet = 0;
	size_t kept = 0;

	for (size_t i = 0; i < explanation->section_count; i++)
		quiet += is_quiet(&explanation->sections[i]);
	for (size_t i = 0; i < explanation->section_count; i++) {
		if (quiet - explanation->calls_omitted > QUIET_CALLS_SHOWN &&
		    is_quiet(&explanation->sections[i]))
			explanation->calls_omitted++;
		else
			explanation->sections[kept++] = explanation->sections[i];
	}
	explanation->section_count = kept;
}

int pk_explain_build_sections(struct pk_explanation *explanation)
{
	const struct pk_timeline_step verdict = {.json = explanation->verdict};
	struct pk_step_section *sections;
	struct pk_timeline_step *next;

	explanation->listed = next = calloc(explanation->step_count, sizeof(*next));
	explanation->sections = sections = calloc(explanation->step_count, sizeof(*sections));
	if (!next || !sections)
		return -ENOMEM;
	for (size_t i = 0; i < explanation->step_count; i++)
		section_of(explanation, &explanation->steps[i]);
	for (size_t i = 0; i + 1 < explanation->section_count; i++)
		if (is_in(&verdict, &sections[i]))
			sections[i] = PK_TAKE(sections[i + 1], sections[i]);

	for (size_t i = 0; i < explanation->section_count; i++) {
		sections[i].steps = next;
		for (size_t j = 0; j < explanation->step_count; j++)
			if (is_in(&explanation->steps[j], &sections[i]))
				next[sections[i].count++] = explanation->steps[j];
		next += sections[i].count;
	}
	omit_quiet_calls(explanation);
	return 0;
}
