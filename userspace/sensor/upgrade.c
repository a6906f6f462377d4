/*
 * Takes over from a build whose maps have another layout. Its hooks enforce until ours come into
 * force, on maps that are of three kinds:
 *
 *   shared  the layout is equal, so both builds use the one map
 *   copied  by field name: at the start, just before the switch, and again after it
 *   apart   policies, which each daemon installs for itself
 *
 * Before the switch, nothing that the old hooks rely on changes, so a start that dies is forgotten.
 * One that dies just after it misses what they did in the last instant.
 */
#include <fcntl.h>

#include "sensor/internal.h"
#include "sensor/layout.h"
#include "sensor/map_copy.h"
#include "sensor/old_ring.h"
#include "sensor/ring.h"
#include "sensor/slots.h"
#include "sensor/wire_policy.h"

/* More sandboxes than can be born between two copies of the slots. */
#define SLOTS_FOR_SWITCH 32

/* A map of the old build's, as memory. */
struct old_array {
	struct pk_slot_pages pages;
	char *seen; /* as it was at the last copy */
	uint32_t count;
	struct pk_conversion conversion;
};

struct pk_upgrade {
	int dir;
	struct btf *btf;
	bool in_force; /* if not, only records may be left */
	bool has_begun;
	bool switching;
	struct old_array shared, slots;
	size_t copy_count;
	struct pk_map_copy copies[];
};

enum treatment {
	APART,
	SHARED,
	COPIED,
};

static int describe_map(int fd, struct bpf_map_info *info)
{
	*info = (struct bpf_map_info){};
	return fd < 0 ? fd : bpf_obj_get_info_by_fd(fd, info, &(uint32_t){sizeof(*info)});
}

static bool has_grown(const struct pk_sensor *sensor, const struct bpf_map *map)
{
	__autoclose int fd = pk_pins_open_map(sensor->upgrade->dir, map);
	struct bpf_map_info old;

	return describe_map(fd, &old) == 0 && old.max_entries < bpf_map__max_entries(map);
}

static enum treatment treatment_of(const struct pk_sensor *sensor, const struct bpf_map *map)
{
	const typeof(sensor->bpf->maps) *maps = &sensor->bpf->maps;
	/* The last two are made from the slots. */
	const struct bpf_map *const apart[] = {maps->policies, maps->policy_pages, maps->slot_pages,
					       maps->watched,  maps->guarded,	   maps->cgroups,
					       maps->occupants};
	uint64_t old = pk_layout_of_map(sensor->upgrade->btf, bpf_map__name(map));

	if (!old || !pk_pins_outlives_us(map))
		return APART;
	/* These hold the numbers of policies beside what belongs to sandboxes. */
	if (map == maps->slots || map == maps->file_marks || map == maps->watched_paths)
		return COPIED;
	if (map == maps->processes && has_grown(sensor, map))
		return COPIED;
	for (size_t i = 0; i < ARRAY_SIZE(apart); i++)
		if (map == apart[i] || bpf_map__type(map) == BPF_MAP_TYPE_LPM_TRIE)
			return APART;
	if (old == pk_layout_of_map(bpf_object__btf(sensor->bpf->obj), bpf_map__name(map)))
		return SHARED;
	return bpf_map__type(map) == BPF_MAP_TYPE_HASH_OF_MAPS || map == maps->blanks ? APART
										      : COPIED;
}

static int prepare_map(struct pk_sensor *sensor, struct bpf_map *map)
{
	enum treatment treatment = treatment_of(sensor, map);
	__autoclose int fd = -1;
	struct bpf_map_info old;
	int r;

	/* The size of `cgroups` is the number of slots, and that of `slots` only a page's. */
	if (map == sensor->bpf->maps.slots ||
	    (treatment == APART && map != sensor->bpf->maps.cgroups))
		return 0;
	fd = pk_pins_open_map(sensor->upgrade->dir, map);
	r = describe_map(fd, &old);
	if (r < 0)
		return r;
	if (treatment == SHARED)
		return bpf_map__reuse_fd(map, fd);
	return bpf_map__set_max_entries(map, MAX(old.max_entries, bpf_map__max_entries(map)));
}

