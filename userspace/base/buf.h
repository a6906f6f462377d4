/*
 * A growing byte string, always followed by a NUL. A zeroed one is empty. Running out of memory
 * is sticky: append freely, and look at `failed` once at the end.
 */
#pragma once

#include "base/macro.h"

struct pk_buf {
	char *data;
	size_t len;
	size_t capacity;
	bool failed;
};

void pk_buf_release(struct pk_buf *buf);
#define __autobuf __cleanup(pk_buf_release)

/* Room for `len` more bytes, or NULL. The caller fills it and calls pk_buf_truncate(). */
char *pk_buf_reserve(struct pk_buf *buf, size_t len);
/* Sets the length, which must be within what was appended or reserved. */
void pk_buf_truncate(struct pk_buf *buf, size_t len);
/* Empties the buffer and forgets a failure, but keeps the memory. */
void pk_buf_reset(struct pk_buf *buf);

void pk_buf_append(struct pk_buf *buf, const void *data, size_t len);
void pk_buf_puts(struct pk_buf *buf, const char *text);
void pk_buf_putc(struct pk_buf *buf, char c);
void pk_buf_printf(struct pk_buf *buf, const char *format, ...) __printf(2, 3);

static inline const char *pk_buf_str(const struct pk_buf *buf)
{
	return buf->data ? buf->data : "";
}
