#include "tools/learn/draft.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "model/describe.h"
#include "policy/doc.h"
#include "policy/shipped.h"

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

static void write_limits(const struct pk_survey *survey, struct pk_buf *out, struct pk_buf *notes)
{
	pk_json_object(out, "limits");
	for (enum pk_resource i = 0; i < PK_RESOURCES; i++) {
		uint64_t most = pk_resources[i].type == PK_TYPE_COUNT ? UINT32_MAX : INT64_MAX / 2;
		uint64_t before = survey->policy->limits.of[i];
		uint64_t peak = survey->peak.of[i];
		uint64_t limit = margins[i].floor;

		if (!limit)
			continue;
		if (i == PK_RES_TASKS)
			peak = MAX(peak, survey->peak.of[PK_RES_PROCESSES]);
		while (limit / margins[i].headroom < peak && limit < most)
			limit *= 2;
		/* A limit that held is never loosened. */
		if (peak <= before && before <= limit)
			continue;
		write_limit(i, limit, out);
		if (peak > before)
			pk_buf_printf(
				notes,
				"raised limits.%s, which the run passed: check that it should\n",
				pk_resources[i].name);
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
static void allow_lookups(struct pk_survey *survey, struct pk_buf *notes)
{
	for (const struct pk_word *name = survey->asked; name; name = name->hh.next) {
		const struct pk_word *reached = pk_word_find(survey->reached, name->text);
		uint32_t unserved = name->scopes & ~(reached ? reached->scopes : 0);
		__autobuf struct pk_buf dest = {};

		if (!unserved || !pk_word_find(survey->answered, name->text))
			continue;
		pk_buf_printf(&dest, "%s:" GUESSED_PORT, name->text);
		pk_survey_note(survey, &survey->dests, pk_buf_str(&dest), unserved);
		pk_buf_printf(notes, "guessed the port of %s, which was resolved but not reached\n",
			      pk_buf_str(&dest));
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

static void write_learned(struct pk_survey *survey, bool bind_exec, struct pk_buf *out,
			  struct pk_buf *notes)
{
	const struct pk_policy *policy = survey->policy;

	allow_lookups(survey, notes);
	pk_json_object(out, NULL);
	pk_json_string(out, "mode", "enforce");
	write_limits(survey, out, notes);
	pk_json_object(out, "network");
	write_words("allow", &survey->dests, PK_WHOLE, out);
	pk_json_object_end(out);
	if (bind_exec || policy->binds_exec) {
		pk_json_object(out, "exec");
		write_words("allow", &survey->programs, PK_WHOLE, out);
		pk_json_object_end(out);
	}
	pk_json_object(out, "tools");
	for (size_t i = 0; i < policy->tool_count; i++) {
		pk_json_object(out, policy->tools[i].name);
		write_words("exec", &survey->programs, i, out);
		write_words("network", &survey->dests, i, out);
		pk_json_object_end(out);
	}
	pk_json_object_end(out);
	pk_json_array(out, "rules");
	write_rule(survey, out);
	pk_json_array_end(out);
	pk_json_object_end(out);
}

/* The members that turn the object `base`, which may be NULL, into `wanted`; but for the rules. */
static void write_changes(const struct pk_node *base, const struct pk_node *wanted, bool top,
			  struct pk_buf *out)
{
	pk_node_for_each(member, wanted) {
		const struct pk_node *old = pk_node_get(base, member->key);
		__autobuf struct pk_buf inner = {};

		if (pk_node_equal(old, member) ||
		    (top && !old && member->type == PK_NODE_OBJECT && !member->count))
			continue;
		if (top && pk_streq(member->key, "rules"))
			continue;
		if (old && old->type == PK_NODE_OBJECT && member->type == PK_NODE_OBJECT) {
			write_changes(old, member, false, &inner);
			if (!inner.len)
				continue;
			pk_json_object(out, member->key);
			pk_json_raw(out, NULL, inner.data);
			pk_json_object_end(out);
		} else {
			pk_node_write_member(member->key, member, out);
		}
	}
	for (const struct pk_node *old = base ? base->first : NULL; old; old = old->next)
		if (old->type != PK_NODE_NULL && !pk_node_get(wanted, old->key) &&
		    !pk_streq(old->key, "description"))
			pk_json_raw(out, old->key, "null");
}

static void write_rule_changes(const struct pk_node *base, const struct pk_node *rules,
			       struct pk_buf *out)
{
	pk_json_array(out, "rules");
	pk_node_for_each(rule, rules) {
		const char *id = pk_node_get(rule, "id")->text;
		const struct pk_node *old = pk_node_find(base, id);

		if (pk_node_equal(old, rule))
			continue;
		pk_json_object(out, NULL);
		if (old)
			pk_json_string(out, "id", id);
		write_changes(old, rule, false, out);
		pk_json_object_end(out);
	}
	for (const struct pk_node *old = base ? base->first : NULL; old; old = old->next) {
		if (pk_node_find(rules, pk_node_get(old, "id")->text))
			continue;
		pk_json_object(out, NULL);
		pk_json_string(out, "id", pk_node_get(old, "id")->text);
		pk_json_bool(out, "enabled", false);
		pk_json_object_end(out);
	}
	pk_json_array_end(out);
}

static int write_shortest(const struct pk_node *wanted, struct pk_buf *shortest,
			  struct pk_error *error)
{
	for (const struct pk_shipped *shipped = pk_shipped; shipped->name; shipped++) {
		__cleanup(pk_policy_unrefp) struct pk_policy *base = NULL;
		__autobuf struct pk_buf json = {};
		int r = pk_policy_load(shipped->name, NULL, &base, error);

		if (r < 0)
			return r;
		pk_json_object(&json, NULL);
		pk_json_uint(&json, "version", 1);
		pk_json_string(&json, "extends", shipped->name);
		if (!base->observe)
			pk_json_string(&json, "mode", "enforce");
		write_changes(base->document, wanted, true, &json);
		write_rule_changes(pk_node_get(base->document, "rules"),
				   pk_node_get(wanted, "rules"), &json);
		pk_json_object_end(&json);
		if (!shortest->len || json.len < shortest->len)
			json = PK_TAKE(*shortest, json);
	}
	return 0;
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

int pk_draft_write(struct pk_survey *survey, bool bind_exec, struct pk_buf *out,
		   struct pk_buf *notes, struct pk_error *error)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *written = NULL;
	__autoarena struct pk_arena arena = {};
	__autobuf struct pk_buf changes = {};
	__autobuf struct pk_buf text = {};
	struct pk_node *document = NULL;
	struct pk_node *learned = NULL;
	int r;

	write_learned(survey, bind_exec, &text, notes);
	list_refused(survey, notes);
	r = pk_doc_parse(&arena, "learned", pk_buf_str(&text), text.len, &learned, error);
	r = r ?: pk_policy_with_links(survey->policy, "{}", &written, error);
	r = r
		    ?: pk_doc_parse(&arena, "learned", written->json, strlen(written->json),
				    &document, error);
	if (r)
		return r;
	merge_learned(document, learned);

	r = write_shortest(document, &changes, error);
	r = r
		    ?: pk_doc_parse(&arena, "learned", pk_buf_str(&changes), changes.len, &document,
				    error);
	if (!r)
		pk_node_print(document, out);
	return r;
}
