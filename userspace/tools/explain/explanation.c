#include "tools/explain/explanation.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "journal/reader.h"

#define RECORDS_MAX 2000
#define PREFIX_MIN 4
#define SAME_TIME (100 * PK_USEC) /* the offset of the wall clock is read anew for each record */

/* How well a verdict answers to what was asked for. */
enum match {
	NOT,
	BY_PREFIX,
	BY_SANDBOX,
	BY_SANDBOX_KILL,
	BY_ID,
};

static bool share(const cJSON *a, const cJSON *b, const char *path)
{
	return pk_streq(pk_get_text(a, path), pk_get_text(b, path));
}

/* A sandbox chooses its calls' ids, so one never stands for a verdict by itself. */
static enum match match(const struct pk_record *record, const char *id, const char *call)
{
	const char *own = pk_get_text(record->json, "id");

	if (!pk_record_is_verdict(record) || !*id)
		return NOT;
	if (call && (!*call || !pk_streq(pk_get_text(record->json, "call.id"), call)))
		return NOT;
	if (pk_streq(own, id))
		return BY_ID;
	if (pk_streq(pk_get_text(record->json, "sandbox.id"), id) ||
	    pk_streq(pk_get_text(record->json, "sandbox.name"), id))
		return record->type == PK_RECORD_KILL ? BY_SANDBOX_KILL : BY_SANDBOX;
	return strlen(id) >= PREFIX_MIN && pk_text_after(own, id) ? BY_PREFIX : NOT;
}

/* A reader of the lines that have a string which starts with `text`. */
static int search(int journal, const char *text, struct pk_buf *needle, struct pk_reader **reader)
{
	int r;

	pk_json_string(needle, NULL, text);
	r = needle->failed ? -ENOMEM : pk_reader_new(journal, NULL, reader);
	if (r < 0)
		return r;
	pk_buf_truncate(needle, needle->len - 1);
	pk_reader_narrow(*reader, needle->data);
	return 0;
}

static bool is_call_kill(const struct pk_explanation *explanation)
{
	return explanation->type == PK_RECORD_KILL && pk_verdict_is_on_call(explanation->verdict);
}

/* A call that was slow to die is recorded after the kill of its sandbox, which matters more. */
static bool is_outranked(const struct pk_record *record, const struct pk_explanation *explanation)
{
	return pk_record_is_call_kill(record) && explanation->type == PK_RECORD_KILL &&
	       !is_call_kill(explanation) &&
	       share(record->json, explanation->verdict, "sandbox.id");
}

struct question {
	const char *id;
	const char *call;
	uint64_t from;	 /* archives before this one are read only for a verdict's id */
	uint64_t passed; /* the newest of those with a verdict on the sandbox, and with its kill */
	uint64_t killed;
};

static bool may_answer(void *context, const struct pk_archive_summary *summary)
{
	struct question *question = context;

	if (question->call &&
	    !pk_archive_summary_may_have(summary, PK_ARCHIVE_CALL, question->call))
		return false;
	if (pk_archive_summary_may_have(summary, PK_ARCHIVE_VERDICT, question->id))
		return true;
	if (!pk_archive_summary_may_have(summary, PK_ARCHIVE_JUDGED, question->id))
		return false;
	if (summary->first >= question->from)
		return true;
	question->passed = summary->first;
	if (pk_archive_summary_may_have(summary, PK_ARCHIVE_KILLED, question->id))
		question->killed = summary->first;
	return false;
}

