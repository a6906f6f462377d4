/* From an accepted connection to its answer. */
#pragma once

#include "launch/session.h"

/* The session has its state directory, its connection and its peer, who is root or a member. */
void pk_serve(struct pk_session *session);
