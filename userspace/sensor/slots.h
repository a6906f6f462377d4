/* What the hooks keep on sandboxes and their processes. */
#pragma once

#include <limits.h>

#include "base/addr.h"
#include "base/buf.h"
#include "sensor/sensor.h"

/* No slot from this index up has been used. */
uint32_t pk_slots_used(const struct pk_sensor *sensor);
/* Sets the flag of each policy number that a watch or a sandbox has. For any thread. */
void pk_slots_policies_in_use(struct pk_sensor *sensor, bool *used);

/* The cgroup's true depth: 0 for the root. */
int pk_slots_level(struct pk_sensor *sensor, int cgroup);
int pk_slots_ancestor_name(struct pk_sensor *sensor, int cgroup, int level,
			   char name[NAME_MAX + 1]);
/* Has the hooks look for sandboxes at this depth. -E2BIG: they look at too many. */
int pk_slots_add_level(struct pk_sensor *sensor, uint32_t level);
/* Spares the hooks each depth that has no slot and no watch. */
void pk_slots_release_levels(struct pk_sensor *sensor);

/*
 * Makes the cgroup a sandbox, unless it is one, and claims its slot. -ENOSPC: there is no room.
 * -EEXIST: it is inside a sandbox. -E2BIG: sandboxes sit at too many different depths.
 */
int pk_slots_adopt(struct pk_sensor *sensor, int cgroup, uint32_t policy, uint64_t watch,
		   enum pk_slot_kind kind, struct pk_slot **result);
/* Lists a slot that was copied from an earlier build's, and had the cgroup `before`. */
void pk_slots_inherit(struct pk_sensor *sensor, struct pk_slot *slot, uint64_t before);
/* Gives such a slot its watch's policy, if it has none. */
void pk_slots_default_policy(struct pk_sensor *sensor, struct pk_slot *slot);
/* The slot of the sandbox whose top cgroup has this id, or NULL. */
struct pk_slot *pk_slots_find(struct pk_sensor *sensor, uint64_t cgroup_id);

/*
 * When no slot is free, the hooks take that of a removed sandbox, unless this process has claimed
 * it. So claim a slot before reading it. False: it is no longer that cgroup's. A second claim is
 * harmless.
 */
bool pk_slots_claim(struct pk_sensor *sensor, struct pk_slot *slot, uint64_t cgroup_id);
/* From here on, only a new claim that succeeds makes the slot safe to touch. */
void pk_slots_unclaim(struct pk_sensor *sensor, struct pk_slot *slot);
/* The slot must be claimed. */
void pk_slots_free(struct pk_sensor *sensor, struct pk_slot *slot);

/* The most sandboxes that can live at once. There are more slots, to hold removed ones. */
uint32_t pk_slots_capacity(const struct pk_sensor *sensor);
/* The hooks cannot add slots, so this many can come at once, or while no daemon runs. */
#define PK_SLOTS_AHEAD 4096
/* Whether the hooks should be given more slots. The second does that, and takes its time. */
bool pk_slots_are_short(const struct pk_sensor *sensor);
int pk_slots_grow(struct pk_sensor *sensor);
/* Whether an accepted Unix connection was made from a sandbox, be it one with no slot. */
bool pk_slots_is_from_sandbox(struct pk_sensor *sensor, int connection, bool of_any_picket);

/* Does what a tripwire does. If one was first, its cause stands. */
void pk_slots_contain(struct pk_sensor *sensor, struct pk_slot *slot, const struct pk_cause *cause);
/* Gives an empty sandbox a new incarnation, with nothing counted. Its cause is kept. */
void pk_slots_renew(struct pk_sensor *sensor, struct pk_slot *slot);

int pk_slots_find_process(struct pk_sensor *sensor, uint32_t pid, struct pk_wire_process *process);
typedef void pk_process_fn(void *context, uint32_t pid, const struct pk_wire_process *process);
/* Each that an incarnation has. It reads the whole table; for any thread. */
int pk_slots_for_each_process(struct pk_sensor *sensor, uint64_t life, pk_process_fn *visit,
			      void *context);
/* The same, to append their pids. */
int pk_slots_list_processes(struct pk_sensor *sensor, uint64_t life, struct pk_buf *pids);
/* Files and counts a process that is older than the watch. -EEXIST if the hooks have. */
int pk_slots_add_process(struct pk_sensor *sensor, struct pk_slot *slot, uint32_t pid,
			 struct pk_wire_process *process);
/* No hook takes off a process that had begun its exit when it was filed. */
void pk_slots_forget_if_exited(struct pk_sensor *sensor, uint32_t pid);
/* Says that a process, which must be standing still, is a runtime's until it runs the workload. */
void pk_slots_mark_runtime(struct pk_sensor *sensor, uint32_t pid);
/* Puts `bits[i]` in the place of each tool i, once for each `serial`. It must be standing still. */
void pk_slots_renumber_tools(struct pk_sensor *sensor, uint32_t pid, uint32_t serial,
			     const uint32_t bits[PK_TOOLS_MAX]);

/*
 * Measures the files that are open for writing, and returns whether to do so again very soon. This,
 * the next and pk_slots_traffic() may run on any thread.
 */
bool pk_slots_measure_files(struct pk_sensor *sensor);
/* Frees the entries of ended incarnations and removed sandboxes, and expired grants. */
void pk_slots_reclaim(struct pk_sensor *sensor);

/* From now on the hooks remember who opens each connection, for the second to tell. */
void pk_slots_track_origins(struct pk_sensor *sensor);
int pk_slots_find_origin(struct pk_sensor *sensor, const struct pk_endpoint *source,
			 struct pk_origin *origin);

struct pk_traffic {
	struct pk_endpoint dest;
	struct pk_volume bytes;
};

/* Appends a struct pk_traffic for each destination of an incarnation, the busiest first. */
void pk_slots_traffic(struct pk_sensor *sensor, uint64_t life, struct pk_buf *out);

static inline struct pk_account *pk_slot_whole(struct pk_slot *slot)
{
	return &slot->accounts[PK_TOOLS_MAX];
}
