/* A sensor from its loading to its closing. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/text.h"
#include "sensor/guards.h"
#include "sensor/host.h"
#include "sensor/internal.h"
#include "sensor/loader.h"
#include "sensor/own.h"
#include "sensor/ring.h"
#include "sensor/types.h"

PK_DEFINE_CLEANUP(struct pk_sensor *, pk_sensor_close)

enum {
	BY_SANDBOXES = -1,
	BY_PROCESSES = -2,
	BY_SLOTS = -3
};

#define MAP_ROW(name, alone, fleet) \
	{offsetof(struct picket, maps.name), offsetof(struct pk_sensor, maps.name), alone, fleet},

static const struct map {
	size_t in_skeleton;
	size_t member;
	int alone;
	int fleet;
} maps[] = {PK_MAPS(MAP_ROW)};

static struct bpf_map *map_of(const struct pk_sensor *sensor, const struct map *map)
{
	return *(struct bpf_map **)((char *)sensor->bpf + map->in_skeleton);
}

static uint32_t entries_for(const struct map *map, const struct pk_sensor_config *config)
{
	int entries = config->fleet ? map->fleet : map->alone;

	/* A daemon that is stopped may have claimed a slot for each sandbox, and frees none. */
	if (entries == BY_SLOTS)
		return config->sandboxes + config->sandboxes / 8;
	if (entries == BY_SANDBOXES)
		return config->sandboxes;
	return entries == BY_PROCESSES ? config->processes : (uint32_t)entries;
}

static __printf(2, 0) int print_libbpf(enum libbpf_print_level level, const char *format,
				       va_list args)
{
	return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, args);
}

/* What depends on the kernel's types. libbpf reads the file `types` at the load. */
static int fit_to_kernel(struct pk_sensor *sensor, int types)
{
	struct pk_settings *settings = &sensor->bpf->rodata->settings;
	__cleanup(btf__freep) struct btf *kernel = pk_types_of_kernel();
	int head;

	if (!kernel)
		return -errno;
	head = btf__find_by_name_kind(kernel, "hlist_head", BTF_KIND_STRUCT);
	if (head > 0 && btf__find_by_name_kind(kernel, "bpf_rdonly_cast", BTF_KIND_FUNC) > 0)
		settings->list_head_type = (uint32_t)head;
	settings->lsm = pk_tier_select(sensor, kernel);
	pk_narrow_select(sensor, kernel);
	return pk_types_abridge(kernel, bpf_object__btf(sensor->bpf->obj), types);
}

static int open_object(struct pk_sensor *sensor, int types, struct pk_error *error)
{
	char path[32];
	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = path);
	struct pk_settings *settings;
	int r;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", types);
	libbpf_set_print(getenv("PICKET_DEBUG") ? print_libbpf : NULL);
	sensor->bpf = picket__open_opts(&options);
	if (!sensor->bpf)
		return pk_fail_errno(error, -errno, "cannot read the built-in hooks");

	for (const struct map *map = maps; map < maps + ARRAY_SIZE(maps); map++)
		bpf_map__set_max_entries(map_of(sensor, map), entries_for(map, &sensor->config));
	bpf_map__set_autocreate(sensor->bpf->maps.slot_pages, sensor->config.fleet);

	/* Random, so that programs left by a start that died half way can never come into force. */
	while (!sensor->generation)
		if (getrandom(&sensor->generation, sizeof(sensor->generation), 0) < 0)
			return pk_fail_errno(error, -errno, "cannot get random bytes");
	r = sensor->config.pins ? pk_pins_reuse(sensor, error) : 0;
	if (r < 0)
		return r;

	r = fit_to_kernel(sensor, types);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot read the kernel's types");

	sensor->slot_count = bpf_map__max_entries(sensor->bpf->maps.cgroups);
	settings = &sensor->bpf->rodata->settings;
	settings->generation = sensor->generation;
	settings->loader = (uint32_t)getpid();
	settings->files = !sensor->config.only_policy ||
			  pk_files_are_followed(&sensor->config.only_policy->files);
	settings->reloads = !sensor->config.only_policy;
	settings->scripts = settings->reloads || sensor->config.only_policy->names_scripts;
	settings->sequences = settings->reloads || sensor->config.only_policy->sequence_count;
	settings->signals = settings->reloads || sensor->config.only_policy->signals.wanted ||
			    sensor->config.only_policy->signals.variable_count;
	settings->server_names =
		settings->reloads || pk_policy_reads_server_names(sensor->config.only_policy);
	settings->budgets = settings->reloads || sensor->config.only_policy->budget_count;
	settings->fleet = sensor->config.fleet;
	pk_hooks_select(sensor);
	return 0;
}

