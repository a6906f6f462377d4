/* The life of a tool call as the hooks tell it, for the files of this folder only. */
#pragma once

#include "sandbox/state.h"

/* Takes PK_NOTE_CALL_BEGAN and PK_NOTE_CALL_GONE, and passes over any other. */
void pk_call_take_note(struct pk_sandbox *sandbox, const struct pk_wire_record *record,
		       size_t size);
/* Gives the event the id of its call, if that is known. */
void pk_call_attribute(const struct pk_sandbox *sandbox, struct pk_event *event);
/* After the engine has had the event. */
void pk_call_take_exit(struct pk_sandbox *sandbox, const struct pk_event *event);
