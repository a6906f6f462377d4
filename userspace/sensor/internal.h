/* What the files of this folder share. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <pthread.h>

#include "base/buf.h"
#include "base/syscalls.h"
#include "sensor/sensor.h"
#include "sensor/slot_pages.h"

/* Generated from the hooks. It uses the types of bpf/wire.h without including that. */
#include "picket.skel.h"

/* Names a program in a constant table, for pk_program(). It is never 0. */
typedef uint16_t pk_program_ref;
#define PK_PROGRAM(name) offsetof(struct picket, progs.name)

/* Each map that userspace touches or sizes: its name, and its entries for `run` and a daemon. */
#define PK_MAPS(X)                                         \
	X(slots, BY_SANDBOXES, PK_SLOT_PAGE)               \
	X(slot_pages, PK_SLOT_PAGES, PK_SLOT_PAGES)        \
	X(cgroups, BY_SANDBOXES, BY_SLOTS)                 \
	X(free_slots, BY_SANDBOXES, BY_SLOTS)              \
	X(more_free_slots, 1, PK_SLOT_PAGES *PK_SLOT_PAGE) \
	X(processes, BY_PROCESSES, BY_PROCESSES)           \
	X(tool_calls, 1, 1 << 14)                          \
	X(occupants, BY_SANDBOXES, BY_SANDBOXES)           \
	X(watched_paths, 1, PK_WATCHES_MAX)                \
	X(watched, 1, 2 * PK_WATCHES_MAX)                  \
	X(policies, PK_POLICY_PAGE, PK_POLICY_PAGE)        \
	X(policy_pages, PK_POLICY_PAGES, PK_POLICY_PAGES)  \
	X(ring, 1 << 21, 1 << 22)                          \
	X(ledger, 1 << 17, 1 << 19)                        \
	X(open_files, 1 << 13, 1 << 15)                    \
	X(grants, 1 << 14, 1 << 17)                        \
	X(grant_names, 1 << 15, 1 << 17)                   \
	X(queries, 1 << 11, 1 << 13)                       \
	X(backends, 1 << 8, 1 << 12)                       \
	X(aliases, 1 << 8, 1 << 12)                        \
	X(callers, 1 << 10, 1 << 13)                       \
	X(shares, 1, 1 << 16)                              \
	X(repeats, 1 << 10, 1 << 13)                       \
	X(origins, 1, 1 << 13)                             \
	X(killed_lives, 1, 1 << 12)                        \
	X(volumes, 1 << 11, 1 << 14)                       \
	X(interfaces, 1, 1 << 13)                          \
	X(hello_tables, 1, 1 << 13)                        \
	X(stream_tables, 1, 1 << 13)                       \
	X(spent, 1 << 8, 1 << 17)                          \
	X(programs, INT32_MAX, INT32_MAX)                  \
	X(trip_programs, INT32_MAX, INT32_MAX)             \
	X(paths, INT32_MAX, INT32_MAX)                     \
	X(pattern_pages, INT32_MAX, INT32_MAX)             \
	X(pattern_notes, INT32_MAX, INT32_MAX)             \
	X(recent_acts, 1 << 8, 1 << 12)                    \
	X(file_marks, INT32_MAX, INT32_MAX)                \
	X(named_calls, INT32_MAX, INT32_MAX)               \
	X(guarded, 1 << 8, 3 << 13)                        \
	X(addresses, INT32_MAX, INT32_MAX)                 \
	X(names, INT32_MAX, INT32_MAX)                     \
	X(ports, INT32_MAX, INT32_MAX)

#define PK_MAP_MEMBER(name, ...) int name;

#define PK_NATIVE_CALLS 512 /* x32's own numbers begin here */
#define PK_NARROW_HANDLERS 2

struct pk_narrow {
	char why_not[160]; /* empty for as long as they may serve */
	bool attached;
	pthread_t loop;	     /* the thread that attached them */
	const char *wanted;  /* a call that a rule names, and that they do not hook */
	bool seccomp_wanted; /* by some policy */
	bool seccomp_hooked;
	int preemption; /* for pk_kernel_preempts() */
	struct pk_narrow_call {
		int function; /* its id in the kernel's BTF, or 0 if it needs no hook */
		int handler;
	} calls[PK_NATIVE_CALLS];
};

