#include "container/starts.h"

#include <stdio.h>

#include "base/text.h"
#include "container/messages.h"

#define RETRY_PAUSE (100 * PK_MSEC)
/* For the shim to see its child die before the engine hears of the refusal. */
#define REFUSAL_PAUSE (250 * PK_MSEC)

/* Each has examiners of its own, so that neither a user nor a missing daemon can use all up. */
enum lane {
	LANE_ROOT,
	LANE_USERS,
	LANE_SELECTED,
	LANES
};

struct census {
	size_t held;
	size_t unprivileged;
	size_t queued;
	size_t examiners[LANES];
};

static enum lane lane_of(const struct pk_start *start)
{
	if (start->selected)
		return LANE_SELECTED;
	return start->unprivileged ? LANE_USERS : LANE_ROOT;
}

static struct census count_others(const struct pk_starts *starts, const struct pk_start *but)
{
	struct census census = {};

	for (const struct pk_start *start = starts->items; start < starts->items + starts->used;
	     start++) {
		if (!start->event.event_len || start == but)
			continue;
		census.held++;
		census.unprivileged += start->unprivileged;
		census.queued += start->queued;
		census.examiners[lane_of(start)] += start->examiner > 0;
	}
	return census;
}

/* Vacated first: a process that inherits it must not answer for a descriptor that is closed. */
static void finish(const struct pk_start_rules *rules, struct pk_start *start, bool allow,
		   const char *gap)
{
	struct pk_start answered = *start;

	start->event.event_len = 0;
	rules->answer(rules->context, &answered, allow, gap);
}

static void report(const struct pk_start_rules *rules, struct pk_start *start)
{
	const char *cause = start->cause;
	bool allow = rules->fail_open && !start->refuse_at;
	const char *fate = allow ? "went ahead, NOT watched" : "was refused";
	char gap[PK_START_TEXT_MAX];

	if (*start->name)
		snprintf(gap, sizeof(gap),
			 "the start of the container %s, which %s selected, %s: %s", start->name,
			 start->selected ? "is" : "may be", fate, cause);
	else
		snprintf(gap, sizeof(gap), "a call of a runtime, which may be a start, %s: %s",
			 fate, cause);
	finish(rules, start, allow, *cause ? gap : NULL);
}

/* `cause` is NULL for the one that it has, and empty if there is nothing to report. */
static void fail(const struct pk_start_rules *rules, struct pk_start *start, const char *cause,
		 uint64_t now)
{
	if (cause)
		pk_text_copy(start->cause, sizeof(start->cause), cause);
	if (rules->fail_open || !start->first) {
		report(rules, start);
		return;
	}
	rules->abandon(rules->context, start);
	start->examiner = 0;
	start->refuse_at = now + REFUSAL_PAUSE;
}

struct pk_start *pk_starts_vacancy(struct pk_starts *starts)
{
	size_t i = 0;

	while (i < starts->used && starts->items[i].event.event_len)
		i++;
	if (i == starts->capacity)
		return NULL;
	starts->items[i] = (struct pk_start){.cause = "it took too long to examine"};
	starts->used = MAX(starts->used, i + 1);
	return &starts->items[i];
}

void pk_starts_arrive(struct pk_starts *starts, const struct pk_start_rules *rules,
		      struct pk_start *start, bool unprivileged, uint64_t now)
{
	start->since = now;
	start->unprivileged = unprivileged;
	if (unprivileged && count_others(starts, start).unprivileged >= starts->capacity / 4)
		fail(rules, start, "too many calls by users other than root are waiting", now);
}

/* A slow host must not cost an unselected container its start, so a refusal comes late. */
static uint64_t patience_with(const struct pk_start_rules *rules, const struct pk_start *start)
{
	if (start->selected)
		return rules->timeout;
	return rules->fail_open ? PK_START_PATIENCE : MAX(PK_START_PATIENCE, rules->timeout);
}

static void examine(const struct pk_start_rules *rules, struct pk_start *start, uint64_t now)
{
	pid_t examiner = rules->examine(rules->context, start);

	start->examiner = MAX(examiner, 0);
	if (examiner == 0)
		finish(rules, start, true, NULL);
	if (examiner >= 0)
		return;
	snprintf(start->cause, sizeof(start->cause), "cannot make a process to examine it: %s",
		 strerror(-examiner));
	start->retry_at = now + RETRY_PAUSE;
}

size_t pk_starts_advance(struct pk_starts *starts, const struct pk_start_rules *rules, uint64_t now)
{
	struct census census = count_others(starts, NULL);

	for (size_t n = 0, first = starts->turn; n < starts->used; n++) {
		size_t i = (first + n) % starts->used;
		struct pk_start *start = &starts->items[i];
		size_t *examiners = &census.examiners[lane_of(start)];

		if (!start->event.event_len)
			continue;
		if (start->refuse_at) {
			if (now >= start->refuse_at)
				report(rules, start);
		} else if (now >= start->since + patience_with(rules, start)) {
			fail(rules, start, NULL, now);
		} else if (!start->examiner && now >= start->retry_at &&
			   *examiners < PK_STARTS_EXAMINERS) {
			examine(rules, start, now);
			*examiners += start->examiner > 0;
			starts->turn = i + 1;
		}
		census.held -= !start->event.event_len;
	}
	while (starts->used && !starts->items[starts->used - 1].event.event_len)
		starts->used--;
	return census.held;
}

bool pk_starts_select(struct pk_starts *starts, struct pk_start *start, uint64_t now)
{
	pk_text_copy(start->cause, sizeof(start->cause), "no daemon took it within start_timeout");
	if (!start->selected)
		start->since = now;
	__atomic_store_n(&start->selected, true, __ATOMIC_SEQ_CST);
	return count_others(starts, start).examiners[LANE_SELECTED] < PK_STARTS_EXAMINERS;
}

/* The queued get half of the places at most, so the unselected always find one. */
static void retry(struct pk_starts *starts, const struct pk_start_rules *rules,
		  struct pk_start *start, uint64_t now)
{
	start->retry_at = now + RETRY_PAUSE;
	start->queued = start->selected;
	if (start->queued && count_others(starts, start).queued >= starts->capacity / 2)
		fail(rules, start, "too many starts are waiting for a daemon", now);
}

void pk_starts_examined(struct pk_starts *starts, const struct pk_start_rules *rules,
			pid_t examiner, enum pk_start_result result, uint64_t now)
{
	struct pk_start *start = starts->items, *end = start + starts->used;

	while (start < end && (!start->event.event_len || start->examiner != examiner))
		start++;
	if (start == end)
		return;
	start->examiner = 0;

	switch (result) {
	case PK_START_PASS:
		finish(rules, start, true, NULL);
		break;
	case PK_START_TURNED_DOWN:
		fail(rules, start, "", now);
		break;
	case PK_START_UNREADABLE:
		fail(rules, start, NULL, now);
		break;
	case PK_START_BLIND:
		finish(rules, start, true, PK_TAKE(starts->was_blind, true) ? NULL : start->cause);
		break;
	default:
		retry(starts, rules, start, now);
	}
}

void pk_starts_inherit(struct pk_starts *starts, uint64_t now)
{
	for (struct pk_start *start = starts->items; start < starts->items + starts->used;
	     start++) {
		start->examiner = 0;
		start->since = start->since ?: now;
	}
}
