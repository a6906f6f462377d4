#include "engine/evidence.h"

#include "base/text.h"
#include "model/field.h"

void pk_evidence_release(struct pk_evidence *evidence, struct pk_processes *processes)
{
	for (size_t i = 0; i < MIN(evidence->added, PK_EVIDENCE_MAX); i++) {
		pk_image_unref(processes, evidence->slots[i]->image);
		free(evidence->slots[i]);
	}
	free(evidence->slots);
	*evidence = (struct pk_evidence){};
}

struct pk_evidence_item *pk_evidence_at(const struct pk_evidence *evidence, size_t index)
{
	uint64_t count = MIN(evidence->added, PK_EVIDENCE_MAX);

	if (index >= count)
		return NULL;
	return evidence->slots[(evidence->added - count + index) % PK_EVIDENCE_MAX];
}

/* Each string may take half of what is left, so that a long one leaves room for the rest. */
static void keep(struct pk_evidence_item *item, size_t *used, const char **text)
{
	char *room = item->strings + *used;

	if (!*text)
		return;
	if (!pk_text_copy(room, (sizeof(item->strings) - *used + 1) / 2, *text))
		item->event.flags |= PK_F_TRUNCATED;
	*text = room;
	*used = MIN(*used + strlen(room) + 1, sizeof(item->strings) - 1);
}

struct pk_evidence_item *pk_evidence_add(struct pk_evidence *evidence,
					 struct pk_processes *processes, const struct pk_view *view)
{
	enum pk_event_kind kind = view->event->kind;
	struct pk_evidence_item **slot;
	struct pk_evidence_item *item;
	size_t used = 0;

	if (!evidence->slots)
		evidence->slots = calloc(PK_EVIDENCE_MAX, sizeof(struct pk_evidence_item *));
	if (!evidence->slots)
		return NULL;
	slot = &evidence->slots[evidence->added % PK_EVIDENCE_MAX];
	item = *slot = *slot ?: calloc(1, sizeof(**slot));
	if (!item)
		return NULL;
	evidence->added++;

	pk_image_unref(processes, PK_TAKE(item->image, pk_image_ref(view->image)));
	item->event = *view->event;
	item->event.decided_by = NULL;
	item->step = 0;
	item->name = view->name;
	keep(item, &used, &item->name);
	for (const struct pk_field *field = pk_fields; field->name; field++)
		if (field->storage == PK_STORED_TEXT && pk_field_is_stored(field, kind))
			keep(item, &used, pk_field_at(field, &item->event));
	if (kind == PK_EVENT_EXEC)
		item->event.exec.argv = NULL;
	return item;
}

struct pk_evidence_item *pk_evidence_copy(struct pk_evidence *evidence,
					  struct pk_processes *processes,
					  const struct pk_evidence_item *from)
{
	struct pk_view view = {.event = &from->event, .image = from->image, .name = from->name};
	struct pk_evidence_item *item = pk_evidence_add(evidence, processes, &view);

	if (item) {
		item->order = from->order;
		item->step = from->step;
		item->points = 0;
	}
	return item;
}

static bool is_saved(const struct pk_field *field, const struct pk_event *event)
{
	return field && field->storage != PK_STORED_FLAG && field->storage != PK_STORED_ARGV &&
	       pk_field_is_stored(field, event->kind);
}

/* A field goes by its name, so that a reader can pass over one that it does not know. */
static void code_field(const struct pk_field *field, struct pk_event *event, struct pk_codec *codec)
{
	const char *name = field ? field->name : NULL;

	pk_codec_begin(codec);
	pk_codec_text(codec, &name);
	if (pk_codec_check(codec, name))
		field = pk_field_find(name);
	switch (is_saved(field, event) ? field->storage : PK_STORED_NOT) {
	case PK_STORED_NUMBER:
		pk_codec_check(codec,
			       pk_field_store(field, event,
					      pk_codec_u64(codec, pk_field_load(field, event))));
		break;
	case PK_STORED_TEXT:
		pk_codec_text(codec, pk_field_at(field, event));
		break;
	case PK_STORED_ADDR:
		pk_codec_fixed(codec, pk_field_at(field, event), sizeof(struct pk_addr));
		break;
	default:
		break;
	}
	pk_codec_end(codec);
}

static void code_event(struct pk_event *event, struct pk_codec *codec)
{
	pk_codec_begin(codec);
	pk_codec_number(codec, &event->kind);
	pk_codec_number(codec, &event->flags);
	pk_codec_number(codec, &event->time);
	pk_codec_number(codec, &event->count);
	pk_codec_number(codec, &event->tools);
	pk_codec_number(codec, &event->image);
	if (event->kind < PK_EVENT_KINDS) {
		pk_codec_begin(codec);
		for (const struct pk_field *field = pk_fields; codec->out && field->name; field++)
			if (is_saved(field, event))
				code_field(field, event, codec);
		while (pk_codec_more(codec))
			code_field(NULL, event, codec);
		pk_codec_end(codec);
	}
	pk_codec_end(codec);
}

static void code_item(struct pk_evidence *evidence, struct pk_processes *processes,
		      struct pk_codec *codec, struct pk_evidence_item *item)
{
	struct pk_view view = {.event = &item->event};

	pk_codec_begin(codec);
	code_event(&item->event, codec);
	view.image = pk_image_code(processes, codec, item->image);
	pk_codec_text(codec, &item->name);
	view.name = item->name;
	/* One that this build has no words for is read and dropped. */
	if (pk_codec_check(codec, true) && pk_event_is_known(&item->event))
		item = pk_evidence_add(evidence, processes, &view) ?: item;
	pk_image_unref(processes, view.image);

	pk_codec_chars(codec, item->rule, sizeof(item->rule));
	pk_codec_number(codec, &item->order);
	pk_codec_number(codec, &item->key);
	pk_codec_number(codec, &item->points);
	pk_codec_double(codec, &item->score);
	pk_codec_number(codec, &item->step);
	pk_codec_end(codec);
}

void pk_evidence_code(struct pk_evidence *evidence, struct pk_processes *processes,
		      struct pk_codec *codec)
{
	pk_codec_begin(codec);
	for (size_t i = 0; codec->out && pk_evidence_at(evidence, i); i++)
		code_item(evidence, processes, codec, pk_evidence_at(evidence, i));
	while (pk_codec_more(codec))
		code_item(evidence, processes, codec, &(struct pk_evidence_item){});
	pk_codec_end(codec);
}
