/* A filtering proxy's refusals, which the kernel sees only as an allowed connection. */
#pragma once

#include "daemon/context.h"

/* Control requests. The first says that refusals will come. The second answers whether one counted.
 */
int pk_proxy_expect(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
		    struct pk_error *error);
int pk_proxy_refused(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
		     struct pk_error *error);
