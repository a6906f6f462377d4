/* Finds out whether one container is selected, and if so has the daemon adopt it. */
#pragma once

#include <time.h>

#include "container/settings.h"
#include "container/tree.h"

struct pk_scout_config {
	const char *state_dir;
	struct pk_container_settings settings;
};

/* These are exit statuses too. */
enum pk_inquiry_result {
	PK_INQUIRY_SETTLED, /* it is adopted, or not selected */
	PK_INQUIRY_NOTHING, /* it is no container */
	PK_INQUIRY_LATER,   /* it has not started, or is being made */
	PK_INQUIRY_UNKNOWN, /* its engine's files could not be read */
	PK_INQUIRY_REFUSED, /* it is selected, and no daemon took it */
};

/*
 * For a process of its own, which exits with PK_INQUIRY_REFUSED if the daemon takes too long.
 * `deadline` is that process's, and is lifted once the container is known to be selected.
 */
enum pk_inquiry_result pk_inquiry_run(const struct pk_scout_config *config,
				      const struct pk_container_cgroup *found, bool held,
				      timer_t deadline);
