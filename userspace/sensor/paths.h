/* Tells the hooks which files matter: by path, and by marks on the inodes that the paths lead to.
 */
#pragma once

#include "policy/policy.h"
#include "sensor/sensor.h"

/* Files the lists under `number`, with marks for the sandboxes that share our root directory. */
int pk_paths_install(struct pk_sensor *sensor, uint32_t number, const struct pk_files *files);

/* Gives one sandbox a set of marks of its own, as seen from the directory `root`. */
void pk_paths_mark(struct pk_sensor *sensor, struct pk_slot *slot, const struct pk_files *files,
		   int root);

/* Marks an open file, and all below it. `slot` is the set's owner, or PK_NO_SLOT. */
int pk_paths_mark_file(struct pk_sensor *sensor, int fd, uint64_t set, struct pk_path_rule rule,
		       uint32_t slot);
/* Files a path, and all below it. */
int pk_paths_add(struct pk_sensor *sensor, uint32_t table, const char *path,
		 struct pk_path_rule rule);
/* Removes a set's marks, but for those whose rule has `kept` as its `first`. */
void pk_paths_unmark(struct pk_sensor *sensor, uint64_t set, uint16_t kept);
