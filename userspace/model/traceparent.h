/* The W3C header that names a span of a trace. */
#pragma once

#include <stdbool.h>

bool pk_traceparent_is_valid(const char *text);
