#include "tools/learn/draft.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "model/describe.h"
#include "policy/packs.h"
#include "policy/shipped.h"
#include "tools/learn/changes.h"

#define MIB (UINT64_C(1) << 20)
#define MINUTE (60 * PK_SEC)
#define NOTES_MAX 20
/* For a name that was resolved and never used: an entry with no port would open them all. */
#define GUESSED_PORT "443"

/* A limit is the least of floor, 2 * floor, 4 * floor... that is `headroom` times the peak. */
static const struct {
	uint64_t floor;
	uint64_t headroom;
} margins[PK_RESOURCES] = {
	[PK_RES_PROCESSES] = {64, 2},	 [PK_RES_TASKS] = {512, 2},
	[PK_RES_DISK] = {64 * MIB, 2},	 [PK_RES_FILES] = {1000, 2},
	[PK_RES_EGRESS] = {16 * MIB, 2}, [PK_RES_MEMORY] = {512 * MIB, 2},
	[PK_RES_CPU] = {2 * MINUTE, 4},	 [PK_RES_WALL] = {5 * MINUTE, 4},
};

/* The policy alone, or one of its phases. */
struct part {
	struct pk_policy *policy;
	struct pk_needs *needs;
};

struct draft {
	struct pk_survey *survey;
	bool bind_exec;
	struct part alone;
	struct part phases[PK_PHASES_MAX];
	size_t phase_count;
	struct pk_arena arena;
	struct pk_buf *notes;
	struct pk_error *error;
};

static void draft_release(struct draft *draft)
{
	pk_policy_unref(draft->alone.policy);
	for (size_t i = 0; i < draft->phase_count; i++)
		pk_policy_unref(draft->phases[i].policy);
	pk_arena_release(&draft->arena);
}

static void write_limit(enum pk_resource resource, uint64_t limit, struct pk_buf *out)
{
	const struct pk_resource_info *info = &pk_resources[resource];
	__autobuf struct pk_buf text = {};

	if (info->type == PK_TYPE_COUNT) {
		pk_json_uint(out, info->name, limit);
		return;
	}
	if (info->type == PK_TYPE_DURATION)
		pk_buf_printf(&text, "%" PRIu64 "m", limit / MINUTE);
	else if (limit < 1024 * MIB)
		pk_buf_printf(&text, "%" PRIu64 "MiB", limit / MIB);
	else
		pk_buf_printf(&text, "%" PRIu64 "GiB", limit / MIB / 1024);
	pk_json_string(out, info->name, pk_buf_str(&text));
}

/* Of the policy alone, and of the phases that inherit its limit on `resource`. */
static struct pk_usage shared_peak(const struct draft *draft, enum pk_resource resource)
{
	struct pk_usage peak = draft->alone.needs->peak;

	for (const struct part *part = draft->phases; part < draft->phases + draft->phase_count;
	     part++) {
		if (part->policy->limits.of[resource] != draft->alone.policy->limits.of[resource])
			continue;
		for (size_t i = 0; i < PK_RESOURCES; i++)
			peak.of[i] = MAX(peak.of[i], part->needs->peak.of[i]);
	}
	return peak;
}

/* Use carries over a change of phase, so only a limit that a phase sets goes by the peak there. */
static void write_limits(const struct draft *draft, const struct part *part, struct pk_buf *out)
{
	const char *phase = part->policy->phase;

	pk_json_object(out, "limits");
	for (enum pk_resource i = 0; i < PK_RESOURCES; i++) {
		uint64_t most = pk_resources[i].type == PK_TYPE_COUNT ? UINT32_MAX : INT64_MAX / 2;
		uint64_t before = part->policy->limits.of[i];
		bool own = before != draft->alone.policy->limits.of[i];
		struct pk_usage peaks = own ? part->needs->peak : shared_peak(draft, i);
		uint64_t peak = peaks.of[i];
		uint64_t limit = margins[i].floor;

		if (!limit)
			continue;
		if (i == PK_RES_TASKS)
			peak = MAX(peak, peaks.of[PK_RES_PROCESSES]);
		while (limit / margins[i].headroom < peak && limit < most)
			limit *= 2;
		/* A limit that held is never loosened. */
		if (peak <= before && before <= limit)
			continue;
		write_limit(i, limit, out);
		if (peak > before && (own || !phase))
			pk_buf_printf(
				draft->notes,
				"raised limits.%s%s%s, which the run passed: check that it should\n",
				pk_resources[i].name, phase ? " of phase " : "", phase ?: "");
	}
	pk_json_object_end(out);
}

