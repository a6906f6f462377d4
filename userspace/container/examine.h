/* Finds out whether one container is selected, and has the daemon adopt it. Either may hang. */
#pragma once

#include "container/settings.h"
#include "container/shim.h"
#include "container/tree.h"

enum pk_found {
	PK_FOUND_NOTHING,    /* the cgroup is empty, or no container's */
	PK_FOUND_NOT_YET,    /* it is being made, or could not be examined just now */
	PK_FOUND_UNREADABLE, /* its engine's files are */
	PK_FOUND_UNSELECTED,
	PK_FOUND_SELECTED,
};

struct pk_examination {
	struct pk_shim shim;	 /* from NOT_YET on, if its pid is not 0 */
	struct pk_error cause;	 /* for NOT_YET and UNREADABLE */
	char name[NAME_MAX + 1]; /* these two for SELECTED */
	struct pk_buf request;
};

/* `held`: its start is. The caller releases `request`. */
enum pk_found pk_examine(const struct pk_container_settings *settings,
			 const struct pk_container_cgroup *found, bool held,
			 struct pk_examination *result);

/* Whichever daemon has the state directory, so that a start can wait for a successor. */
struct pk_adopter {
	const char *state_dir;
	int (*ask)(const char *state_dir, const char *command, const char *members,
		   struct pk_buf *result, struct pk_error *error);
};

/* Asks until a daemon answers, and returns whether it took the container. */
bool pk_examine_submit(const struct pk_adopter *adopter, const struct pk_examination *examination);