/* Returns -EAGAIN unless what it found outranks all that it passed over. */
static int scan(int journal, struct question *question, struct pk_explanation *explanation)
{
	const char *id = question->id, *call = question->call;
	uint64_t last_kill = 0;
	__cleanup(pk_reader_freep) struct pk_reader *reader = NULL;
	__autobuf struct pk_buf needle = {};
	const struct pk_record *record;
	enum match best = NOT;
	size_t prefixed = 0;
	int r = search(journal, id, &needle, &reader);

	if (r == 0)
		pk_reader_choose(reader, may_answer, question);
	while (r >= 0 && best != BY_ID && (r = pk_reader_next(reader, &record)) > 0) {
		enum match how = match(record, id, call);

		if (how == NOT || how < best ||
		    (how == BY_SANDBOX_KILL && is_outranked(record, explanation)))
			continue;
		best = how;
		if (how == BY_SANDBOX_KILL && !pk_record_is_call_kill(record))
			last_kill = record->seq;
		prefixed += how == BY_PREFIX;
		cJSON_Delete(explanation->verdict);
		explanation->verdict = cJSON_Duplicate(record->json, true);
		explanation->seq = record->seq;
		explanation->time = record->time;
		explanation->type = record->type;
	}
	if (r < 0)
		return r;
	if (best != BY_ID && last_kill < question->passed)
		return -EAGAIN;
	if (best == BY_PREFIX && prefixed > 1)
		return -ENOTUNIQ;
	return explanation->verdict ? 0 : -ESRCH;
}

static int find_verdict(int journal, const char *id, const char *call,
			struct pk_explanation *explanation)
{
	struct question question = {id, call, .from = UINT64_MAX};
	int r;

	/* A name may be used again and again, and stands for only its latest kill. */
	while ((r = scan(journal, &question, explanation)) == -EAGAIN) {
		question = (struct question){id, call, .from = question.killed};
		cJSON_Delete(explanation->verdict);
		*explanation = (struct pk_explanation){};
	}
	return r;
}

static bool may_have_sandbox(void *id, const struct pk_archive_summary *summary)
{
	return pk_archive_summary_may_have(summary, PK_ARCHIVE_SANDBOX, id);
}

/* Of what was written after the verdict: what had happened before it, and how it all ended. */
static bool belongs(const struct pk_explanation *explanation, const struct pk_record *record)
{
	if (record->seq < explanation->seq)
		return true;
	if (record->type == PK_RECORD_CALL)
		return pk_get(explanation->verdict, "call") &&
		       share(record->json, explanation->verdict, "call.id");
	if (record->type == PK_RECORD_END)
		return !is_call_kill(explanation);
	return record->type == PK_RECORD_EVENT && record->time <= explanation->time;
}

static int gather(int journal, struct pk_explanation *explanation)
{
	const char *sandbox = pk_get_text(explanation->verdict, "sandbox.id");
	__cleanup(pk_reader_freep) struct pk_reader *reader = NULL;
	__autobuf struct pk_buf needle = {};
	const struct pk_record *record;
	bool returned = false;
	size_t count = 0;
	int r = search(journal, sandbox, &needle, &reader);

	if (r == 0)
		pk_reader_choose(reader, may_have_sandbox, (char *)sandbox);
	explanation->records = cJSON_CreateArray();
	while (r >= 0 && *sandbox && (r = pk_reader_next(reader, &record)) > 0) {
		cJSON *copy;

		if (!pk_streq(pk_get_text(record->json, "sandbox.id"), sandbox) ||
		    !belongs(explanation, record))
			continue;
		/* Any further one is of a later call, which took the same id. */
		if (record->type == PK_RECORD_CALL && record->seq > explanation->seq &&
		    PK_TAKE(returned, true))
			continue;
		copy = cJSON_Duplicate(record->json, true);
		cJSON_DeleteItemFromObjectCaseSensitive(copy, "evidence");
		cJSON_DeleteItemFromObjectCaseSensitive(copy, "sandbox");
		if (!cJSON_AddItemToArray(explanation->records, copy))
			return -ENOMEM;
		if (++count > RECORDS_MAX) {
			cJSON_DeleteItemFromArray(explanation->records, 1);
			explanation->omitted++;
		}
		if (record->type == PK_RECORD_END && record->seq > explanation->seq)
			break;
	}
	return MIN(r, 0);
}

