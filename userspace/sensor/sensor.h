/* The kernel side, as the rest of picket sees it. Only this folder knows of libbpf. */
#pragma once

#include "base/error.h"
#include "bpf/wire_record.h"
#include "sensor/choice.h"

struct pk_sensor;
struct pk_policy;

/* For the words of a slot that the hooks write too. */
#define PK_LOAD(word) __atomic_load_n(&(word), __ATOMIC_ACQUIRE)
#define PK_STORE(word, value) __atomic_store_n(&(word), value, __ATOMIC_SEQ_CST)
#define PK_ADD(word, amount) __atomic_add_fetch(&(word), amount, __ATOMIC_SEQ_CST)

#define PK_WATCHES_MAX 256

/* Where a record is in the ring. */
struct pk_ring_place {
	uint64_t end;	/* rises from one record to the next; 0 in an earlier build's ring */
	bool is_reread; /* an earlier daemon had read it */
};

struct pk_sensor_config {
	uint32_t sandboxes;
	uint32_t processes;
	bool fleet; /* size the maps for many sandboxes, and not for one */
	/* Where to pin, so that enforcement outlives us; NULL for it to end with us. */
	const char *pins;
	void (*on_record)(void *context, const struct pk_wire_record *record, size_t size,
			  struct pk_ring_place place);
	void *context;
	/* If there will be no other, what this one has no use for is not loaded. */
	const struct pk_policy *only_policy;
	struct pk_hook_choice hooks;
};

/*
 * Loads and attaches the hooks, on the maps that are pinned, or on copies if those have another
 * layout. None acts yet. In a copy, each slot's policy is 0 until it is set, or else becomes its
 * watch's at activation. Before that, drain nothing, and free, renew or contain no slot.
 */
int pk_sensor_open(const struct pk_sensor_config *config, struct pk_sensor **result,
		   struct pk_error *error);
void pk_sensor_close(struct pk_sensor *sensor);

enum pk_tier {
	PK_TIER_BASE,
	PK_TIER_LSM,
};

extern const char *const pk_tier_names[PK_TIER_LSM + 1];

/* The tier in force. `reason` may be NULL; it completes "because", and lasts as the sensor does. */
enum pk_tier pk_sensor_tier(const struct pk_sensor *sensor, const char **reason);

/* Why every syscall is hooked, to complete "because"; NULL if the narrow hooks serve. */
const char *pk_sensor_why_wide(const struct pk_sensor *sensor);

/* Puts these hooks in force, and in the same step silences any earlier ones. */
void pk_sensor_activate(struct pk_sensor *sensor);
/* Removes all that earlier daemons left. Their records stay until they have been drained. */
void pk_sensor_retire_others(struct pk_sensor *sensor);
/* Whether the maps, or what they hold, came from an earlier daemon, which enforced. */
bool pk_sensor_inherited(const struct pk_sensor *sensor);

/* The network gate covers a cgroup and all below it. A sandbox must be under exactly one. */
int pk_sensor_gate(struct pk_sensor *sensor, int cgroup, struct pk_error *error);
/* The kernel takes the gate off a little later. Without pins, it goes only with its cgroup. */
void pk_sensor_ungate(struct pk_sensor *sensor, uint64_t cgroup_id, bool removed);
/* Call now and then: attaches to filesystems loaded since, and closes links that are done with. */
void pk_sensor_tend(struct pk_sensor *sensor);
/* How often the kernel has skipped a hook, because another task was preempted inside it. */
uint64_t pk_sensor_skipped(const struct pk_sensor *sensor);

struct pk_shared *pk_sensor_shared(const struct pk_sensor *sensor);
uint32_t pk_sensor_slot_count(const struct pk_sensor *sensor);
struct pk_slot *pk_sensor_slot(const struct pk_sensor *sensor, uint32_t index);
