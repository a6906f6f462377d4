/* How one host's monitor differs from another's. */
#pragma once

#include "sandbox/binding.h"

#define PK_SANDBOXES_MAX 32768
_Static_assert(PK_SANDBOXES_MAX + PK_SANDBOXES_MAX / 8 <= PK_SLOT_PAGES * PK_SLOT_PAGE, "no room");
#define PK_PROCESSES_DEFAULT (1 << 17)

struct pk_monitor_config {
	uint32_t sandboxes;
	uint32_t processes;
	/* It lasts, and sandboxes come and go: it has large maps, and reuses killed cgroups. */
	bool fleet;
	const char *pins;	    /* NULL: enforcement ends with this process */
	struct pk_journal *journal; /* borrowed, or NULL */
	int journal_dir;	    /* these two only with a journal */
	int state_dir;
	struct pk_observer observer;
	const struct pk_policy *only_policy; /* these two are as in pk_sensor_config */
	struct pk_hook_choice hooks;
};

/* The directory of saved sandboxes, in the state directory. */
#define PK_SAVED_DIR "sandboxes"

/* A cgroup that is to be a sandbox by itself. */
struct pk_adoption {
	const char *directory;
	uint64_t cgroup_id;
	const char *name;
	enum pk_slot_kind kind;
	const struct pk_binding *binding;
	const char *identity; /* these two are as for pk_sandbox_identify() */
	const char *origin;
};
