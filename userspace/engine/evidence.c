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

struct pk_exhibit *pk_evidence_at(const struct pk_evidence *evidence, size_t index)
{
	uint64_t count = MIN(evidence->added, PK_EVIDENCE_MAX);

	if (index >= count)
		return NULL;
	return evidence->slots[(evidence->added - count + index) % PK_EVIDENCE_MAX];
}

/* Each string may take half of what is left, so that a long one leaves room for the rest. */
static void keep(struct pk_exhibit *exhibit, size_t *used, const char **text)
{
	char *room = exhibit->strings + *used;

	if (!*text)
		return;
	if (!pk_text_copy(room, (sizeof(exhibit->strings) - *used + 1) / 2, *text))
		exhibit->event.flags |= PK_F_TRUNCATED;
	*text = room;
	*used = MIN(*used + strlen(room) + 1, sizeof(exhibit->strings) - 1);
}

struct pk_exhibit *pk_evidence_add(struct pk_evidence *evidence, struct pk_processes *processes,
				   const struct pk_view *view)
{
	enum pk_event_kind kind = view->event->kind;
	struct pk_exhibit **slot;
	struct pk_exhibit *exhibit;
	size_t used = 0;

	if (!evidence->slots)
		evidence->slots = calloc(PK_EVIDENCE_MAX, sizeof(struct pk_exhibit *));
	if (!evidence->slots)
		return NULL;
	slot = &evidence->slots[evidence->added % PK_EVIDENCE_MAX];
	exhibit = *slot = *slot ?: calloc(1, sizeof(**slot));
	if (!exhibit)
		return NULL;
	evidence->added++;

	pk_image_unref(processes, PK_TAKE(exhibit->image, pk_image_ref(view->image)));
	exhibit->event = *view->event;
	exhibit->name = view->name;
	keep(exhibit, &used, &exhibit->name);
	for (const struct pk_field *field = pk_fields; field->name; field++)
		if (field->storage == PK_STORED_TEXT && pk_field_is_stored(field, kind))
			keep(exhibit, &used, pk_field_at(field, &exhibit->event));
	if (kind == PK_EVENT_EXEC)
		exhibit->event.exec.argv = NULL;
	return exhibit;
}
