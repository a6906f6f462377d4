/* POST, for the sinks that speak HTTP. */
#pragma once

#include "exporters/lib/sink.h"

struct pk_post {
	const char *content_type;
	const struct pk_buf *body;
	const char *headers[4]; /* up to a NULL */

	long status;	      /* 0 if there was no answer */
	struct pk_buf answer; /* its first part; the caller releases it */
};

int pk_http_check_url(const struct pk_collector *collector, struct pk_error *error);

/* Replaces `body` with its gzip form. */
void pk_http_gzip(struct pk_buf *body);

/* The outcome is PK_SENT for 2xx, PK_TOO_MUCH for 413, and else PK_FAILED. */
void pk_http_post(struct pk_collector *collector, struct pk_post *post, struct pk_result *result);
