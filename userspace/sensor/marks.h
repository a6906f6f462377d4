/* Sets of marks on inodes. All of this is for workers. */
#pragma once

#include "base/buf.h"
#include "sensor/sensor.h"

/* What the hooks know an open file by. It is a pk_identify_fn, whose context is the sensor. */
int pk_marks_identify(void *context, int fd, struct pk_file_id *file);

/*
 * Marks a file, and with it all that is below. `slot` is the set's owner, or PK_NO_SLOT. Only one
 * thread at a time may change a set.
 */
int pk_marks_add(struct pk_sensor *sensor, uint64_t set, uint32_t slot,
		 const struct pk_file_id *file, struct pk_path_rule rule);
/* `stamp` is as for pk_trie_erase(). */
int pk_marks_erase(struct pk_sensor *sensor, uint64_t set, uint16_t stamp);

/* A sandbox's set. */
struct pk_mark_set {
	uint64_t number;
	uint64_t cgroup; /* that had the slot when the set was made */
	uint32_t slot;
};

int pk_marks_track(struct pk_sensor *sensor, const struct pk_mark_set *set);
/* Appends each set that its sandbox is done with, for the second to remove. One sweep at a time. */
void pk_marks_take_unused(struct pk_sensor *sensor, struct pk_buf *unused);
void pk_marks_remove(struct pk_sensor *sensor, const struct pk_buf *unused);