/* The event stream and the evidence may both have an event. */
static bool is_in_evidence(const struct pk_explanation *explanation, size_t exhibits,
			   const struct pk_timeline_step *step)
{
	for (size_t i = 0; step->type == PK_RECORD_EVENT && i < exhibits; i++) {
		const struct pk_timeline_step *exhibit = &explanation->steps[i];

		if (MAX(exhibit->time, step->time) - MIN(exhibit->time, step->time) < SAME_TIME &&
		    share(exhibit->json, step->json, "summary") &&
		    share(exhibit->json, step->json, "call.id"))
			return true;
	}
	return false;
}

static struct pk_timeline_step step_of(const cJSON *json, uint64_t fallback)
{
	const char *type = pk_get_text(json, "type");
	struct pk_timeline_step step = {fallback, *type ? pk_record_type_of(type) : PK_RECORD_EVENT,
					json};

	pk_clock_parse(pk_get_text(json, "time"), &step.time);
	return step;
}

/* Keeps the order of equal times, and is quick on what is nearly in order. */
static void sort_steps(struct pk_timeline_step *steps, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		struct pk_timeline_step step = steps[i];
		size_t at = i;

		for (; at > 0 && steps[at - 1].time > step.time; at--)
			steps[at] = steps[at - 1];
		steps[at] = step;
	}
}

static int order(struct pk_explanation *explanation)
{
	const cJSON *evidence = pk_get(explanation->verdict, "evidence");
	int count = cJSON_GetArraySize(evidence) + cJSON_GetArraySize(explanation->records) + 1;
	struct pk_timeline_step verdict = {explanation->time, explanation->type,
					   explanation->verdict};
	const cJSON *item;
	size_t exhibits;

	explanation->steps = calloc((size_t)count, sizeof(*explanation->steps));
	if (!explanation->steps)
		return -ENOMEM;
	cJSON_ArrayForEach(item, evidence) {
		struct pk_timeline_step step = step_of(item, explanation->time);

		if (!cJSON_IsObject(item))
			continue;
		step.time = MIN(step.time, explanation->time);
		explanation->steps[explanation->step_count++] = step;
	}
	exhibits = explanation->step_count;
	cJSON_ArrayForEach(item, explanation->records) {
		struct pk_timeline_step step = step_of(item, explanation->time);

		if (step.type == PK_RECORD_END)
			step.time = MAX(step.time, explanation->time + 1);
		if (!is_in_evidence(explanation, exhibits, &step))
			explanation->steps[explanation->step_count++] = step;
	}
	explanation->steps[explanation->step_count++] = verdict;
	sort_steps(explanation->steps, explanation->step_count);
	return 0;
}

int pk_explain_find(int journal, const char *id, const char *call,
		    struct pk_explanation *explanation, struct pk_error *error)
{
	int r = find_verdict(journal, id, call, explanation);

	if (r == -ESRCH && call)
		return pk_fail(error, r, "'%s' has no verdict in a call '%s'; %s", id, call,
			       "'picket events --severity warning' lists them");
	if (r == -ESRCH)
		return pk_fail(error, r, "no verdict has the id or the sandbox '%s'; %s", id,
			       "'picket events --severity warning' lists them");
	if (r == -ENOTUNIQ)
		return pk_fail(error, r, "several ids start with '%s': give more of it", id);
	r = r ?: gather(journal, explanation);
	r = r ?: order(explanation);
	r = r ?: pk_explain_build_sections(explanation);
	r = r ?: pk_explain_build_tree(explanation);
	return r < 0 ? pk_fail_errno(error, r, "cannot read the journal") : 0;
}

void pk_explanation_release(struct pk_explanation *explanation)
{
	cJSON_Delete(explanation->verdict);
	cJSON_Delete(explanation->records);
	free(explanation->steps);
	free(explanation->listed);
	free(explanation->sections);
	free(explanation->tree);
}
