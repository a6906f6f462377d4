/* The long-running monitor, with its journal and its control socket. */
#pragma once

#include "api/control.h"
#include "daemon/export.h"
#include "daemon/policies.h"
#include "daemon/state.h"
#include "monitor/monitor.h"

struct pk_daemon {
	struct pk_daemon_config *config;
	const struct pk_config_source *source;
	struct pk_state_dir state;
	struct pk_journal *journal;
	int journal_dir;
	struct pk_monitor *monitor;
	struct pk_policy_set policies;
	struct pk_control *control;
	struct pk_export *export;
	struct event *signals[3];
	struct pk_containers *containers; /* these two are NULL without --containers */
	struct pk_gate_link *start_gate;
	struct event *watchdog;
	bool ready; /* all that there is to watch is being watched */
	uint64_t started;
};

/* Guards the daemon's files as they are now, and no longer those that they have replaced. */
int pk_daemon_own_files(struct pk_daemon *daemon, struct pk_error *error);

/*
 * Returns after SIGTERM or SIGINT. The hooks stay in force, for the next daemon to take over.
 * A reload replaces what `config` holds.
 */
int pk_daemon_run(struct pk_daemon_config *config, const struct pk_config_source *source,
		  struct pk_error *error);