static int by_text(const struct pk_word *a, const struct pk_word *b)
{
	return strcmp(a->text, b->text);
}

static void write_words(const char *key, struct pk_word **words, size_t scope, struct pk_buf *out)
{
	HASH_SRT(hh, *words, by_text);
	pk_json_array(out, key);
	for (const struct pk_word *word = *words; word; word = word->hh.next)
		if (word->scopes >> scope & 1)
			pk_json_string(out, NULL, word->text);
	pk_json_array_end(out);
}

/* A lookup that worked must go on working, in each scope that made it. */
static void allow_lookups(const struct draft *draft, const struct part *part)
{
	const char *phase = part->policy->phase;
	struct pk_survey *survey = draft->survey;

	for (const struct pk_word *name = part->needs->asked; name; name = name->hh.next) {
		const struct pk_word *reached = pk_word_find(part->needs->reached, name->text);
		uint32_t unserved = name->scopes & ~(reached ? reached->scopes : 0);
		__autobuf struct pk_buf dest = {};

		if (!unserved || !pk_word_find(survey->answered, name->text))
			continue;
		pk_buf_printf(&dest, "%s:" GUESSED_PORT, name->text);
		pk_survey_note(survey, &part->needs->dests, pk_buf_str(&dest), unserved);
		pk_buf_printf(draft->notes,
			      "guessed the port of %s, which was resolved but not reached%s%s\n",
			      pk_buf_str(&dest), phase ? " in phase " : "", phase ?: "");
	}
}

/* A word's scopes in a phase, as the policy alone numbers its tools. */
static uint32_t scopes_alone(const struct draft *draft, const struct part *part,
			     const struct pk_word *word)
{
	const struct pk_policy *alone = draft->alone.policy;
	uint32_t scopes = word ? 1U << PK_WHOLE : 0;

	for (size_t i = 0; word && i < alone->tool_count; i++) {
		int same = pk_policy_find_tool(part->policy, alone->tools[i].name);

		if (same >= 0 && word->scopes >> same & 1)
			scopes |= 1U << i;
	}
	return scopes;
}

static struct pk_word **words_at(const struct part *part, size_t offset)
{
	return (struct pk_word **)((char *)part->needs + offset);
}

/* What each phase that was seen needed goes to the policy alone. `offset` is of a set of needs. */
static void share_words(const struct draft *draft, size_t offset)
{
	const struct part *end = draft->phases + draft->phase_count;
	const struct part *first = draft->phases;

	while (first < end && !first->needs->seen)
		first++;
	for (const struct pk_word *word = first < end ? *words_at(first, offset) : NULL; word;
	     word = word->hh.next) {
		uint32_t scopes = UINT32_MAX;

		for (const struct part *part = first; part < end; part++)
			if (part->needs->seen)
				scopes &= scopes_alone(
					draft, part,
					pk_word_find(*words_at(part, offset), word->text));
		if (scopes)
			pk_survey_note(draft->survey, words_at(&draft->alone, offset), word->text,
				       scopes);
	}
}

static void write_rule(struct pk_survey *survey, struct pk_buf *out)
{
	__autobuf struct pk_buf unanswered = {};

	HASH_SRT(hh, survey->asked, by_text);
	for (const struct pk_word *name = survey->asked; name; name = name->hh.next)
		if (!pk_word_find(survey->answered, name->text))
			pk_json_string(&unanswered, NULL, name->text);

	pk_json_object(out, NULL);
	pk_json_string(out, "id", PK_LEARNED_RULE);
	pk_json_raw(out, "on", "[\"connect\",\"lookup\"]");
	pk_json_object(out, "where");
	pk_json_raw(out, NULL, "\"denied\":true,\"metadata\":false,\"listed\":false");
	if (unanswered.len)
		pk_buf_printf(out, ",\"not\":{\"event\":\"lookup\",\"name\":[%s]}",
			      unanswered.data);
	pk_json_object_end(out);
	pk_json_string(out, "action", "kill");
	pk_json_string(out, "reason", "{summary}, which no recorded run did");
	pk_json_object_end(out);
}