/* The global data is never shared, so its types are those of the build that pinned it. */
int pk_upgrade_open(struct pk_sensor *sensor, int dir, bool in_force)
{
	__autoclose int data = pk_pins_open_map(dir, sensor->bpf->maps.bss);
	size_t most = (size_t)sensor->bpf->skeleton->map_cnt;
	struct pk_upgrade *upgrade = calloc(1, sizeof(*upgrade) + most * sizeof(*upgrade->copies));
	struct bpf_map_info info;
	const char *renumbered;
	struct bpf_map *map;
	int r = describe_map(data, &info);

	if (!upgrade)
		return -ENOMEM;
	sensor->upgrade = upgrade;
	upgrade->dir = fcntl(dir, F_DUPFD_CLOEXEC, 0);
	upgrade->in_force = in_force;
	upgrade->btf = r < 0 ? NULL : btf__load_from_kernel_by_id(info.btf_id);
	if (!upgrade->btf)
		return r ?: -errno;

	renumbered = pk_layout_renumbered(upgrade->btf, bpf_object__btf(sensor->bpf->obj));
	if (renumbered) {
		pk_log("warning: counts start afresh, because the hooks in force have another %s",
		       renumbered);
		pk_upgrade_close(sensor);
		return 0;
	}
	bpf_object__for_each_map(map, sensor->bpf->obj)
		r = r ?: in_force ? prepare_map(sensor, map) : 0;
	sensor->inherited |= in_force;
	return r;
}

static int open_array(struct pk_sensor *sensor, struct old_array *array, const struct bpf_map *map,
		      int more_pages, const char *type)
{
	const struct btf *old = sensor->upgrade->btf, *new = bpf_object__btf(sensor->bpf->obj);
	__autoclose int fd = pk_pins_open_map(sensor->upgrade->dir, map);
	int r = pk_slot_pages_map(&array->pages, fd, more_pages);

	if (r < 0)
		return r;
	array->count = MIN(pk_slot_pages_room(&array->pages), sensor->slot_count);
	array->seen = calloc(array->count, array->pages.stride);
	if (!array->seen)
		return -ENOMEM;
	return pk_conversion_plan(&array->conversion, old, pk_layout_struct(old, type), new,
				  pk_layout_struct(new, type), "");
}

static void close_array(struct old_array *array)
{
	pk_slot_pages_unmap(&array->pages);
	free(array->seen);
	pk_conversion_release(&array->conversion);
}

/* Whether an element has changed since the last call, and if so, from what to what. */
static bool take_change(struct old_array *array, uint32_t index, void *before, void *after)
{
	const char *data = pk_slot_pages_at(&array->pages, index);
	char *seen = array->seen + index * array->pages.stride;

	if (memcmp(seen, data, array->pages.stride) == 0)
		return false;
	pk_convert(&array->conversion, seen, before);
	/* By words, so that no counter is torn. */
	for (size_t i = 0; i < array->pages.stride / sizeof(uint64_t); i++)
		((uint64_t *)seen)[i] = PK_LOAD(((const uint64_t *)data)[i]);
	pk_convert(&array->conversion, seen, after);
	return true;
}

/* A 32-bit field of an old element, by its offset in the new type; NULL if there was none. */
static uint32_t *old_word(const struct old_array *array, uint32_t index, size_t offset)
{
	int source = pk_conversion_source(&array->conversion, offset);

	return source < 0 ? NULL
			  : (uint32_t *)((char *)pk_slot_pages_at(&array->pages, index) + source);
}

/* Both builds' hooks may have counted, so the new count gains what the old one has. */
#define ADD_CHANGE(field) PK_ADD(live->field, after.field - PK_TAKE(before.field, after.field))

/* The rest of the global data is the daemon's to set. Its `lives` count on from the clock. */
static void copy_shared(struct pk_sensor *sensor)
{
	struct pk_upgrade *upgrade = sensor->upgrade;
	struct pk_shared *live = sensor->shared, before, after;
	uint32_t used = PK_LOAD(live->slots_used);

	if (!take_change(&upgrade->shared, 0, &before, &after))
		return;
	ADD_CHANGE(contained);
	ADD_CHANGE(missed_notes);
	ADD_CHANGE(turned_away);
	ADD_CHANGE(slots_taken);
	ADD_CHANGE(causes_lost);
	ADD_CHANGE(killed_slotless);
	ADD_CHANGE(watch_changes);
	/* No hook writes these. */
	if (!PK_TAKE(upgrade->has_begun, true)) {
		live->proxy_netns = after.proxy_netns;
		live->recent_kills = after.recent_kills;
		live->ring_marks = after.ring_marks;
	}
	while (used < MIN(after.slots_used, upgrade->slots.count))
		used = __sync_val_compare_and_swap(&live->slots_used, used,
						   MIN(after.slots_used, upgrade->slots.count));
}

