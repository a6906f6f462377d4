/*
 * `RUNTIME run`, which BuildKit uses, has no second step to hold. So its cgroup is made while the
 * call itself is held, and is under the policy before the runtime puts anything in it.
 */
#pragma once

#include "container/examine.h"

/* `line` is the arguments of the held call. For SELECTED, the cgroup is there. */
enum pk_found pk_one_step_examine(const struct pk_container_settings *settings, uint32_t caller,
				  const char *id, const struct pk_buf *line,
				  struct pk_examination *result);
