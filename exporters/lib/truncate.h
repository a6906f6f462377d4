#pragma once

#include "journal/record.h"

#define PK_TRUNCATE_MIN 256

/* Appends JSON, with each character past ASCII as an escape. */
void pk_put_ascii(struct pk_buf *out, const char *json, size_t len);

/*
 * Appends a record as JSON in pure ASCII, of at most `max` bytes, which must be PK_TRUNCATE_MIN or
 * more. One that is longer loses its bulkiest parts, and gains "truncated":true.
 */
void pk_truncate_record(const struct pk_record *record, size_t max, struct pk_buf *out);
