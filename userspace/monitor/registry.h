/* The monitor's sandboxes, by cgroup and by slot. */
#pragma once

#include "base/hash.h"
#include "monitor/state.h"
#include "sandbox/sandbox.h"

struct pk_entry {
	struct pk_sandbox *sandbox;
	uint64_t cgroup_id;
	uint32_t slot;	 /* or PK_NO_SLOT */
	bool is_new;	 /* it is older than the watch, and no daemon has known it */
	bool waits;	 /* for room: it has never had a slot */
	uint64_t listed; /* the serial of the last listing that had it */
	UT_hash_handle hh;
};

int pk_registry_add(struct pk_monitor *monitor, const struct pk_sandbox_spec *spec,
		    struct pk_entry **result);
struct pk_entry *pk_registry_find(const struct pk_monitor *monitor, uint64_t cgroup_id);
/* NULL also if the hooks have given the slot of a removed sandbox to another. */
struct pk_entry *pk_registry_at(struct pk_monitor *monitor, uint32_t index);

/* Both free the entry: the first for certain, and the second if its sandbox is done with. */
void pk_registry_release(struct pk_monitor *monitor, struct pk_entry *entry, const char *outcome);
void pk_registry_review(struct pk_monitor *monitor, struct pk_entry *entry, bool caught_up);
void pk_registry_free(struct pk_monitor *monitor);
