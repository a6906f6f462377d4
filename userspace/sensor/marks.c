#include "sensor/marks.h"

#include <string.h>

#include "sensor/internal.h"
#include "sensor/trie.h"

int pk_marks_identify(void *context, int fd, struct pk_file_id *file)
{
	const struct pk_sensor *sensor = context;
	uint32_t words[sizeof(*file) / sizeof(uint32_t)];

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		uint64_t args[] = {(uint64_t)fd, i};
		LIBBPF_OPTS(bpf_test_run_opts, call, .ctx_in = args, .ctx_size_in = sizeof(args));
		int r = bpf_prog_test_run_opts(bpf_program__fd(sensor->bpf->progs.ask_identity),
					       &call);

		if (r < 0)
			return r;
		words[i] = call.retval;
	}
	memcpy(file, words, sizeof(words));
	return 0;
}

static struct pk_mark_key key_of_set(uint64_t set)
{
	return (struct pk_mark_key){
		.bits = (offsetof(struct pk_mark_key, file) - sizeof(uint32_t)) * 8, .set = set};
}

/* The summary takes the latest mark's rule, so that it stays whenever a mark with a stamp does. */
int pk_marks_add(struct pk_sensor *sensor, uint64_t set, uint32_t slot,
		 const struct pk_file_id *file, struct pk_path_rule rule)
{
	struct pk_mark_key key = {.bits = PK_KEY_BITS(key), .set = set, .file = *file};
	struct pk_mark mark = {.rule = rule, .slot = slot}, summary = mark;
	struct pk_mark_key whole = key_of_set(set);
	int map = sensor->maps.file_marks;
	int r = bpf_map_lookup_elem(map, &whole, &summary);

	if (r < 0 && r != -ENOENT)
		return r;
	summary.rule = rule;
	summary.is_summary = true;
	summary.inodes[file->inode / 64 % PK_SUMMARY_WORDS] |= UINT64_C(1) << file->inode % 64;
	return bpf_map_update_elem(map, &whole, &summary, BPF_ANY)
		       ?: bpf_map_update_elem(map, &key, &mark, BPF_ANY);
}

int pk_marks_erase(struct pk_sensor *sensor, uint64_t set, uint16_t stamp)
{
	struct pk_mark_key key = key_of_set(set);

	return pk_trie_erase(sensor->maps.file_marks, &key, stamp);
}

int pk_marks_track(struct pk_sensor *sensor, const struct pk_mark_set *set)
{
	struct pk_buf *sets = &sensor->marks.sets;
	bool failed;

	pthread_mutex_lock(&sensor->marks.lock);
	pk_buf_append(sets, set, sizeof(*set));
	failed = PK_TAKE(sets->failed, false);
	pthread_mutex_unlock(&sensor->marks.lock);
	return failed ? -ENOMEM : 0;
}

/* The marks of one set come one after another. */
static int track_inherited(struct pk_sensor *sensor)
{
	struct pk_mark_key key;
	uint64_t last = 0;
	int r;

	for (void *previous = NULL;
	     (r = bpf_map_get_next_key(sensor->maps.file_marks, previous, &key)) == 0;
	     previous = &key) {
		struct pk_slot *slot;
		struct pk_mark mark;

		if (key.set < PK_POLICY_NUMBERS || key.set > sensor->marks.last_inherited ||
		    key.set == PK_TAKE(last, key.set))
			continue;
		r = bpf_map_lookup_elem(sensor->maps.file_marks, &key, &mark);
		slot = r == 0 ? pk_sensor_slot(sensor, mark.slot) : NULL;
		r = r
			    ?: pk_marks_track(sensor,
					      &(struct pk_mark_set){
						      key.set, slot ? PK_LOAD(slot->cgroup) : 0,
						      mark.slot});
		if (r < 0)
			return r;
	}
	return r == -ENOENT ? 0 : r;
}

/* The numbers only rise, so a set that is later than the slot's may be on its way there. */
static bool is_in_use(struct pk_sensor *sensor, const struct pk_mark_set *set)
{
	struct pk_slot *slot = pk_sensor_slot(sensor, set->slot);
	uint64_t stored = slot ? PK_LOAD(slot->marks) : UINT64_MAX;

	return stored == set->number ||
	       (stored < set->number && set->cgroup && set->cgroup == PK_LOAD(slot->cgroup));
}

void pk_marks_take_unused(struct pk_sensor *sensor, struct pk_buf *unused)
{
	struct pk_buf *all = &sensor->marks.sets;
	struct pk_mark_set *sets;
	size_t kept = 0;

	if (sensor->marks.last_inherited && track_inherited(sensor) == 0)
		sensor->marks.last_inherited = 0;

	pthread_mutex_lock(&sensor->marks.lock);
	sets = (struct pk_mark_set *)all->data;
	for (size_t i = 0; i < all->len / sizeof(*sets); i++) {
		bool used = is_in_use(sensor, &sets[i]);

		if (!used)
			pk_buf_append(unused, &sets[i], sizeof(*sets));
		if (used || unused->failed)
			sets[kept++] = sets[i];
	}
	pk_buf_truncate(all, kept * sizeof(*sets));
	pthread_mutex_unlock(&sensor->marks.lock);
}

/* What cannot be removed now is left for the next sweep. */
void pk_marks_remove(struct pk_sensor *sensor, const struct pk_buf *unused)
{
	const struct pk_mark_set *sets = (const struct pk_mark_set *)unused->data;

	for (size_t i = 0; i < unused->len / sizeof(*sets); i++)
		if (pk_marks_erase(sensor, sets[i].number, 0) < 0)
			pk_marks_track(sensor, &sets[i]);
}
