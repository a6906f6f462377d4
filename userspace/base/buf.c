#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void pk_buf_release(struct pk_buf *buf)
{
	free(buf->data);
	*buf = (struct pk_buf){};
}

char *pk_buf_reserve(struct pk_buf *buf, size_t len)
{
	size_t capacity;
	char *data;

	if (buf->failed || len > SIZE_MAX / 4 - buf->len) {
		buf->failed = true;
		return NULL;
	}
	if (buf->len + len < buf->capacity)
		return buf->data + buf->len;

	capacity = MAX(MAX(buf->capacity * 2, buf->len + len + 1), 128);
	data = realloc(buf->data, capacity);
	if (!data) {
		buf->failed = true;
		return NULL;
	}
	data[buf->len] = '\0';
	buf->data = data;
	buf->capacity = capacity;
	return data + buf->len;
}

void pk_buf_truncate(struct pk_buf *buf, size_t len)
{
	if (!buf->data)
		return;
	buf->len = len;
	buf->data[len] = '\0';
}

void pk_buf_reset(struct pk_buf *buf)
{
	pk_buf_truncate(buf, 0);
	buf->failed = false;
}

void pk_buf_append(struct pk_buf *buf, const void *data, size_t len)
{
	char *room = pk_buf_reserve(buf, len);

	if (!room || !len)
		return;
	memcpy(room, data, len);
	pk_buf_truncate(buf, buf->len + len);
}

void pk_buf_puts(struct pk_buf *buf, const char *text)
{
	pk_buf_append(buf, text, strlen(text));
}

void pk_buf_putc(struct pk_buf *buf, char c)
{
	pk_buf_append(buf, &c, 1);
}

void pk_buf_printf(struct pk_buf *buf, const char *format, ...)
{
	size_t wanted = 64;

	for (;;) {
		char *room = pk_buf_reserve(buf, wanted);
		size_t size = buf->capacity - buf->len;
		va_list args;
		int len;

		if (!room)
			break;
		va_start(args, format);
		len = vsnprintf(room, size, format, args);
		va_end(args);
		if (len < 0) {
			buf->failed = true;
			break;
		}
		wanted = (size_t)len;
		if (wanted < size) {
			buf->len += wanted;
			break;
		}
	}
	pk_buf_truncate(buf, buf->len);
}
