#pragma once

#include "journal/record.h"

/*
 * Appends a record as JSON in pure ASCII, of at most `max` bytes, which must be 256 or more. One
 * that is longer loses its bulkiest parts, and gains "truncated":true.
 */
void pk_truncate_record(const struct pk_record *record, size_t max, struct pk_buf *out);
