#include "sensor/slots.h"

#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "host/cgroup.h"
#include "sensor/decode.h"
#include "sensor/internal.h"

int pk_sensor_ask(struct bpf_program *program, int first, uint64_t second, uint64_t third)
{
	uint64_t args[] = {(uint64_t)first, second, third};
	LIBBPF_OPTS(bpf_test_run_opts, call, .ctx_in = args, .ctx_size_in = sizeof(args));

	return bpf_prog_test_run_opts(bpf_program__fd(program), &call) ?: (int)call.retval;
}

int pk_slots_level(struct pk_sensor *sensor, int cgroup)
{
	return pk_sensor_ask(sensor->bpf->progs.ask_level, cgroup, 0, 0);
}

int pk_slots_ancestor_name(struct pk_sensor *sensor, int cgroup, int level, char name[NAME_MAX + 1])
{
	for (size_t i = 0; i <= NAME_MAX; i++) {
		int byte = pk_sensor_ask(sensor->bpf->progs.ask_name, cgroup, (uint64_t)level, i);

		name[i] = (char)byte;
		if (byte <= 0)
			return byte;
	}
	return -ENAMETOOLONG;
}

/* For either map of watches, with room for either key. That starts zeroed. */
static bool next_watch(int map, struct pk_cgroup_path *key, struct pk_wire_watch *watch)
{
	while (bpf_map_get_next_key(map, key->words[0] ? key : NULL, key) == 0)
		if (bpf_map_lookup_elem(map, key, watch) == 0)
			return true;
	return false;
}

static bool is_level_in_use(struct pk_sensor *sensor, uint32_t level)
{
	struct pk_cgroup_path key = {};
	struct pk_wire_watch watch;

	while (next_watch(sensor->maps.watched_paths, &key, &watch))
		if (watch.level == level)
			return true;
	/* One whose depth is not known could be at any. */
	for (uint32_t i = 0; i < pk_slots_used(sensor); i++) {
		const struct pk_slot *slot = pk_sensor_slot(sensor, i);

		if (PK_LOAD(slot->cgroup) && (slot->level ?: level) == level)
			return true;
	}
	return false;
}

/*
 * The hooks make sandboxes only at the depth of a watch, and we are the ones to make all others. So
 * none can come to a depth between the test and its release.
 */
void pk_slots_release_levels(struct pk_sensor *sensor)
{
	struct pk_shared *shared = sensor->shared;

	for (uint32_t i = 0; i < shared->level_count; i++)
		if (shared->levels[i] && !is_level_in_use(sensor, shared->levels[i]))
			PK_STORE(shared->levels[i], 0);
	while (shared->level_count && !shared->levels[shared->level_count - 1])
		PK_ADD(shared->level_count, -1U);
}

static uint32_t find_level(const struct pk_shared *shared, uint32_t level)
{
	uint32_t i = 0;

	while (i < PK_LEVELS_MAX && shared->levels[i] != level)
		i++;
	return i;
}

int pk_slots_add_level(struct pk_sensor *sensor, uint32_t level)
{
	struct pk_shared *shared = sensor->shared;
	uint32_t i = find_level(shared, level);

	if (i == PK_LEVELS_MAX) {
		pk_slots_release_levels(sensor);
		i = find_level(shared, 0);
	}
	if (i == PK_LEVELS_MAX)
		return -E2BIG;
	PK_STORE(shared->levels[i], level);
	PK_STORE(shared->level_count, MAX(shared->level_count, i + 1));
	return 0;
}

/* Hooks that race for the last slot can take the count past the end. */
uint32_t pk_slots_used(const struct pk_sensor *sensor)
{
	return MIN(PK_LOAD(sensor->shared->slots_used), PK_LOAD(sensor->shared->slots_ready));
}

