/* Keeps the files of the configured runtimes marked, as they come, go and are replaced. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "container/settings.h"

struct pk_runtime {
	char path[PATH_MAX];
	dev_t device;
	ino_t inode;
	int error; /* why it is not marked, or 0 */
	bool news; /* the last round did not find this file, or not with this result */
};

/*
 * `known` is the struct pk_runtime of the last round, and becomes those of this one. `hold` may be
 * an errno, which each then gets. Returns whether anything changed, or -ENOMEM.
 */
int pk_runtimes_mark(int hold, const struct pk_container_settings *settings, struct pk_buf *known);

#define pk_runtime_for_each(runtime, list)                                   \
	for (struct pk_runtime *runtime = (struct pk_runtime *)(list)->data; \
	     (char *)runtime != (list)->data + (list)->len; runtime++)
