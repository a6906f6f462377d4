/* The process that follows the journal and feeds the sinks. */
#pragma once

#include "base/error.h"
#include "journal/record.h"

struct pk_export_options {
	const cJSON *settings;
	const char *state_dir;
	const char *cursor_dir; /* NULL for STATE_DIR/cursors */
	bool once;		/* deliver what there is, and finish */
	int feed;		/* the daemon's socket, or -1 */
};

/* Whether an exporter could start with these settings. It reads the files that they name. */
int pk_exporter_check(const cJSON *settings, struct pk_error *error);

/* Gives up root, and runs until it is signalled or its daemon has gone. */
int pk_exporter_run(const struct pk_export_options *options, struct pk_error *error);
