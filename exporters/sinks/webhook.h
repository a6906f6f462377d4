/* A POST of a JSON array of records. A sink with another body can use the rest. */
#pragma once

#include "exporters/sinks/sinks.h"

struct pk_webhook {
	struct pk_sink sink;
	struct pk_buf secret;
};

int pk_webhook_prepare(struct pk_sink *sink, struct pk_error *error);
void pk_webhook_release(struct pk_sink *sink);
/* Signs, compresses and sends `body`, as the sink's settings say. */
void pk_webhook_post(struct pk_sink *sink, struct pk_buf *body, struct pk_result *result);
