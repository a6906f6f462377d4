#include "exporters/metrics/closed.h"

#include <fnmatch.h>

/*
 * A gap has only its reason to tell by, and a start gate of an earlier release may have written it.
 * Each pattern is tied to the reason's start, which no name from a sandbox can be.
 */
#define GAP(cause, pattern)                             \
	{                                               \
		cause, PK_RECORD_GAP, "reason", pattern \
	}

/* clang-format off */
const struct pk_closed_sign pk_closed_signs[] = {
	GAP("no_room", "a daemon takes at most *; with no room, a sandbox has no network"),
	GAP("start_refused", "at *Z, the start of the container * selected, was refused: *"),
	GAP("start_refused", "at *Z, a call of a runtime, which may be a start, was refused: *"),
	GAP("start_refused", "the container * may not start: *"),
	GAP("no_gate", "the watched directory * its sandboxes were refused [1-9]* sockets"),
	{"no_gate", PK_RECORD_KILL, "rule", "no-gate"},
	GAP("not_restored", "the sandbox on request * cannot be taken up, *"),
	{},
};
/* clang-format on */

const char *pk_closed_cause(const struct pk_record *record, uint64_t *count)
{
	for (const struct pk_closed_sign *sign = pk_closed_signs; sign->cause; sign++) {
		if (sign->type != record->type ||
		    fnmatch(sign->pattern, pk_get_text(record->json, sign->field), 0) != 0)
			continue;
		*count = MAX(pk_get_count(record->json, "lost"), 1);
		return sign->cause;
	}
	return NULL;
}
