/* The daemon's end of the start gate (container/start_gate.h): it starts one, and keeps one. */
#pragma once

#include "base/loop.h"
#include "daemon/config.h"

struct pk_gate_link;

struct pk_gate_observer {
	/* Called once, when the containers that were running have been adopted. */
	void (*on_scanned)(void *context);
	void (*on_gap)(void *context, uint64_t lost, const char *reason);
	void *context;
};

/*
 * Returns once starts are held. It alone waits, so call it before the loop runs. Borrows `config`.
 * A config with no containers leaves `*result` as it is.
 */
int pk_gate_link_open(const struct pk_daemon_config *config, struct pk_gate_link **result,
		      struct pk_error *error);
/* Call this before the loop is freed. A gate that was put in force goes on. */
void pk_gate_link_close(struct pk_gate_link *link);

/*
 * For the owner of the state directory, at the start and after each reload: puts our gate in force
 * with the config's settings, in place of any other. With no link, it ends any other.
 */
void pk_gate_link_commit(struct pk_gate_link *link, const struct pk_daemon_config *config);
int pk_gate_link_join(struct pk_gate_link *link, struct event_base *loop,
		      const struct pk_gate_observer *observer);

/*
 * Runs a shell command that replaces the daemon, with a gate of ours in place meanwhile, since an
 * older daemon's ends with it. With no daemon to replace, it only runs the command.
 */
int pk_gate_link_hold_during(const struct pk_daemon_config *config, const char *command,
			     struct pk_error *error);
