/* Tells the hooks which files matter: by path, and by marks on the inodes that paths lead to. */
#pragma once

#include "sensor/identities.h"
#include "sensor/sensor.h"

/*
 * Finds the files that the entries lead to from the directory `root`, and puts their identities in
 * place of what `identities` held: at most PK_IDENTITIES_MAX bytes, which can be saved. An entry
 * that is in `known`, an earlier result or empty, is not resolved again, even if it led nowhere.
 * If `root` is negative, none is. It finds only what the reader of `files` can.
 *
 * It is for a worker: a filesystem can keep it for ever, so it holds no lock and marks nothing.
 *
 * After an error, the result still has all that was found. -E2BIG: a denied directory was too large
 * to search to its end. -ESTALE: one was to be searched, and is no longer at its path. With
 * -EBADMSG, `known` is damaged, and the result is empty.
 */
int pk_paths_identify(struct pk_sensor *sensor, const struct pk_files *files, int root,
		      const struct pk_buf *known, struct pk_buf *identities);
/* The only descriptor of the sensor's that this needs. */
int pk_paths_identify_fd(const struct pk_sensor *sensor);

/*
 * Files a new set of marks for the sandbox in a slot, to be stored in slot->marks along with the
 * policy that has these `files`. It is for a worker, and touches no file. The set lasts until the
 * slot has a later one, or another cgroup, or none. -EBADMSG: `identities` is damaged.
 */
int pk_paths_mark(struct pk_sensor *sensor, uint32_t slot_index, const struct pk_files *files,
		  const struct pk_buf *identities, uint64_t *set);

/* What holds under every policy. */
int pk_paths_install_built_in(struct pk_sensor *sensor);
/* Files the lists under `number`, with marks for the sandboxes that share our root directory. */
int pk_paths_install(struct pk_sensor *sensor, uint32_t number, const struct pk_files *files);
/* Files a path, and all below it. */
int pk_paths_add(struct pk_sensor *sensor, uint32_t table, const char *path,
		 struct pk_path_rule rule);
