#include "engine/window.h"

#include <utlist.h>

#define MARKS_BUDGET 32768
#define KEYS_MIN 16
#define KEYS_MAX 2048

struct mark {
	uint64_t time;
	uint64_t value; /* a weight, or a distinct value */
};

struct pk_window {
	UT_hash_handle hh;
	struct pk_window *prev;
	struct pk_window *next;
	uint64_t key;
	uint64_t last;	/* when a hit last counted */
	uint64_t total; /* always below the rule's count, between hits */
	struct mark *marks;
	uint32_t first;
	uint32_t end;
	uint32_t capacity;
	bool used;
};

size_t pk_windows_capacity(const struct pk_rule *rule)
{
	return MIN(MAX(MARKS_BUDGET / rule->count, KEYS_MIN), KEYS_MAX);
}

static void window_free(struct pk_window *window)
{
	free(window->marks);
	free(window);
}

void pk_windows_release(struct pk_windows *windows)
{
	PK_HASH_DESTROY(hh, windows->by_key, window_free);
	for (size_t i = 0; i < windows->shared_count; i++)
		free(windows->shared[i].marks);
	free(windows->shared);
	*windows = (struct pk_windows){};
}

static bool push(struct pk_window *window, struct mark mark)
{
	uint32_t live = window->end - window->first;

	if (window->end == window->capacity && live < window->capacity / 2) {
		memmove(window->marks, window->marks + window->first, live * sizeof(mark));
		window->first = 0;
		window->end = live;
	} else if (window->end == window->capacity) {
		uint32_t capacity = MAX(2 * window->capacity, 4);
		struct mark *marks = reallocarray(window->marks, capacity, sizeof(mark));

		if (!marks)
			return false;
		window->marks = marks;
		window->capacity = capacity;
	}
	window->marks[window->end++] = mark;
	return true;
}

static void clear(struct pk_window *window)
{
	window->first = window->end = 0;
	window->total = 0;
}

static bool is_idle(const struct pk_window *window, const struct pk_rule *rule, uint64_t now)
{
	uint64_t age = now - window->last;

	return !window->used || (age >= rule->spacing && (!window->total || age >= rule->within));
}

static struct pk_window *shared_window(struct pk_windows *windows, const struct pk_rule *rule,
				       uint64_t key)
{
	if (!windows->shared) {
		windows->shared = calloc(pk_windows_capacity(rule), sizeof(*windows->shared));
		if (!windows->shared)
			return NULL;
		windows->shared_count = pk_windows_capacity(rule);
	}
	return &windows->shared[key % windows->shared_count];
}

/* The key's earlier hits may be among those of the window that it shared. */
static void inherit(struct pk_window *window, const struct pk_window *shared)
{
	for (uint32_t i = shared->first; i < shared->end; i++) {
		if (!push(window, shared->marks[i])) {
			clear(window);
			return;
		}
	}
	window->total = shared->total;
	window->last = shared->last;
	window->used = shared->used;
}

static struct pk_window *own_window(struct pk_windows *windows, const struct pk_rule *rule,
				    const struct pk_hit *hit)
{
	struct pk_window *window;

	HASH_FIND(hh, windows->by_key, &hit->key, sizeof(hit->key), window);
	if (window)
		return window;

	window = windows->by_age;
	if (window && windows->by_key && is_idle(window, rule, hit->time)) {
		HASH_DEL(windows->by_key, window);
		DL_DELETE(windows->by_age, window);
		clear(window);
		window->used = false;
	} else {
		if (HASH_COUNT(windows->by_key) == pk_windows_capacity(rule))
			return NULL;
		window = calloc(1, sizeof(*window));
		if (!window)
			return NULL;
	}

	window->key = hit->key;
	HASH_ADD(hh, windows->by_key, key, sizeof(window->key), window);
	if (!PK_HASH_ADDED(window->hh)) {
		window_free(window);
		return NULL;
	}
	DL_APPEND(windows->by_age, window);
	if (windows->shared)
		inherit(window, &windows->shared[hit->key % windows->shared_count]);
	return window;
}

static void expire(struct pk_window *window, const struct pk_rule *rule, uint64_t now)
{
	for (; window->first < window->end; window->first++) {
		const struct mark *mark = &window->marks[window->first];

		if (now - mark->time < rule->within)
			break;
		window->total -= rule->distinct ? 1 : mark->value;
	}
}

static bool remove_value(struct pk_window *window, uint64_t value)
{
	for (uint32_t i = window->end; i > window->first; i--) {
		if (window->marks[i - 1].value != value)
			continue;
		memmove(&window->marks[i - 1], &window->marks[i],
			(window->end - i) * sizeof(*window->marks));
		window->end--;
		window->total--;
		return true;
	}
	return false;
}

struct pk_tally pk_windows_add(struct pk_windows *windows, const struct pk_rule *rule,
			       const struct pk_hit *hit)
{
	uint64_t weight = rule->distinct || rule->spacing ? 1 : hit->count;
	struct pk_window *window = own_window(windows, rule, hit);
	struct pk_tally tally = {.shared = !window};

	window = window ?: shared_window(windows, rule, hit->key);
	if (!window || (window->used && hit->time - window->last < rule->spacing))
		return tally;
	window->used = true;
	window->last = hit->time;
	if (!tally.shared && window->next) {
		DL_DELETE(windows->by_age, window);
		DL_APPEND(windows->by_age, window);
	}

	expire(window, rule, hit->time);
	tally.counted = !rule->distinct || !remove_value(window, hit->value);
	tally.total = window->total + weight;
	if (tally.total >= rule->count) {
		tally.firings = tally.total / rule->count;
		tally.span = window->total ? hit->time - window->marks[window->first].time : 0;
		weight = tally.total % rule->count;
		clear(window);
	}
	if (weight && push(window, (struct mark){hit->time, rule->distinct ? hit->value : weight}))
		window->total += weight;
	return tally;
}
