#include "sensor/interfaces.h"

#include <string.h>

#include "sensor/internal.h"
#include "sensor/slots.h"
#include "sensor/tc.h"

#define DNS_STREAMS_MAX 512

PK_DEFINE_CLEANUP(struct picket *, picket__destroy)

static void unlock(pthread_mutex_t **lock)
{
	pthread_mutex_unlock(*lock);
}

static pthread_mutex_t *lock(struct pk_sensor *sensor)
{
	pthread_mutex_lock(&sensor->interfaces.lock);
	return &sensor->interfaces.lock;
}

#define HOLD_LOCK(sensor) __cleanup(unlock) __maybe_unused pthread_mutex_t *held_ = lock(sensor)

static int share_maps(const struct pk_sensor *sensor, struct picket *second)
{
	struct bpf_map *map, *ours = NULL;
	int r = 0;

	bpf_object__for_each_map(map, second->obj) {
		ours = bpf_object__next_map(sensor->bpf->obj, ours);
		if (map == second->maps.frame_dns)
			r = r ?: bpf_map__set_max_entries(map, DNS_STREAMS_MAX);
		else if (map != second->maps.rodata)
			r = r ?: bpf_map__reuse_fd(map, bpf_map__fd(ours));
	}
	return r;
}

/* Most daemons never need these programs, and start sooner for leaving them until now. */
static int load_programs(struct pk_sensor *sensor, struct pk_error *error)
{
	__cleanup(picket__destroyp) struct picket *second = NULL;
	struct bpf_program *program;
	int r;

	if (sensor->interfaces.bpf)
		return 0;
	second = picket__open();
	r = second ? share_maps(sensor, second) : -errno;
	if (r < 0)
		return pk_fail_errno(error, r, "cannot read the built-in hooks");
	second->rodata->settings = sensor->bpf->rodata->settings;
	bpf_object__for_each_program(program, second->obj)
		bpf_program__set_autoload(program,
					  bpf_program__type(program) == BPF_PROG_TYPE_SCHED_CLS);
	r = picket__load(second);
	if (r < 0)
		return pk_fail_errno(error, r,
				     "this kernel rejects the hooks for interfaces (set "
				     "PICKET_DEBUG=1 to see why)");
	PK_STORE(sensor->interfaces.bpf, TAKE_PTR(second));
	return 0;
}

bool pk_interfaces_in_use(const struct pk_sensor *sensor)
{
	return PK_LOAD(sensor->interfaces.bpf);
}

static int ensure_table(struct pk_sensor *sensor, int tables, const struct pk_interface_key *key,
			const struct bpf_map *model, uint32_t entries)
{
	__autoclose int table = -1;
	uint32_t id;

	if (bpf_map_lookup_elem(tables, key, &id) == 0)
		return 0;
	table = pk_own_new_map(sensor, model, entries);
	return table < 0 ? table : bpf_map_update_elem(tables, key, &table, BPF_ANY);
}

static int attach(struct pk_sensor *sensor, const struct pk_interface_key *key)
{
	const struct picket *bpf = sensor->interfaces.bpf;
	const int programs[] = {[PK_TC_EGRESS] = bpf_program__fd(bpf->progs.to_sandbox),
				[PK_TC_INGRESS] = bpf_program__fd(bpf->progs.from_sandbox)};

	return ensure_table(sensor, sensor->maps.stream_tables, key, bpf->maps.model_streams, PK_STREAMS_MAX) ?: ensure_table(sensor, sensor->maps.hello_tables, key, bpf->maps.model_hellos, PK_HELLOS_MAX) ?: pk_tc_attach(sensor->pins, key, programs);
}

static void remove_table(struct pk_sensor *sensor, int tables, const struct pk_interface_key *key)
{
	uint32_t table;

	if (bpf_map_lookup_elem(tables, key, &table) == 0)
		pk_own_disown_map(sensor, table);
	bpf_map_delete_elem(tables, key);
}

static void forget(struct pk_sensor *sensor, const struct pk_interface_key *key)
{
	remove_table(sensor, sensor->maps.stream_tables, key);
	remove_table(sensor, sensor->maps.hello_tables, key);
	bpf_map_delete_elem(sensor->maps.interfaces, key);
}

static int ungate(struct pk_sensor *sensor, const struct pk_interface_key *key)
{
	int r = pk_tc_detach(sensor->pins, key);

	if (r == 0)
		forget(sensor, key);
	return r;
}

/* The id of the cgroup of the sandbox that it was gated for, or 0. */
static uint64_t owner_of(struct pk_sensor *sensor, const struct pk_interface_key *key)
{
	struct pk_wire_interface found;

	return bpf_map_lookup_elem(sensor->maps.interfaces, key, &found) == 0 ? found.cgroup : 0;
}