static void write_learned(const struct draft *draft, const struct part *part, struct pk_buf *out)
{
	const struct pk_policy *policy = part->policy;
	struct pk_needs *needs = part->needs;

	pk_json_object(out, NULL);
	pk_json_string(out, "mode", "enforce");
	write_limits(draft, part, out);
	pk_json_object(out, "network");
	write_words("allow", &needs->dests, PK_WHOLE, out);
	pk_json_object_end(out);
	if (draft->bind_exec || policy->binds_exec) {
		pk_json_object(out, "exec");
		write_words("allow", &needs->programs, PK_WHOLE, out);
		pk_json_object_end(out);
	}
	pk_json_object(out, "tools");
	for (size_t i = 0; i < policy->tool_count; i++) {
		pk_json_object(out, policy->tools[i].name);
		write_words("exec", &needs->programs, i, out);
		write_words("network", &needs->dests, i, out);
		pk_json_object_end(out);
	}
	pk_json_object_end(out);
	pk_json_array(out, "rules");
	write_rule(draft->survey, out);
	pk_json_array_end(out);
	pk_json_object_end(out);
}

static void write_head(const char *base, const struct pk_node *packs, struct pk_buf *out)
{
	pk_json_object(out, NULL);
	pk_json_uint(out, "version", 1);
	pk_json_string(out, "extends", base);
	if (packs)
		pk_node_write_member("packs", packs, out);
}

/* With `packs`, it names them, and is no candidate unless that gives just those that are wanted. */
static int try_base(const char *name, const struct pk_node *packs, const struct pk_node *wanted,
		    struct pk_buf *shortest, struct pk_error *error)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *base = NULL;
	__autobuf struct pk_buf json = {};
	int r;

	write_head(name, packs, &json);
	pk_json_object_end(&json);
	r = pk_policy_parse(name, pk_buf_str(&json), json.len, &base, error);
	if (r < 0)
		return packs && r == -EINVAL ? 0 : r;
	if (packs &&
	    !pk_node_equal(pk_node_get(base->document, "packs"), pk_node_get(wanted, "packs")))
		return 0;

	pk_buf_reset(&json);
	write_head(name, packs, &json);
	if (!base->observe)
		pk_json_string(&json, "mode", "enforce");
	pk_changes_write(base->document, wanted, &json);
	pk_json_object_end(&json);
	if (!shortest->len || json.len < shortest->len)
		json = PK_TAKE(*shortest, json);
	return 0;
}

static int write_shortest(const struct pk_node *wanted, struct pk_buf *shortest,
			  struct pk_error *error)
{
	const struct pk_node *packs = pk_packs_merged(wanted) ?: &(struct pk_node){};
	int r = 0;

	for (const struct pk_shipped *shipped = pk_shipped; !r && shipped->name; shipped++)
		r = try_base(shipped->name, NULL, wanted, shortest, error)
			    ?: try_base(shipped->name, packs, wanted, shortest, error);
	return r;
}

/* The learned rule takes the place of the one that an earlier lesson left, or else comes last. */
static void merge_learned(struct pk_node *document, struct pk_node *learned)
{
	struct pk_node *rules = pk_node_get(document, "rules");
	struct pk_node *own = pk_node_get(learned, "rules");
	struct pk_node *earlier = pk_node_find(rules, PK_LEARNED_RULE);

	if (earlier) {
		earlier->type = PK_NODE_NULL;
		pk_node_merge(earlier, own->first);
	} else if (rules && rules->first) {
		pk_node_append(rules, own->first);
	}
	if (rules && rules->first) {
		own->first = rules->first;
		own->last = rules->last;
		own->count = rules->count;
	}
	pk_node_merge(document, learned);
}

static void list_refused(const struct pk_survey *survey, struct pk_buf *notes)
{
	unsigned int count = 0;

	for (const struct pk_word *word = survey->refused; word; word = word->hh.next)
		if (count++ < NOTES_MAX)
			pk_buf_printf(notes, "left out %s\n", word->text);
	if (count > NOTES_MAX)
		pk_buf_printf(notes, "left out %u more\n", count - NOTES_MAX);
	if (survey->overflowed)
		pk_buf_printf(notes, "left out all past the first %d of a list\n",
			      PK_SURVEY_WORDS_MAX);
}

