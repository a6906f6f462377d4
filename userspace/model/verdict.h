/* What is to be done about a sandbox, and why. */
#pragma once

#include "model/event.h"

enum pk_action {
	PK_ACTION_NONE,
	PK_ACTION_ALERT,
	PK_ACTION_FREEZE,
	PK_ACTION_KILL,
};

/* NULL for PK_ACTION_NONE. */
extern const char *const pk_action_names[PK_ACTION_KILL + 1];

struct pk_finding;

/* Valid only during the callback. */
struct pk_verdict {
	enum pk_action action; /* what to do now: in observe mode, always PK_ACTION_ALERT */
	enum pk_action would;  /* what the rule asks for */
	const char *rule;
	const char *reason;
	const struct pk_event *event; /* the one that decided it */
	const struct pk_finding
		*finding; /* the engine's own notes; NULL if it was reached elsewhere */
	/*
	 * A freeze within a second of the same rule's last. Unless the sandbox was thawed in
	 * between, its event was only on its way when the sandbox froze.
	 */
	bool repeat;
	bool call_only; /* the kill is of the event's call, and the sandbox lives on */
};

typedef void pk_verdict_fn(void *context, const struct pk_verdict *verdict);
