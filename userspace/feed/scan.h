/*
 * Picks members out of a JSON object and builds no tree. It is for the static program, which cannot
 * link cJSON, and for input of any size or depth. It checks little: what is broken or cut short
 * just has no more members.
 */
#pragma once

#include "base/buf.h"

/* The text of one value. A zeroed one stands for none. */
struct pk_span {
	const char *data;
	size_t len;
};

/* The first member of that name, at the top level of `object`. Its key must have no escapes. */
struct pk_span pk_scan_member(struct pk_span object, const char *key);
/* A string's characters, to free, with U+FFFD for a NUL. NULL for any other value. */
char *pk_scan_text(struct pk_span value);
/* A whole number; or 0. */
uint64_t pk_scan_count(struct pk_span value);
bool pk_scan_is(struct pk_span value, const char *json);
