/* From the parts of an HTTP request to what it asks for. It reads no file. */
#pragma once

#include "api/request.h"

/* `target` is the path and the query, as they were sent, and `text` the body. */
int pk_api_parse(const char *method, const char *target, const char *text, size_t len,
		 struct pk_api_request *request, struct pk_error *error);