static void copy_slot(struct pk_sensor *sensor, uint32_t index)
{
	struct pk_slot *live = pk_sensor_slot(sensor, index), before, after;
	struct old_array *slots = &sensor->upgrade->slots;
	uint64_t cgroup = PK_LOAD(live->cgroup);

	if (!take_change(slots, index, &before, &after))
		return;
	/* If both builds gave the slot away, the daemon's scan finds the other sandbox a new one.
	 */
	if (after.cgroup != cgroup &&
	    (before.cgroup != cgroup ||
	     PK_LOAD(live->claim) == (PK_CLAIM_DAEMON | sensor->generation)))
		return;

	for (size_t scope = 0; scope < ARRAY_SIZE(live->accounts); scope++)
		for (size_t resource = 0; resource < PK_COUNTED; resource++)
			ADD_CHANGE(accounts[scope].used[resource]);
	ADD_CHANGE(lost);
	ADD_CHANGE(denials);
	ADD_CHANGE(failed_forks);
	ADD_CHANGE(zombies);
	ADD_CHANGE(untracked);
	ADD_CHANGE(ledger_entries);
	ADD_CHANGE(grants);
	ADD_CHANGE(migrations);
	ADD_CHANGE(written);
	ADD_CHANGE(shared_memory);
	ADD_CHANGE(oom_kills);
	ADD_CHANGE(calls);
	ADD_CHANGE(accounts[PK_TOOLS_MAX].directories);
	/* These are a number in the old tables, and places in the old ring. */
	before.policy = after.policy;
	memcpy(before.shares, after.shares, sizeof(before.shares));
	pk_conversion_merge(&slots->conversion, live, &before, &after);
	if (after.cgroup != cgroup)
		live->policy = 0;
	if (sensor->upgrade->switching)
		pk_slots_default_policy(sensor, live);
	if (after.cgroup != cgroup || after.removed != before.removed)
		pk_slots_inherit(sensor, live, cgroup);
}

static void copy_slots(struct pk_sensor *sensor)
{
	copy_shared(sensor);
	for (uint32_t i = 0; i < MIN(pk_slots_used(sensor), sensor->upgrade->slots.count); i++)
		copy_slot(sensor, i);
}

/* Each build counts the slots in use for itself, but both take from the one stack first. */
static void free_unused_slots(struct pk_sensor *sensor, unsigned int count)
{
	struct pk_upgrade *upgrade = sensor->upgrade;
	uint32_t *used = old_word(&upgrade->shared, 0, offsetof(struct pk_shared, slots_used));
	uint32_t *ready = old_word(&upgrade->shared, 0, offsetof(struct pk_shared, slots_ready));
	uint32_t end = MIN(upgrade->slots.count, ready ? PK_LOAD(*ready) : UINT32_MAX);

	for (; used && count && PK_LOAD(*used) < end; count--) {
		uint32_t index = PK_ADD(*used, 1) - 1;
		uint32_t *own = old_word(&upgrade->slots, index, offsetof(struct pk_slot, index));

		if (index >= end || !own)
			break;
		*own = index;
		if (bpf_map_update_elem(sensor->maps.free_slots, NULL, &index, BPF_ANY) < 0)
			bpf_map_update_elem(sensor->maps.more_free_slots, NULL, &index, BPF_ANY);
	}
}

void pk_upgrade_make_room(struct pk_sensor *sensor, uint64_t cgroup_id)
{
	if (!sensor->upgrade || pk_slots_find(sensor, cgroup_id))
		return;
	free_unused_slots(sensor, 1);
	copy_slots(sensor);
}

static int copy_maps(struct pk_upgrade *upgrade, bool last)
{
	int r = 0;

	for (size_t i = 0; i < upgrade->copy_count; i++) {
		pk_buf_reset(&upgrade->copies[i].added);
		r = pk_map_copy_pass(&upgrade->copies[i], last) ?: r;
	}
	return r;
}

static bool is_sandboxes_mark(const void *mark)
{
	return ((const struct pk_mark *)mark)->slot != PK_NO_SLOT;
}

/* A fork or an exit that is under way at the switch can pass through both builds' hooks. */
static void count_once(void *context, const void *value, int change)
{
	const struct pk_wire_process *process = value;
	struct pk_slot *slot = pk_sensor_slot(context, process->slot);

	if (!slot || slot->life != process->life)
		return;
	for (size_t scope = 0; scope < ARRAY_SIZE(slot->accounts); scope++) {
		if (scope < PK_TOOLS_MAX && !(process->tools >> scope & 1))
			continue;
		PK_ADD(slot->accounts[scope].used[PK_RES_PROCESSES], -change);
		PK_ADD(slot->accounts[scope].used[PK_RES_TASKS], -change);
	}
}

