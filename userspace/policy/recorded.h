/*
 * A run that is recorded has all its writes reported, for `picket learn --baseline`. They come as
 * a watched set that is no part of the policy's text, and that no rule ever sees.
 */
#pragma once

#include "model/event.h"
#include "policy/read.h"

#define PK_RECORDED_SET "recording.written"

/* Room for an event without that set. */
struct pk_unrecorded {
	struct pk_event event;
	char sets[PK_SETS_MAX * PK_RULE_ID_MAX];
};

/* The document to compile: with the set as its last, if there is room for one more. */
int pk_recorded_add_set(struct pk_doc_reader *reader, const struct pk_node **document);
/* Once the policy is read: the hooks report only what some condition could match. */
int pk_recorded_add_condition(struct pk_doc_reader *reader);
bool pk_recorded_has_writes(const struct pk_policy *policy);

/* The event as a run that is not recorded would have had it; NULL if that would have had none. */
const struct pk_event *pk_recorded_hide(const struct pk_event *event, struct pk_unrecorded *room);
