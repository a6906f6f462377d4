/* Reloads when a kubelet has updated the volume that holds the config or the policies. */
#pragma once

#include "daemon/context.h"

/* It does nothing for files that are in no such volume. */
int pk_configmaps_follow(struct pk_daemon *daemon, struct pk_error *error);
/* Call this before the loop is freed. */
void pk_configmaps_leave(struct pk_daemon *daemon);