static int open_copy(struct pk_sensor *sensor, const struct bpf_map *map)
{
	const struct btf *new = bpf_object__btf(sensor->bpf->obj);
	struct pk_upgrade *upgrade = sensor->upgrade;
	struct pk_map_copy *copy = &upgrade->copies[upgrade->copy_count];
	int r, fd = pk_pins_open_map(upgrade->dir, map);

	if (fd < 0)
		return fd;
	if (map == sensor->bpf->maps.ring)
		return pk_old_ring_open(upgrade->btf, fd, new, pk_ring_take_record, sensor,
					&sensor->old_ring);
	r = pk_map_copy_open(copy, upgrade->btf, fd, new, map);
	copy->wanted = map == sensor->bpf->maps.file_marks ? is_sandboxes_mark : NULL;
	copy->on_both = map == sensor->bpf->maps.processes ? count_once : NULL;
	copy->context = sensor;
	if (r == 0)
		upgrade->copy_count++;
	else
		pk_map_copy_close(copy);
	if (r == -EOPNOTSUPP)
		pk_log("warning: the map %s has changed, and starts empty", bpf_map__name(map));
	return r == -EOPNOTSUPP ? 0 : r;
}

int pk_upgrade_begin(struct pk_sensor *sensor)
{
	const typeof(sensor->bpf->maps) *maps = &sensor->bpf->maps;
	struct pk_upgrade *upgrade = sensor->upgrade;
	__autoclose int slot_pages = -1;
	struct bpf_map *map;
	int r = 0;

	if (!upgrade)
		return 0;
	bpf_object__for_each_map(map, sensor->bpf->obj)
		if (r == 0 && map != maps->slots && (upgrade->in_force || map == maps->ring) &&
		    treatment_of(sensor, map) == COPIED)
			r = open_copy(sensor, map);
	if (!upgrade->in_force) {
		pk_upgrade_close(sensor);
		return r;
	}
	/* An earlier build may have all its slots in one array. */
	slot_pages = pk_pins_open_map(upgrade->dir, maps->slot_pages);
	r = r ?: open_array(sensor, &upgrade->shared, maps->bss, -1, "pk_shared");
	r = r ?: open_array(sensor, &upgrade->slots, maps->slots, slot_pages, "pk_slot");
	r = r ?: pk_slots_make_room(sensor, upgrade->slots.count);
	if (r == 0)
		copy_slots(sensor);
	return r ?: copy_maps(upgrade, false);
}

void pk_upgrade_switch(struct pk_sensor *sensor, uint64_t in_force)
{
	struct pk_upgrade *upgrade = sensor->upgrade;
	__autobuf struct pk_buf latecomers = {};
	int r;

	upgrade->switching = true;
	for (uint32_t i = 0; i < pk_slots_used(sensor); i++)
		pk_slots_default_policy(sensor, pk_sensor_slot(sensor, i));
	PK_STORE(sensor->shared->upgrading, true);
	free_unused_slots(sensor, SLOTS_FOR_SWITCH);
	/* Each copy has less to do than the one before, and so misses less. */
	copy_slots(sensor);
	r = copy_maps(upgrade, false);
	copy_slots(sensor);

	PK_STORE(sensor->shared->in_force, in_force);
	PK_STORE(*(uint32_t *)upgrade->shared.pages.data[0], 0);

	for (int pass = 0; pass < 2; pass++) {
		if (pass)
			r = pk_wire_policy_wait_for_hooks(sensor) ?: r;
		copy_slots(sensor);
		r = copy_maps(upgrade, pass) ?: r;
		for (size_t i = 0; i < upgrade->copy_count; i++)
			if (upgrade->copies[i].to == sensor->bpf->maps.processes)
				pk_buf_append(&latecomers, upgrade->copies[i].added.data,
					      upgrade->copies[i].added.len);
	}
	for (size_t i = 0; i < latecomers.len / sizeof(uint32_t); i++)
		pk_slots_forget_if_exited(sensor, ((const uint32_t *)latecomers.data)[i]);
	if (r < 0)
		pk_log("warning: not all of the earlier build's maps were carried over: %s",
		       strerror(-r));
	pk_upgrade_close(sensor);
}

void pk_upgrade_close(struct pk_sensor *sensor)
{
	__autofree struct pk_upgrade *upgrade = TAKE_PTR(sensor->upgrade);

	if (!upgrade)
		return;
	for (size_t i = 0; i < upgrade->copy_count; i++)
		pk_map_copy_close(&upgrade->copies[i]);
	close_array(&upgrade->shared);
	close_array(&upgrade->slots);
	btf__free(upgrade->btf);
	pk_closep(&upgrade->dir);
}
