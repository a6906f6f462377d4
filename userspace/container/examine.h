/* Finds out whether one container is selected, and has the daemon adopt it. Either may hang. */
#pragma once

#include "container/description.h"
#include "container/tree.h"

struct pk_examination {
	struct pk_shim shim;	   /* from WAITING on, if its pid is not 0 */
	struct pk_error cause;	   /* for NOT_YET, UNKNOWN and UNREADABLE */
	char changes_in[PATH_MAX]; /* if not empty: after a change there, it may be found otherwise
				    */
	char name[NAME_MAX + 1];   /* these two for SELECTED */
	struct pk_buf request;
};

/* In place of `known_for`, for a container whose start is held. */
#define PK_HELD UINT64_MAX

/* `known_for` is the time since the scan first saw it. The caller releases `request`. */
enum pk_found pk_examine(const struct pk_container_settings *settings,
			 const struct pk_container_cgroup *found, uint64_t known_for,
			 struct pk_examination *result);
/* Writes the request for a container that pk_description_read() has found selected, with `shim`. */
enum pk_found pk_examine_write_request(const struct pk_container_cgroup *found, bool held,
				       const cJSON *facts, struct pk_examination *result);

/* Whichever daemon has the state directory, so that a start can wait for a successor. */
struct pk_adopter {
	const char *state_dir;
	int (*ask)(const char *state_dir, const char *command, const char *members,
		   struct pk_buf *result, struct pk_error *error);
};

/* Asks until a daemon answers, and returns whether it took the container. */
bool pk_examine_submit(const struct pk_adopter *adopter, const struct pk_examination *examination);
