/*
 * Writes JSON straight into a buffer. cJSON cannot do this job: it passes invalid UTF-8 through,
 * holds integers as doubles, and allocates for every value.
 *
 * `key` names a member of an object, and is NULL elsewhere. Commas follow from what the buffer
 * ends with, so there is no state, and a piece written apart can be spliced in by pk_json_raw().
 */
#pragma once

#include "base/buf.h"

void pk_json_object(struct pk_buf *out, const char *key);
void pk_json_object_end(struct pk_buf *out);
void pk_json_array(struct pk_buf *out, const char *key);
void pk_json_array_end(struct pk_buf *out);

/* Any bytes will do: what is not UTF-8 becomes U+FFFD. A NULL value is written as null. */
void pk_json_string(struct pk_buf *out, const char *key, const char *value);
void pk_json_stringn(struct pk_buf *out, const char *key, const char *value, size_t len);
void pk_json_int(struct pk_buf *out, const char *key, int64_t value);
void pk_json_uint(struct pk_buf *out, const char *key, uint64_t value);
void pk_json_double(struct pk_buf *out, const char *key, double value);
void pk_json_bool(struct pk_buf *out, const char *key, bool value);
/* `json` is a finished value; or, with no key and inside an object, finished members. */
void pk_json_raw(struct pk_buf *out, const char *key, const char *json);
