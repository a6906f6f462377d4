/* What the API does, once it has a request that it has checked. */
#pragma once

#include "launch/session.h"

/* Answers, unless it fails. */
int pk_operations_carry_out(struct pk_session *session, struct pk_error *error);
