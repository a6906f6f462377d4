#include "exporters/metrics/metrics.h"

#include "base/clock.h"
#include "base/text.h"

#define FOLLOW_STEP 10000

int pk_metrics_new(int journal, int cursors, int feed, size_t sandboxes_max,
		   struct pk_metrics **metrics, struct pk_error *error)
{
	__autoclose int lock = pk_cursor_file_open(cursors, "metrics.lock", error);
	__autofree struct pk_metrics *made = NULL;
	int r;

	if (lock < 0)
		return lock;
	made = calloc(1, sizeof(*made));
	if (!made)
		return pk_fail(error, -ENOMEM, "out of memory");
	r = pk_counters_load(&made->counters, cursors);
	r = pk_reader_new(journal, r == 0 ? &made->counters.cursor : NULL, &made->reader);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot read the journal");

	pthread_mutex_init(&made->mutex, NULL);
	made->cursors = cursors;
	made->lock = TAKE_FD(lock);
	made->feed.fd = feed;
	made->started = pk_clock_read(CLOCK_REALTIME);
	made->sandboxes_max = sandboxes_max;
	*metrics = TAKE_PTR(made);
	return 0;
}

void pk_metrics_free(struct pk_metrics *metrics)
{
	if (!metrics)
		return;
	pk_reader_free(metrics->reader);
	pk_buf_release(&metrics->feed.answer);
	close(metrics->lock);
	free(metrics);
}

bool pk_metrics_follow(struct pk_metrics *metrics)
{
	const struct pk_record *record;
	int count = 0;

	pthread_mutex_lock(&metrics->mutex);
	for (; count < FOLLOW_STEP && pk_reader_next(metrics->reader, &record) > 0; count++)
		pk_counters_count(&metrics->counters, record);
	metrics->counters.cursor = pk_reader_cursor(metrics->reader);
	metrics->caught_up |= count < FOLLOW_STEP;
	if (count)
		pk_counters_save(&metrics->counters, metrics->cursors);
	pthread_mutex_unlock(&metrics->mutex);
	return count == FOLLOW_STEP;
}

static int by_score(const void *left, const void *right)
{
	double a = pk_get_number(*(const cJSON *const *)left, "score");
	double b = pk_get_number(*(const cJSON *const *)right, "score");

	return (a < b) - (a > b);
}

/* If there are too many for a series each, those with the highest scores get one. */
static bool choose_sandboxes(struct pk_snapshot *snapshot, size_t most)
{
	const cJSON *list = pk_get(snapshot->live, "sandboxes");
	const cJSON *sandbox;
	size_t count = 0;

	snapshot->sandboxes = calloc((size_t)cJSON_GetArraySize(list) + 1, sizeof(cJSON *));
	if (!snapshot->sandboxes)
		return false;
	cJSON_ArrayForEach(sandbox, list) {
		if (!pk_row_lacks_room(sandbox))
			snapshot->sandboxes[count++] = sandbox;
		if (*pk_get_text(sandbox, "phase"))
			pk_tally_find(&snapshot->in_phase, pk_get_text(sandbox, "phase"))->count++;
		snapshot->blocked += pk_streq(pk_get_text(sandbox, "state"), "blocked");
	}
	if (count > most)
		qsort(snapshot->sandboxes, count, sizeof(cJSON *), by_score);
	snapshot->sandbox_count = MIN(count, most);
	snapshot->watched = count;
	snapshot->unlisted = count - snapshot->sandbox_count;
	return true;
}

struct pk_snapshot *pk_metrics_snapshot(struct pk_metrics *metrics)
{
	__cleanup(pk_snapshot_freep) struct pk_snapshot *snapshot = calloc(1, sizeof(*snapshot));
	const cJSON *rules;
	const cJSON *rule;
	bool caught_up;

	if (!snapshot)
		return NULL;
	pk_metrics_follow(metrics);

	pthread_mutex_lock(&metrics->mutex);
	caught_up = metrics->caught_up;
	snapshot->live = pk_feed_ask(&metrics->feed);
	rules = pk_get(snapshot->live, "rules");
	cJSON_ArrayForEach(rule, rules)
		pk_counters_rule(&metrics->counters, pk_get_text(rule, ""));
	snapshot->counters = metrics->counters;
	pthread_mutex_unlock(&metrics->mutex);

	snapshot->metrics = metrics;
	snapshot->time = pk_clock_read(CLOCK_REALTIME);
	if (!caught_up || !choose_sandboxes(snapshot, metrics->sandboxes_max))
		return NULL;
	for (const struct pk_family *family = pk_families; family->name; family++)
		family->collect(snapshot, family);
	return snapshot->samples.failed ? NULL : TAKE_PTR(snapshot);
}

void pk_snapshot_free(struct pk_snapshot *snapshot)
{
	if (!snapshot)
		return;
	cJSON_Delete(snapshot->live);
	pk_buf_release(&snapshot->samples);
	free(snapshot->sandboxes);
	free(snapshot);
}

bool pk_snapshot_next(const struct pk_snapshot *snapshot, struct pk_samples *run)
{
	const struct pk_sample *all = (void *)snapshot->samples.data;
	const struct pk_sample *end = all + snapshot->samples.len / sizeof(*all);

	run->begin = run->end = run->end ? run->end : all;
	while (run->end < end && run->end->family == run->begin->family)
		run->end++;
	return run->begin < end;
}
