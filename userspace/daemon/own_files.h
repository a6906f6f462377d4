/* The daemon's files, which no sandbox may change. */
#pragma once

#include "daemon/context.h"

/* Guards them as they are now, and no longer those that they have replaced. It blocks. */
int pk_daemon_own_files(const struct pk_daemon *daemon, struct pk_error *error);
/* From now on, guards the journal again whenever it has been made again. */
int pk_daemon_keep_journal_owned(struct pk_daemon *daemon, struct pk_error *error);
