#include "policy/recorded.h"

#include "base/text.h"
#include "policy/rules.h"

#define ADDITION "{\"files\": {\"watch\": {\"" PK_RECORDED_SET "\": [\"/**\"]}}}"
#define CONDITION "{\"set\": \"" PK_RECORDED_SET "\", \"write\": true}"

static int parse(struct pk_doc_reader *reader, const char *text, struct pk_node **node)
{
	return pk_doc_parse(reader->arena, "--record", text, strlen(text), node, reader->error);
}

int pk_recorded_add_set(struct pk_doc_reader *reader, const struct pk_node **document)
{
	const struct pk_node *sets = pk_node_get(pk_node_get(*document, "files"), "watch");
	struct pk_node *copy, *addition;
	int r;

	if (!reader->policy->is_recorded || (sets && sets->count >= PK_SETS_MAX))
		return 0;
	copy = pk_node_copy(reader->arena, *document, NULL);
	if (!copy)
		return pk_read_no_memory(reader);
	r = parse(reader, ADDITION, &addition);
	if (r < 0)
		return r;
	pk_node_merge(copy, addition);
	*document = copy;
	return 0;
}

bool pk_recorded_has_writes(const struct pk_policy *policy)
{
	const struct pk_files *files = &policy->files;

	return policy->is_recorded && files->set_count &&
	       pk_streq(files->set_names[files->set_count - 1], PK_RECORDED_SET);
}

/* It is one of the stream's, but chooses nothing there, as the engine hides the set. */
int pk_recorded_add_condition(struct pk_doc_reader *reader)
{
	struct pk_stream_policy *stream = &reader->policy->stream;
	struct pk_rule *selectors, *added;
	struct pk_node *where;

	if (!pk_recorded_has_writes(reader->policy))
		return 0;
	selectors = PK_ARENA_NEW(reader->arena, struct pk_rule, stream->count + 1);
	if (!selectors)
		return pk_read_no_memory(reader);
	for (size_t i = 0; i < stream->count; i++)
		selectors[i] = stream->selectors[i];
	stream->selectors = selectors;
	added = &selectors[stream->count++];
	added->kinds = PK_KIND(PK_EVENT_FILE);
	return parse(reader, CONDITION, &where) ?: pk_read_where(reader, where, added);
}

const struct pk_event *pk_recorded_hide(const struct pk_event *event, struct pk_unrecorded *room)
{
	const char *sets, *last;

	if (event->kind != PK_EVENT_FILE && event->kind != PK_EVENT_CHMOD)
		return event;
	sets = event->act.sets ?: "";
	last = strrchr(sets, ' ');
	if (!pk_streq(last ? last + 1 : sets, PK_RECORDED_SET))
		return event;
	if (!last && event->kind == PK_EVENT_FILE && event->flags & PK_F_WATCHED)
		return NULL;
	room->event = *event;
	room->event.act.sets = last ? room->sets : NULL;
	if (last)
		pk_text_copy(room->sets, MIN((size_t)(last - sets) + 1, sizeof(room->sets)), sets);
	return &room->event;
}