static int parse(struct draft *draft, const struct pk_buf *text, struct pk_node **node)
{
	if (text->failed)
		return pk_fail(draft->error, -ENOMEM, "out of memory");
	return pk_doc_parse(&draft->arena, "learned", pk_buf_str(text), text->len, node,
			    draft->error);
}

/* The whole document that is to hold in that part, with nothing about phases or links. */
static int draft_part(struct draft *draft, const struct part *part, struct pk_node **wanted)
{
	static const char *const left_out[] = {"phases", "phase", PK_LINKS_KEY, NULL};
	struct pk_node *document = pk_node_copy(&draft->arena, part->policy->document, left_out);
	__autobuf struct pk_buf text = {};
	struct pk_node *learned = NULL;
	int r;

	write_learned(draft, part, &text);
	text.failed |= !document;
	r = parse(draft, &text, &learned);
	if (r < 0 || !document)
		return r;
	merge_learned(document, learned);
	*wanted = document;
	return 0;
}

/* Each as its difference from `alone`. A list replaces the inherited one, so it is whole. */
static int write_phases(struct draft *draft, const struct pk_node *alone, struct pk_buf *out)
{
	const struct pk_policy *policy = draft->survey->policy;

	pk_json_object(out, NULL);
	pk_json_object(out, "phases");
	for (const struct part *part = draft->phases; part < draft->phases + draft->phase_count;
	     part++) {
		const char *name = part->policy->phase;
		struct pk_node *wanted = NULL;
		int r;

		if (!part->needs->seen) {
			pk_node_write_member(
				name, pk_node_get(pk_node_get(policy->source, "phases"), name),
				out);
			pk_buf_printf(draft->notes,
				      "kept phase %s as it was, as no run was in it\n", name);
			continue;
		}
		r = draft_part(draft, part, &wanted);
		if (r < 0)
			return r;
		pk_json_object(out, name);
		pk_changes_write(alone, wanted, out);
		pk_json_object_end(out);
	}
	pk_json_object_end(out);
	if (policy->phase)
		pk_json_string(out, "phase", policy->phase);
	pk_json_object_end(out);
	return 0;
}

static int add_phases(struct draft *draft, struct pk_node *document)
{
	__autobuf struct pk_buf text = {};
	struct pk_node *phases = NULL;
	int r = write_phases(draft, document, &text) ?: parse(draft, &text, &phases);

	if (r == 0)
		pk_node_merge(document, phases);
	return r;
}

static int gather_parts(struct draft *draft)
{
	struct pk_survey *survey = draft->survey;
	const struct pk_strings *names = &survey->policy->phases;
	int r = pk_policy_in_phase(survey->policy, NULL, &draft->alone.policy, draft->error);

	draft->alone.needs = &survey->alone;
	if (r == 0)
		allow_lookups(draft, &draft->alone);
	while (r == 0 && draft->phase_count < names->count) {
		size_t i = draft->phase_count++;

		draft->phases[i].needs = &survey->phases[i];
		r = pk_policy_in_phase(survey->policy, names->items[i], &draft->phases[i].policy,
				       draft->error);
		if (r == 0)
			allow_lookups(draft, &draft->phases[i]);
	}
	if (r == 0 && !survey->alone.seen) {
		share_words(draft, offsetof(struct pk_needs, dests));
		share_words(draft, offsetof(struct pk_needs, programs));
	}
	return r;
}

int pk_draft_write(struct pk_survey *survey, bool bind_exec, struct pk_buf *out,
		   struct pk_buf *notes, struct pk_error *error)
{
	__cleanup(draft_release) struct draft draft = {
		.survey = survey, .bind_exec = bind_exec, .notes = notes, .error = error};
	__autobuf struct pk_buf changes = {};
	struct pk_node *document = NULL;
	int r = gather_parts(&draft) ?: draft_part(&draft, &draft.alone, &document);

	if (!r && draft.phase_count)
		r = add_phases(&draft, document);
	list_refused(survey, notes);
	r = r ?: write_shortest(document, &changes, error);
	r = r ?: parse(&draft, &changes, &document);
	if (!r)
		pk_node_print(document, out);
	return r;
}
