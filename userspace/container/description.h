/* What its engine's files say of one container, read with no more rights than its shim has. */
#pragma once

#include "base/json.h"
#include "container/settings.h"
#include "container/shim.h"
#include "journal/record.h"

enum pk_found {
	PK_FOUND_NOTHING,    /* the cgroup is empty, or no container's */
	PK_FOUND_WAITING,    /* for a start that is not held, as far as can be told */
	PK_FOUND_NOT_YET,    /* it is being made, or could not be examined just now */
	PK_FOUND_UNKNOWN,    /* picket does not know its layout */
	PK_FOUND_UNREADABLE, /* its engine's files are */
	PK_FOUND_UNSELECTED,
	PK_FOUND_SELECTED,
};

/*
 * Gives NOT_YET or UNREADABLE with a cause, or else UNSELECTED or SELECTED. `facts`, which the
 * caller deletes, has those of these that are known, and a rootless engine's user can forge them:
 *
 *   container   the description of one that is selected
 *   pod         the id of the pod in whose own kernel it runs
 *   cgroup      as its bundle gives it
 *   changes_in  a directory under the shim's root. After a change there, ask again
 */
enum pk_found pk_description_read(const struct pk_container_settings *settings,
				  const struct pk_shim *shim, const char *id, cJSON **facts,
				  struct pk_error *cause);
