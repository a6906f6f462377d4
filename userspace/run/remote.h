/* Commands in a daemon's sandboxes, by way of its API: `picket exec` and `picket run --daemon`. */
#pragma once

#include "base/buf.h"
#include "run/output.h"

struct pk_remote_config {
	const char *state_dir;
	const char *name; /* of the sandbox. It and the next six may be NULL */
	const char *id;
	const char *tool;
	const char *timeout;
	const char *user;
	const char *report;
	const char *record;
	bool quiet;
	char **argv;
};

/*
 * Returns the exit status; if a signal ended the command, the same signal ends us. With `terms`,
 * which are the members of a request to create a sandbox, it does that first, and removes it after.
 */
int pk_remote_run(const struct pk_remote_config *config, const char *terms);
/* Writes what has been recorded of a sandbox so far. */
int pk_remote_save_recording(const char *state_dir, const char *name, struct pk_output *file,
			     struct pk_error *error);