/* Docker 28 sets a veth up after it makes the container, so the gate may precede the address. */
static bool has_got_address(struct pk_sensor *sensor, const struct pk_interface *interface)
{
	struct pk_wire_interface found;

	return bpf_map_lookup_elem(sensor->maps.interfaces, &interface->key, &found) == 0 &&
	       found.learns_v4 && !found.own_v4 && !interface->learns_v4;
}

static bool is_watched(struct pk_sensor *sensor, uint64_t cgroup_id)
{
	const struct pk_slot *slot = pk_slots_find(sensor, cgroup_id);

	return slot && !PK_LOAD(slot->removed);
}

static struct pk_wire_interface encode(const struct pk_interface *interface,
				       const struct pk_slot *slot, uint64_t cgroup_id)
{
	struct pk_wire_interface out = {.key = interface->key,
					.cgroup = cgroup_id,
					.slot = slot->index,
					.source_count = (uint32_t)interface->source_count,
					.learns_v4 = interface->learns_v4};

	for (size_t i = 0; i < interface->source_count; i++) {
		uint8_t *mask = (uint8_t *)out.sources[i].mask;

		memcpy(out.sources[i].addr, &interface->sources[i].addr, sizeof(struct pk_addr));
		for (unsigned int bit = 0; bit < interface->sources[i].bits; bit++)
			mask[bit / 8] |= (uint8_t)(0x80 >> bit % 8);
	}
	return out;
}

int pk_interfaces_gate(struct pk_sensor *sensor, const struct pk_interface *interface,
		       uint64_t cgroup_id, struct pk_error *error)
{
	HOLD_LOCK(sensor);
	const struct pk_interface_key *key = &interface->key;
	const struct pk_slot *slot = pk_slots_find(sensor, cgroup_id);
	uint64_t owner = owner_of(sensor, key);
	struct pk_wire_interface encoded;
	int r;

	if (!slot)
		return pk_fail(error, -ESRCH, "the sandbox of %s has ended", interface->name);
	if (owner && owner != cgroup_id && is_watched(sensor, owner))
		return pk_fail(error, -EEXIST, "%s is the interface of another sandbox",
			       interface->name);
	r = load_programs(sensor, error);
	if (r < 0)
		return r;
	encoded = encode(interface, slot, cgroup_id);
	if (owner != cgroup_id || has_got_address(sensor, interface))
		r = bpf_map_update_elem(sensor->maps.interfaces, key, &encoded, BPF_ANY);
	r = r ?: attach(sensor, key);
	if (r < 0 && !owner)
		forget(sensor, key);
	if (r == -EEXIST || r == -EINVAL)
		return pk_fail(error, -EINVAL,
			       "cannot gate %s: it has an ingress qdisc, another picket's gate, or "
			       "a filter of another kind at priority 1",
			       interface->name);
	return r < 0 ? pk_fail_errno(error, r, "cannot gate %s", interface->name) : 0;
}

static bool find_owned(struct pk_sensor *sensor, uint64_t cgroup_id, struct pk_interface_key *key)
{
	for (void *previous = NULL;
	     bpf_map_get_next_key(sensor->maps.interfaces, previous, key) == 0; previous = key)
		if (owner_of(sensor, key) == cgroup_id)
			return true;
	return false;
}

bool pk_interfaces_has_any(struct pk_sensor *sensor, uint64_t cgroup_id)
{
	HOLD_LOCK(sensor);

	return find_owned(sensor, cgroup_id, &(struct pk_interface_key){});
}

int pk_interfaces_ungate(struct pk_sensor *sensor, uint64_t cgroup_id)
{
	HOLD_LOCK(sensor);
	struct pk_interface_key key;
	int r = 0;

	while (r == 0 && find_owned(sensor, cgroup_id, &key))
		r = ungate(sensor, &key);
	return r;
}

int pk_interfaces_take_over(struct pk_sensor *sensor, struct pk_error *error)
{
	HOLD_LOCK(sensor);
	__autobuf struct pk_buf keys = {};
	int r = pk_tc_list(sensor->pins, &keys);

	for (size_t at = 0; r == 0 && at < keys.len; at += sizeof(struct pk_interface_key)) {
		const struct pk_interface_key *key = (const void *)(keys.data + at);

		r = is_watched(sensor, owner_of(sensor, key)) ? load_programs(sensor, error)
							      : -ENODEV;
		if (r < 0 && r != -ENODEV)
			return r;
		r = r ?: attach(sensor, key);
		r = r == -ENODEV ? ungate(sensor, key) : r;
	}
	return r < 0 ? pk_fail_errno(error, r, "cannot take over the gates at interfaces") : 0;
}
