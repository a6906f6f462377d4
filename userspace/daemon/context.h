/* The parts of a running daemon, for the files of this folder only. */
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
	struct pk_sandbox_env *env; /* the monitor's */
	struct pk_policy_set policies;
	struct pk_control *control;
	struct pk_export *export;
	struct pk_feeds *feeds;
	struct pk_requested_set *requested;
	int requested_dir; /* of their files */
	struct pk_api_helper *api;
	struct event *signals[3];
	struct pk_containers *containers; /* these two are NULL without --containers */
	struct pk_gate_link *start_gate;
	struct event *watchdog;
	struct event *journal_check;
	uint64_t journal_remade;	  /* as it stood when the journal was last guarded */
	struct pk_configmaps *configmaps; /* or NULL */
	bool reloading;
	struct pk_buf reload_tickets; /* of those who wait for the next reload to begin */
	bool ready;		      /* all that there is to watch is being watched */
	bool was_asked_to_stop;
	bool stopping;
	uint64_t started;
};

/* Answers a request on the control socket, as a pk_control_handler does. */
typedef int pk_request_fn(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
			  struct pk_error *error);