static int load_object(struct pk_sensor *sensor, struct pk_loader *loader, struct pk_error *error)
{
	const char *rejected = NULL;
	int r = pk_loader_load(loader, sensor->bpf->skeleton, &rejected);

	if (r == 0)
		return 0;
	if (!pk_sensor_why_wide(sensor) && !(rejected && pk_text_after(rejected, "lsm_"))) {
		pk_narrow_give_up(sensor, "the kernel rejects the hook %s: %s",
				  rejected ?: "narrow_call or another like it", strerror(-r));
		return -EAGAIN;
	}
	if (sensor->tier == PK_TIER_LSM) {
		pk_tier_fall_back(sensor, "the kernel rejects the hook %s: %s",
				  rejected ?: "lsm_signal or another of the LSM tier",
				  strerror(-r));
		return -EAGAIN;
	}
	if (rejected)
		return pk_fail(error, -EOPNOTSUPP,
			       "this kernel rejects the hook %s, and there is no tier without it: "
			       "set PICKET_DEBUG=1 to see why, and report that",
			       rejected);
	if (r == -EPERM)
		return pk_fail(
			error, r,
			"the kernel refuses BPF programs: picket needs CAP_BPF, CAP_PERFMON, "
			"CAP_NET_ADMIN and CAP_SYS_ADMIN on the host, and no lockdown");
	return pk_fail_errno(error, r, "cannot load the hooks (set PICKET_DEBUG=1 to see why)");
}

/* Where the map is an earlier daemon's, a recent libbpf leaves the skeleton a private copy. */
static int map_global_data(struct pk_sensor *sensor)
{
	const struct bpf_map *map = sensor->bpf->maps.bss;
	void *data = mmap(sensor->bpf->bss, bpf_map__value_size(map), PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_FIXED, bpf_map__fd(map), 0);

	return data == MAP_FAILED ? -errno : 0;
}

static int connect_maps(struct pk_sensor *sensor, struct pk_error *error)
{
	int r;

	for (const struct map *map = maps; map < maps + ARRAY_SIZE(maps); map++)
		*(int *)((char *)sensor + map->member) = bpf_map__fd(map_of(sensor, map));

	sensor->shared = &sensor->bpf->bss->shared;
	r = map_global_data(sensor) ?: pk_slots_open(sensor) ?: pk_ring_open(sensor);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot map the hooks' memory");
	/* Counting from the clock keeps lives apart from those of maps that were here before. */
	if (!sensor->shared->lives)
		sensor->shared->lives = pk_clock_now();
	return 0;
}

static int open_and_load(struct pk_sensor *sensor, struct pk_error *error)
{
	__autoclose int types = memfd_create("picket-types", MFD_CLOEXEC);
	__cleanup(pk_loader_freep) struct pk_loader *loader = NULL;
	int r = types < 0 ? -errno : pk_loader_new(&loader);

	if (r < 0)
		return pk_fail_errno(error, r, "cannot prepare to load the hooks");
	return open_object(sensor, types, error) ?: load_object(sensor, loader, error);
}

static int start(struct pk_sensor *sensor, struct pk_error *error)
{
	int r = open_and_load(sensor, error) ?: connect_maps(sensor, error);

	if (r == 0 && sensor->config.pins)
		r = pk_pins_keep(sensor, error);
	if (r == 0 && (r = pk_upgrade_begin(sensor)) < 0)
		return pk_fail_errno(error, r, PK_CANNOT_TAKE_OVER, sensor->config.pins);
	if (r == 0 && (r = pk_tables_open(sensor)) < 0)
		return pk_fail_errno(error, r, "cannot prepare the tables of policies");
	r = r ?: pk_tier_attach(sensor);
	return r ?: pk_hooks_attach(sensor, error);
}

