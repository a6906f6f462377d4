/* The server's side of HTTP: one request, and one answer, for each connection. */
#pragma once

#include "api/request.h"

/*
 * Reads and parses a request, within PK_API_SEND_SECONDS. It closes `connection`, and does not
 * shut it down. Only helper programs can link this.
 */
int pk_http_read(int connection, struct pk_api_request *request, struct pk_error *error);
