/* Runs one tool call, and answers with its report. It goes on while the daemon is away. */
#pragma once

#include "launch/session.h"

int pk_call_run(struct pk_session *session, struct pk_error *error);
