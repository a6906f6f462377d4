/* A collector at the other end of a URL, and the credentials for it. */
#pragma once

#include <curl/curl.h>

#include "exporters/lib/sink_settings.h"

struct pk_collector {
	struct pk_buf url; /* may hold a secret, so it is never logged */
	struct pk_buf ca;
	struct pk_buf cert;
	struct pk_buf key;
	struct pk_buf headers; /* "Name: value", each ended by a NUL */
	uint64_t timeout;

	CURL *curl;
	char problem[CURL_ERROR_SIZE];
};

/* Reads the files that the settings name, while the exporter may still be root. */
int pk_collector_prepare(struct pk_collector *collector, const struct pk_sink_settings *settings,
			 struct pk_error *error);
void pk_collector_release(struct pk_collector *collector);

int pk_collector_add_header(struct pk_collector *collector, const char *name, const char *value,
			    struct pk_error *error);

/* Replaces collector->curl with a new handle for `url`, which has the collector's timeout and TLS.
 */
int pk_collector_new_handle(struct pk_collector *collector, const char *url);
void pk_collector_drop_handle(struct pk_collector *collector);
/* Words for a failure of that handle. */
const char *pk_collector_problem(const struct pk_collector *collector, CURLcode code);

/* A file's text without a byte-order mark or the blanks around it. An empty one is an error. */
int pk_secret_read(const char *path, struct pk_buf *out, struct pk_error *error);

/* "SCHEME://[USER@]HOST[:PORT]REST". The host loses its brackets. */
struct pk_url {
	char scheme[8];
	char host[256];
	uint16_t port; /* 0 if there is none */
	const char *rest;
};

int pk_url_parse(const char *text, struct pk_url *url);
