/* What an event is in a baseline's words, and whether the baseline has anything like it. */
#pragma once

#include "model/view.h"
#include "policy/baseline.h"

#define PK_TRAIT_MAX 400
#define PK_TRAIT_STARTS " > "

/* The text is printable, and has nothing that an entry would take for a pattern. */
struct pk_trait {
	enum pk_baseline_list list;
	char text[PK_TRAIT_MAX];
};

/* False for an event that no list of a baseline is about. */
bool pk_trait_of(const struct pk_view *view, struct pk_trait *trait);

/* Room for an event with its `novelty`. */
struct pk_novelty {
	struct pk_event event;
	char clause[PK_TRAIT_MAX + 200];
};

/*
 * Returns the view's event, which is by then a copy in `room` if the baseline has anything to say.
 * It remembers nothing: a repeat is as novel as the first. `baseline` may be NULL.
 */
const struct pk_event *pk_novelty_mark(const struct pk_baseline *baseline, struct pk_view *view,
				       struct pk_novelty *room);