void pk_slots_policies_in_use(struct pk_sensor *sensor, bool *used)
{
	uint32_t slots = pk_slots_used(sensor);
	int maps[] = {sensor->maps.watched_paths, sensor->maps.watched};
	struct pk_wire_watch watch;

	for (size_t i = 0; i < ARRAY_SIZE(maps); i++)
		for (struct pk_cgroup_path key = {}; next_watch(maps[i], &key, &watch);)
			used[watch.policy % PK_POLICY_NUMBERS] = true;
	for (uint32_t i = 0; i < slots; i++)
		used[PK_LOAD(pk_sensor_slot(sensor, i)->policy) % PK_POLICY_NUMBERS] = true;
}

int pk_slots_adopt(struct pk_sensor *sensor, int cgroup, uint32_t policy, uint64_t watch,
		   enum pk_slot_kind kind, struct pk_slot **result)
{
	int level = pk_slots_level(sensor, cgroup);
	struct pk_slot *slot;
	int index;

	pk_upgrade_make_room(sensor, pk_cgroup_id(cgroup));
	index = (level < 0 ? level : pk_slots_add_level(sensor, (uint32_t)level))
			?: pk_sensor_ask(sensor->bpf->progs.ask_adopt, cgroup,
					 (uint64_t)kind << 32 | policy, watch);
	slot = pk_sensor_slot(sensor, (uint32_t)index);
	if (!slot)
		return index < 0 ? index : -EIO;
	if (!pk_slots_claim(sensor, slot, pk_cgroup_id(cgroup)))
		return -EEXIST;
	slot->level = (uint32_t)level;
	*result = slot;
	return 0;
}

void pk_slots_inherit(struct pk_sensor *sensor, struct pk_slot *slot, uint64_t before)
{
	if (before != slot->cgroup)
		bpf_map_delete_elem(sensor->maps.cgroups, &before);
	bpf_map_delete_elem(sensor->maps.occupants, &before);
	if (!slot->cgroup)
		return;
	/* That build may have had neither field. */
	__sync_val_compare_and_swap(&slot->claim, 0, slot->cgroup);
	slot->has_connected = true;
	bpf_map_update_elem(sensor->maps.cgroups, &slot->cgroup, &slot->index, BPF_NOEXIST);
	if (!PK_LOAD(slot->removed))
		bpf_map_update_elem(sensor->maps.occupants, &slot->cgroup, &(uint8_t){true},
				    BPF_ANY);
}

/* The hooks judge nothing by a reserved number, where by 0 every limit would be passed. */
void pk_slots_default_policy(struct pk_sensor *sensor, struct pk_slot *slot)
{
	struct pk_cgroup_path key = {};
	struct pk_wire_watch watch;

	if (!slot->cgroup || slot->policy)
		return;
	while (!slot->policy && next_watch(sensor->maps.watched, &key, &watch))
		if (watch.id == slot->watch)
			PK_STORE(slot->policy, watch.policy);
	__sync_val_compare_and_swap(&slot->policy, 0, PK_POLICY_RESERVED);
}

struct pk_slot *pk_slots_find(struct pk_sensor *sensor, uint64_t cgroup_id)
{
	uint32_t index;

	if (bpf_map_lookup_elem(sensor->maps.cgroups, &cgroup_id, &index) < 0)
		return NULL;
	return pk_sensor_slot(sensor, index);
}

bool pk_slots_claim(struct pk_sensor *sensor, struct pk_slot *slot, uint64_t cgroup_id)
{
	uint64_t ours = PK_CLAIM_DAEMON | sensor->generation;
	__u64 seen = PK_LOAD(slot->claim);

	if (PK_LOAD(sensor->shared->its_claim) != ours) {
		PK_STORE(sensor->shared->claimant, (uint32_t)getpid());
		PK_STORE(sensor->shared->its_claim, ours);
	}
	do {
		if (!cgroup_id || seen == PK_CLAIM_TAKEN || PK_LOAD(slot->cgroup) != cgroup_id)
			return false;
	} while (!__atomic_compare_exchange_n(&slot->claim, &seen, ours, false, __ATOMIC_SEQ_CST,
					      __ATOMIC_SEQ_CST));
	return true;
}

void pk_slots_unclaim(struct pk_sensor *sensor __maybe_unused, struct pk_slot *slot)
{
	PK_STORE(slot->claim, slot->cgroup);
}

