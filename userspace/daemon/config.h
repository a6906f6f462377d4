/* What a daemon is told to do: by its config file, and over that by its flags. */
#pragma once

#include "container/settings.h"
#include "journal/record.h"
#include "sensor/choice.h"

#define PK_PID_MAX_LIMIT (1 << 22)
#define PK_SANDBOXES_PER_USER 1024

struct pk_daemon_config {
	const char *file; /* that it was read from, or NULL */
	const char *state_dir;
	const char *pin_dir; /* NULL: on a bpffs of our own, in the state directory */
	const char *policy;
	const char *policy_dir;
	const char *group; /* whose members may use the API; or NULL */
	const char
		*cgroup_parent; /* of the sandboxes on request; NULL for that of our own cgroup */
	uint64_t sandboxes_per_user;
	bool leaves_api; /* to a picket-api that something else starts */
	struct pk_strings watches;
	struct pk_container_settings containers;
	uint64_t journal_size;
	uint64_t sandboxes;
	uint64_t processes;
	uint64_t kills_per_minute; /* 0: no cap */
	cJSON *export;		   /* as exporters/settings.h reads it, or NULL */
	bool standby;		   /* wait for the daemon that has the state directory to stop */
	bool fail_open;		   /* what cannot be watched runs all the same, with a `gap` */
	struct pk_hook_choice hooks;
	struct pk_arena arena;
};

/* Makes a config, at the start and again for each reload. */
struct pk_config_source {
	int (*read)(const void *context, struct pk_daemon_config *config, struct pk_error *error);
	const void *context;
};

/* Takes "closed" or "open". Returns false for any other word. */
bool pk_config_parse_on_failure(const char *word, bool *fail_open);
/* Lays a file over the config. Its relative paths start at its own directory. */
int pk_config_load(const char *path, struct pk_daemon_config *config, struct pk_error *error);
void pk_config_release(struct pk_daemon_config *config);

/* The key of a setting that differs and that only a restart can change, or NULL. */
const char *pk_config_needs_restart(const struct pk_daemon_config *a,
				    const struct pk_daemon_config *b);