static struct pk_sensor *new_sensor(const struct pk_sensor_config *config)
{
	struct pk_sensor *sensor = calloc(1, sizeof(*sensor));

	if (sensor)
		*sensor = (struct pk_sensor){.config = *config,
					     .slots_lock = PTHREAD_MUTEX_INITIALIZER,
					     .pins = -1,
					     .pinned_links = -1,
					     .narrow.preemption = -1};
	return sensor;
}

/* Keeps nothing of a sensor but what it has learnt to do without. */
static struct pk_sensor *start_over(struct pk_sensor *old)
{
	struct pk_sensor *sensor = new_sensor(&old->config);

	if (sensor) {
		sensor->tier = old->tier;
		memcpy(sensor->tier_reason, old->tier_reason, sizeof(sensor->tier_reason));
		memcpy(sensor->narrow.why_not, old->narrow.why_not, sizeof(sensor->narrow.why_not));
	}
	pk_sensor_close(old);
	return sensor;
}

int pk_sensor_open(const struct pk_sensor_config *config, struct pk_sensor **result,
		   struct pk_error *error)
{
	__cleanup(pk_sensor_closep) struct pk_sensor *sensor = new_sensor(config);
	int r = pk_host_check(error);

	if (r < 0)
		return r;
	if (sensor)
		pk_tier_choose(sensor);

	/*
	 * An object is loaded whole or not at all, and its settings are fixed by then. There are
	 * two things to give up: the LSM tier, and the narrow hooks.
	 */
	for (int retries = 2; sensor && (r = start(sensor, error)) == -EAGAIN && retries; retries--)
		sensor = start_over(sensor);
	if (!sensor)
		return pk_fail(error, -ENOMEM, "out of memory");
	if (r < 0)
		return r;
	*result = TAKE_PTR(sensor);
	return 0;
}

void pk_sensor_close(struct pk_sensor *sensor)
{
	if (!sensor)
		return;
	pk_tables_close(sensor);
	pk_hooks_close(sensor);
	pk_pins_close(sensor);
	pk_upgrade_close(sensor);
	pk_ring_close(sensor);
	pk_slot_pages_unmap(&sensor->slots);
	if (sensor->shared)
		__atomic_compare_exchange_n(&sensor->shared->monitor,
					    &(uint32_t){(uint32_t)getpid()}, 0, false,
					    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
	picket__destroy(sensor->interfaces.bpf);
	picket__destroy(sensor->bpf);
	pk_buf_release(&sensor->own_objects);
	pk_closep(&sensor->narrow.preemption);
	free(sensor);
}

void pk_sensor_activate(struct pk_sensor *sensor)
{
	uint64_t in_force;

	pk_narrow_attach(sensor);
	pk_calls_install(sensor->shared);
	pk_guards_install(sensor->shared);
	pk_own_settle(sensor);
	PK_STORE(sensor->shared->polling, false);
	PK_STORE(sensor->shared->monitor, (uint32_t)getpid());

	in_force = (uint64_t)sensor->narrow.attached << 32 | sensor->generation;
	if (sensor->upgrade)
		pk_upgrade_switch(sensor, in_force);
	else
		PK_STORE(sensor->shared->in_force, in_force);
	PK_STORE(sensor->shared->upgrading, false);
}

bool pk_sensor_inherited(const struct pk_sensor *sensor)
{
	return sensor->inherited;
}

struct pk_shared *pk_sensor_shared(const struct pk_sensor *sensor)
{
	return sensor->shared;
}

uint32_t pk_sensor_slot_count(const struct pk_sensor *sensor)
{
	return sensor->slot_count;
}

struct pk_slot *pk_sensor_slot(const struct pk_sensor *sensor, uint32_t index)
{
	return index < sensor->slot_count ? pk_slot_pages_at(&sensor->slots, index) : NULL;
}
