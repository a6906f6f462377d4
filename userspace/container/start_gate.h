/*
 * The start gate holds each container's start until the container is known to be unselected, or a
 * daemon has adopted it. It is apart from the daemon so that no engine's files can delay a kill,
 * and so that it is still there when the daemon is not.
 *
 * It holds starts for as long as its parent's socket is open (container/messages.h). A daemon that
 * owns the state directory puts it in force, and it then stays until another gate takes its place
 * or it is ended (container/gate_dir.h). One that is replaced sees its own starts through.
 *
 * When the last descriptor of a fanotify group closes, all that it holds goes ahead. So the gate is
 * two processes, which share their descriptors and their state: one serves, and a backup takes over
 * if that dies. Each has a timer that kills it if it stands still, so a host is never stuck on
 * them.
 */
#pragma once

#include "container/examine.h"

/* `settings` is the config's "containers" section, as JSON. */
int pk_start_gate_run(const struct pk_adopter *adopter, bool fail_open, const char *settings,
		      struct pk_error *error);