uint32_t pk_slots_capacity(const struct pk_sensor *sensor)
{
	return bpf_map__max_entries(sensor->bpf->maps.occupants);
}

bool pk_slots_is_from_sandbox(struct pk_sensor *sensor, int connection, bool of_any_picket)
{
	return pk_sensor_ask(sensor->bpf->progs.ask_inside, connection, of_any_picket, 0) != 0;
}

static void remember_if_killed(struct pk_sensor *sensor, const struct pk_slot *slot)
{
	if (PK_LOAD(slot->contained))
		bpf_map_update_elem(sensor->maps.killed_lives, &slot->life, &(uint8_t){true},
				    BPF_ANY);
}

/* The count rises first and falls last: if we die in between, it only costs time. */
static void uncontain(struct pk_sensor *sensor, struct pk_slot *slot)
{
	if (__atomic_exchange_n(&slot->contained, false, __ATOMIC_SEQ_CST))
		PK_ADD(sensor->shared->contained, -1U);
}

void pk_slots_contain(struct pk_sensor *sensor, struct pk_slot *slot, const struct pk_cause *cause)
{
	PK_ADD(sensor->shared->contained, 1);
	if (__atomic_exchange_n(&slot->contained, true, __ATOMIC_SEQ_CST))
		PK_ADD(sensor->shared->contained, -1U);
	else if (cause)
		slot->cause = *cause;
}

void pk_slots_free(struct pk_sensor *sensor, struct pk_slot *slot)
{
	pk_sensor_ask(sensor->bpf->progs.ask_free, (int)slot->index, 0, 0);
}

void pk_slots_renew(struct pk_sensor *sensor, struct pk_slot *slot)
{
	remember_if_killed(sensor, slot);
	memset(&slot->lost, 0,
	       offsetof(struct pk_slot, cpu_before) - offsetof(struct pk_slot, lost));
	memset(slot->accounts, 0, sizeof(slot->accounts));
	slot->shared_memory = slot->ring_opens = 0;
	slot->oom_kills = 0;
	PK_STORE(slot->life, PK_ADD(sensor->shared->lives, 1));
	uncontain(sensor, slot);
}

int pk_slots_find_process(struct pk_sensor *sensor, uint32_t pid, struct pk_wire_process *process)
{
	return bpf_map_lookup_elem(sensor->maps.processes, &pid, process);
}

int pk_slots_for_each_process(struct pk_sensor *sensor, uint64_t life, pk_process_fn *visit,
			      void *context)
{
	struct pk_wire_process processes[128];
	uint32_t pids[ARRAY_SIZE(processes)];
	uint32_t cursor = 0;
	int r = 0;

	while (r == 0) {
		uint32_t count = ARRAY_SIZE(pids);

		r = bpf_map_lookup_batch(sensor->maps.processes, &cursor, &cursor, pids, processes,
					 &count, NULL);
		for (uint32_t i = 0; (r == 0 || r == -ENOENT) && i < count; i++)
			if (processes[i].life == life)
				visit(context, pids[i], &processes[i]);
	}
	return r == -ENOENT ? 0 : r;
}

static void append_pid(void *pids, uint32_t pid,
		       const struct pk_wire_process *process __maybe_unused)
{
	pk_buf_append(pids, &pid, sizeof(pid));
}

int pk_slots_list_processes(struct pk_sensor *sensor, uint64_t life, struct pk_buf *pids)
{
	int r = pk_slots_for_each_process(sensor, life, append_pid, pids);

	return pids->failed ? -ENOMEM : r;
}

int pk_slots_add_process(struct pk_sensor *sensor, struct pk_slot *slot, uint32_t pid,
			 struct pk_wire_process *process)
{
	struct pk_account *whole = pk_slot_whole(slot);
	int r;

	process->life = slot->life;
	process->slot = slot->index;
	process->preparing = slot->kind == PK_SLOT_OPAQUE;
	r = bpf_map_update_elem(sensor->maps.processes, &pid, process, BPF_NOEXIST);
	if (r == -EEXIST)
		return r;

