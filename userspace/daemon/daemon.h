/* The long-running monitor, with its journal and its control socket. */
#pragma once

#include "control/control.h"
#include "daemon/export.h"
#include "daemon/state.h"
#include "monitor/monitor.h"

struct pk_daemon_config {
	const char *state_dir;
	const char *policy;
	const char *policy_dir;
	struct pk_strings watches;
	uint64_t journal_size;
	uint32_t processes;
	const cJSON *export; /* as exporters/settings.h has it, or NULL */
};

struct pk_daemon {
	const struct pk_daemon_config *config;
	struct pk_state_dir state;
	struct pk_journal *journal;
	int journal_dir;
	struct pk_monitor *monitor;
	struct pk_binding *binding; /* of the watched directories */
	struct pk_control *control;
	struct pk_export *export;
	struct event *signals[2];
	uint64_t started;
};

/* Returns after SIGTERM or SIGINT. The hooks stay in force, for the next daemon to take over. */
int pk_daemon_run(const struct pk_daemon_config *config, struct pk_error *error);
