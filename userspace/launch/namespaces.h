/*
 * The calls of one sandbox share a PID and a mount namespace, which a small init holds. There they
 * cannot name a process outside, and what they must not reach is covered.
 */
#pragma once

#include "base/error.h"

/* The directory in /proc of its init, or -ESRCH. Hold the lock of `home` to use these two. */
int pk_namespaces_find(int home);
/* Starts one, from the view of the process whose directory `model` is. Returns as the last does. */
int pk_namespaces_make(int home, int model, const char *state_dir, const char *feed,
		       struct pk_error *error);

/* Gives this process the files, network and host name of that one. */
int pk_namespaces_enter(int process);
/* Covers a file or a directory, which may be an O_PATH descriptor, unless it is covered. */
int pk_namespaces_cover(int target);
