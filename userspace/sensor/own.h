/* What is picket's own: for a sandbox to act on it is tampering. */
#pragma once

#include "policy/policy.h"
#include "sensor/sensor.h"

/* A file, or a directory with all that is in it. One that does not exist is passed over. */
int pk_own_file(struct pk_sensor *sensor, int dir, const char *path);
/* A directory that every sandbox which can reach it may read, whatever its lists say. */
int pk_own_shown(struct pk_sensor *sensor, int dir, const char *path);
/* Each file that the policy was read from. */
int pk_own_policy(struct pk_sensor *sensor, const struct pk_policy *policy);
/*
 * The second gives up each file that has not been claimed since the first, those of earlier daemons
 * too. All five are for workers, with one such round at a time.
 */
void pk_own_anew(struct pk_sensor *sensor);
int pk_own_no_others(struct pk_sensor *sensor);

/*
 * Claims the maps and programs, and gives up those that only earlier daemons owned. The hooks
 * themselves follow our process and those that it starts.
 */
void pk_own_settle(struct pk_sensor *sensor);
