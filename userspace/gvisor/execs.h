/* What each process runs. gVisor tells of an exec in up to three points, and of some in none. */
#pragma once

#include "gvisor/state.h"

pk_point_fn pk_on_start, pk_on_execve, pk_on_exec;

/* These follow the calls of the roles PK_TRACED_EXEC and PK_TRACED_LIBC_INIT. */
void pk_execs_follow_call(const struct pk_point *point, const Pk__Point__Result *result);
void pk_execs_name_late(const struct pk_point *point);