/* Links that are dropped together. */
enum pk_link_group {
	PK_LINKS_LASTING,
	PK_LINKS_WIDE,
	PK_LINKS_NARROW,
	PK_LINK_GROUPS,
};

#define PK_NARROW_PIN "narrow-"

struct pk_sensor {
	struct pk_sensor_config config;
	struct picket *bpf;
	struct {
		PK_MAPS(PK_MAP_MEMBER)
	} maps; /* descriptors, which the object owns */

	struct pk_shared *shared;
	struct pk_slot_pages slots;
	pthread_mutex_t slots_lock; /* for adding pages */
	uint32_t slot_count;	    /* the most that there may come to be */
	uint32_t generation;
	uint32_t predecessor;	      /* the generation that was in force when we came, or 0 */
	bool inherited;		      /* its maps, or what they held, are ours */
	bool pinned;		      /* ours were there already */
	struct pk_upgrade *upgrade;   /* until ours are in force, if its maps have another layout */
	struct pk_old_ring *old_ring; /* until that build's records have been read */
	enum pk_tier tier;
	char tier_reason[160];
	struct pk_narrow narrow;
	struct pk_buf own_objects; /* each a struct pk_guarded */

	/* What workers share. The loop's thread takes none of their locks. */
	struct pk_registry *registry;
	struct pk_policy_pages {
		pthread_mutex_t lock;
		uint32_t count;
		int fds[PK_POLICY_PAGES];
	} pages;
	struct {
		pthread_mutex_t lock;
		struct pk_buf sets;	 /* each a struct pk_mark_set */
		uint64_t last_inherited; /* of the sets that are yet to be looked for, or 0 */
	} marks;
	struct {
		pthread_mutex_t lock;
		uint32_t rounds; /* how often they have been claimed anew */
	} own_files;
	struct {
		pthread_mutex_t lock;
		struct picket *bpf; /* their programs, on the same maps, once they are needed */
	} interfaces;

	struct ring_buffer *ring;
	uint64_t *ring_read, *ring_written; /* the kernel's positions */
	uint64_t reread_until;
	unsigned int drain_left;

	struct pk_buf links[PK_LINK_GROUPS]; /* descriptors of those that are not pinned */
	struct pk_buf lingering;	     /* and of those on cgroups that have been removed */
	size_t gated;			     /* cgroups, if the links are pinned */
	bool keeps_syscalls;		     /* which counts as one of those */
	uint64_t hooks_attached;	     /* by row of the table in hooks.c */
	int pins;			     /* directories, or -1 */
	int pinned_links;
	char maps_name[32];
	char links_name[32];
};

static inline struct bpf_program *pk_program(const struct pk_sensor *sensor, pk_program_ref ref)
{
	return *(struct bpf_program **)((char *)sensor->bpf + ref);
}

/* Runs one of the programs that are attached to nothing, and returns what it does. */
int pk_sensor_ask(struct bpf_program *program, int first, uint64_t second, uint64_t third);

/* hooks.c */
/* Before the load. */
void pk_hooks_select(struct pk_sensor *sensor);
int pk_hooks_attach(struct pk_sensor *sensor, struct pk_error *error);
/* For a program whose section says where it goes. */
int pk_hooks_attach_one(struct pk_sensor *sensor, pk_program_ref program);
/* Attaches sys_exit, if anything is watched. */
int pk_hooks_attach_wide(struct pk_sensor *sensor);
/* From now on syscalls are hooked even while nothing is gated. */
int pk_hooks_keep_syscalls(struct pk_sensor *sensor, struct pk_error *error);
/* The hook that refuses sockets below a watched directory with no gate. Once is as good as twice.
 */
