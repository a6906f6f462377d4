/* What the daemon does for the control socket. The context is the struct pk_daemon. */
#pragma once

#include "daemon/context.h"

bool pk_requests_admit(void *context, int connection);
int pk_requests_answer(void *context, const char *command, const cJSON *request,
		       struct pk_buf *result, struct pk_error *error);
/* The exporter's answer. */
void pk_requests_feed(void *context, struct pk_buf *out);
