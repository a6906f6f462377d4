#include "engine/window.h"

#include <utlist.h>

#define MARKS_BUDGET 32768
#define KEYS_MIN 16
#define KEYS_MAX 2048

/* Saved as it is, for speed: a window may have thousands. */
struct mark {
	uint64_t time;
	uint64_t value; /* a weight, or a distinct value */
};

_Static_assert(sizeof(struct mark) == 16, "saved state holds marks as two 64-bit words");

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
	return &windows->shared[key % pk_windows_capacity(rule)];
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

/* Frees the window if it fails. */
static bool insert(struct pk_windows *windows, struct pk_window *window, uint64_t key)
{
	window->key = key;
	HASH_ADD(hh, windows->by_key, key, sizeof(key), window);
	if (!PK_HASH_ADDED(window->hh)) {
		window_free(window);
		return false;
	}
	DL_APPEND(windows->by_age, window);
	return true;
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

	if (!insert(windows, window, hit->key))
		return NULL;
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

static bool load_marks(struct pk_window *window, const struct pk_rule *rule, const char *bytes,
		       size_t len)
{
	struct mark mark;

	for (; len >= sizeof(mark); len -= sizeof(mark), bytes += sizeof(mark)) {
		uint64_t weight;

		memcpy(&mark, bytes, sizeof(mark));
		weight = rule->distinct ? 1 : mark.value;
		if (!weight || weight >= rule->count - window->total || !push(window, mark))
			return false;
		window->total += weight;
	}
	return !len;
}

/* What follows a window's key, to the end of its list. */
static void code_window(struct pk_window *window, const struct pk_rule *rule,
			struct pk_codec *codec)
{
	size_t len = (window->end - window->first) * sizeof(struct mark);
	const void *marks = len ? window->marks + window->first : NULL;

	pk_codec_number(codec, &window->used);
	pk_codec_number(codec, &window->last);
	pk_codec_bytes(codec, &marks, &len);
	pk_codec_end(codec);
	if (pk_codec_check(codec, true))
		pk_codec_check(codec, load_marks(window, rule, marks, len));
}

static void save_window(struct pk_window *window, const struct pk_rule *rule, bool shared,
			uint64_t key, struct pk_codec *codec)
{
	pk_codec_begin(codec);
	pk_codec_u64(codec, shared);
	pk_codec_u64(codec, key);
	code_window(window, rule, codec);
}

static void load_window(struct pk_windows *windows, const struct pk_rule *rule,
			struct pk_codec *codec)
{
	struct pk_window *window;
	uint64_t key;
	bool shared;

	pk_codec_begin(codec);
	shared = pk_codec_u64(codec, 0);
	key = pk_codec_u64(codec, 0);
	if (shared) {
		window = shared_window(windows, rule, key);
	} else {
		window = HASH_COUNT(windows->by_key) < pk_windows_capacity(rule)
				 ? calloc(1, sizeof(*window))
				 : NULL;
		window = window && insert(windows, window, key) ? window : NULL;
	}
	if (pk_codec_check(codec, window && !window->end))
		code_window(window, rule, codec);
}

void pk_windows_code(struct pk_windows *windows, const struct pk_rule *rule, struct pk_codec *codec)
{
	struct pk_window *window;

	pk_codec_begin(codec);
	DL_FOREACH(windows->by_age, window)
		save_window(window, rule, false, window->key, codec);
	for (size_t i = 0; i < windows->shared_count; i++)
		if (windows->shared[i].used)
			save_window(&windows->shared[i], rule, true, i, codec);
	while (pk_codec_more(codec))
		load_window(windows, rule, codec);
	pk_codec_end(codec);
}