int pk_hooks_attach_ancestor(struct pk_sensor *sensor, int cgroup);
void pk_hooks_leave_ancestor(struct pk_sensor *sensor, uint64_t cgroup_id);
/* Pins `fd` or holds it, and takes it over in any case. It may be an error, which is returned. */
int pk_hooks_keep(struct pk_sensor *sensor, enum pk_link_group group, const char *name, int fd);
void pk_hooks_drop(struct pk_sensor *sensor, enum pk_link_group group);
/* Adds `fd` to a list of descriptors, or closes it. */
int pk_hooks_hold(struct pk_buf *fds, int fd);
void pk_hooks_close(struct pk_sensor *sensor);

/* tier.c: in the order of use. -EAGAIN asks for a fresh start, in the base tier. */
void pk_tier_choose(struct pk_sensor *sensor);
uint16_t pk_tier_select(struct pk_sensor *sensor, const struct btf *kernel);
int pk_tier_attach(struct pk_sensor *sensor);
void pk_tier_fall_back(struct pk_sensor *sensor, const char *format, ...) __printf(2, 3);

/* narrow.c: the first goes before the load, and the second just before the hooks come into force.
 */
void pk_narrow_select(struct pk_sensor *sensor, const struct btf *btf);
void pk_narrow_attach(struct pk_sensor *sensor);
void pk_narrow_tend(struct pk_sensor *sensor);
/* Sees to it that this call reaches the handlers. On a worker, it may wait for the one above. */
int pk_narrow_require(struct pk_sensor *sensor, const struct pk_call_key *call);
/* The same for all the calls that seccomp refuses. */
int pk_narrow_require_seccomp(struct pk_sensor *sensor);
int pk_narrow_give_up(struct pk_sensor *sensor, const char *format, ...) __printf(2, 3);

/* own.c: for pk_own_settle() to claim. */
int pk_own_object(struct pk_sensor *sensor, enum pk_guarded_kind kind, int fd);
/* Makes a map like the model, to go within a map. It is ours from one daemon to the next. */
int pk_own_new_map(struct pk_sensor *sensor, const struct bpf_map *model, uint32_t entries);
void pk_own_disown_map(struct pk_sensor *sensor, uint32_t id);

/* slot_growth.c */
int pk_slots_open(struct pk_sensor *sensor);
/* Adds pages until there are so many slots, or the most that there may be. */
int pk_slots_make_room(struct pk_sensor *sensor, uint32_t count);

/* tables.c */
int pk_tables_open(struct pk_sensor *sensor);
void pk_tables_close(struct pk_sensor *sensor);

/* calls.c */
void pk_calls_install(struct pk_shared *shared);

/* pins.c: the first goes before the load, and the second after it. */
int pk_pins_reuse(struct pk_sensor *sensor, struct pk_error *error);
int pk_pins_keep(struct pk_sensor *sensor, struct pk_error *error);
/* Takes our links away if they never came into force. */
void pk_pins_close(struct pk_sensor *sensor);
int pk_pins_add_link(struct pk_sensor *sensor, const char *name, int fd);
/* Those whose names begin so. `slow` gets descriptors of the narrow hooks among them. */
void pk_pins_drop_links(struct pk_sensor *sensor, const char *prefix, struct pk_buf *slow);
/* Unpins it, and returns a descriptor for it. */
int pk_pins_take_link(int dir, const char *name);
bool pk_pins_outlives_us(const struct bpf_map *map);
/* The one of that name in a directory of maps. */
int pk_pins_open_map(int dir, const struct bpf_map *map);

#define PK_CANNOT_TAKE_OVER "cannot take over the maps in %s ('picket detach' starts afresh)"

/* upgrade.c: the first goes before the load, and the second after it. */
int pk_upgrade_open(struct pk_sensor *sensor, int dir, bool in_force);
int pk_upgrade_begin(struct pk_sensor *sensor);
/* Call before giving a cgroup a slot, as the old hooks may be giving some too. */
void pk_upgrade_make_room(struct pk_sensor *sensor, uint64_t cgroup_id);
/* Stores shared.in_force, silences the old hooks, and ends the upgrade. */
void pk_upgrade_switch(struct pk_sensor *sensor, uint64_t in_force);
void pk_upgrade_close(struct pk_sensor *sensor);