	if (!whole->since)
		whole->since = pk_clock_now();
	if (r < 0) {
		PK_ADD(slot->untracked, 1);
		return r;
	}
	PK_ADD(whole->used[PK_RES_PROCESSES], 1);
	PK_ADD(whole->used[PK_RES_TASKS], process->threads);
	return 0;
}

void pk_slots_forget_if_exited(struct pk_sensor *sensor, uint32_t pid)
{
	pk_sensor_ask(sensor->bpf->progs.ask_forget, (int)pid, 0, 0);
}

void pk_slots_mark_runtime(struct pk_sensor *sensor, uint32_t pid)
{
	struct pk_wire_process process;

	if (pk_slots_find_process(sensor, pid, &process) < 0)
		return;
	process.preparing = true;
	if (pk_sensor_slot(sensor, process.slot)->kind == PK_SLOT_CONTAINER)
		process.pardon_ends = pk_clock_now() + PK_PARDON_NS;
	bpf_map_update_elem(sensor->maps.processes, &pid, &process, BPF_EXIST);
}

void pk_slots_renumber_tools(struct pk_sensor *sensor, uint32_t pid, uint32_t serial,
			     const uint32_t bits[PK_TOOLS_MAX])
{
	struct pk_wire_process process;
	uint32_t tools;

	if (pk_slots_find_process(sensor, pid, &process) < 0 || !process.tools ||
	    PK_TAKE(process.renumbered, serial) == serial)
		return;
	tools = PK_TAKE(process.tools, 0);
	for (size_t i = 0; i < PK_TOOLS_MAX; i++)
		process.tools |= tools >> i & 1 ? bits[i] : 0;
	bpf_map_update_elem(sensor->maps.processes, &pid, &process, BPF_EXIST);
}

bool pk_slots_measure_files(struct pk_sensor *sensor)
{
	struct bpf_map *queue = sensor->bpf->maps.open_files;

	return pk_sensor_ask(sensor->bpf->progs.ask_measure, -1, bpf_map__max_entries(queue), 0) >
	       0;
}

void pk_slots_reclaim(struct pk_sensor *sensor)
{
	pk_sensor_ask(sensor->bpf->progs.ask_reclaim, -1, 0, 0);
}

void pk_slots_track_origins(struct pk_sensor *sensor)
{
	struct stat info;

	if (stat("/proc/self/ns/net", &info) == 0)
		PK_STORE(sensor->shared->proxy_netns, (uint32_t)info.st_ino);
}

int pk_slots_find_origin(struct pk_sensor *sensor, const struct pk_endpoint *source,
			 struct pk_origin *origin)
{
	struct pk_peer key = {.port = source->port};

	memcpy(key.addr, &source->addr, sizeof(key.addr));
	return bpf_map_lookup_elem(sensor->maps.origins, &key, origin);
}

static int busiest_first(const void *a, const void *b)
{
	const struct pk_volume *x = &((const struct pk_traffic *)a)->bytes;
	const struct pk_volume *y = &((const struct pk_traffic *)b)->bytes;

	return (x->egress + x->ingress < y->egress + y->ingress) -
	       (x->egress + x->ingress > y->egress + y->ingress);
}

void pk_slots_traffic(struct pk_sensor *sensor, uint64_t life, struct pk_buf *out)
{
	struct pk_volume volumes[512];
	struct pk_peer_key keys[ARRAY_SIZE(volumes)];
	uint32_t cursor = 0;
	int r = 0;

	while (r == 0) {
		uint32_t count = ARRAY_SIZE(keys);

		r = bpf_map_lookup_batch(sensor->maps.volumes, &cursor, &cursor, keys, volumes,
					 &count, NULL);
		for (uint32_t i = 0; (r == 0 || r == -ENOENT) && i < count; i++) {
			struct pk_traffic traffic = {pk_decode_peer(&keys[i].peer), volumes[i]};

			if (keys[i].life == life)
				pk_buf_append(out, &traffic, sizeof(traffic));
		}
	}
	if (out->len)
		qsort(out->data, out->len / sizeof(struct pk_traffic), sizeof(struct pk_traffic),
		      busiest_first);
}
