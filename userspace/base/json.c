#include "base/json.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"

static bool is_plain(char c)
{
	return c >= 0x20 && c < 0x7f && c != '"' && c != '\\';
}

/* Not by printf: a sandbox can fill each of its strings with these. */
static void escape(struct pk_buf *out, uint32_t c)
{
	char text[6] = "\\u";

	for (size_t i = sizeof(text); i-- > 2; c >>= 4)
		text[i] = "0123456789abcdef"[c & 0xf];
	pk_buf_append(out, text, sizeof(text));
}

static void quote(struct pk_buf *out, const char *text, size_t len)
{
	const char *end = text + len;

	pk_buf_putc(out, '"');
	while (text < end) {
		uint32_t c = 0;
		size_t n = 0;

		while (text + n < end && is_plain(text[n]))
			n++;
		if (n) {
			pk_buf_append(out, text, n);
			text += n;
			continue;
		}

		n = pk_utf8_decode(text, (size_t)(end - text), &c);
		if (!n)
			escape(out, 0xfffd);
		else if (c == '"' || c == '\\')
			pk_buf_append(out, (char[]){'\\', *text}, 2);
		else if (pk_text_is_control(c))
			escape(out, c);
		else
			pk_buf_append(out, text, n);
		text += MAX(n, 1);
	}
	pk_buf_putc(out, '"');
}

static void begin(struct pk_buf *out, const char *key)
{
	if (out->len && !strchr("{[\n", out->data[out->len - 1]))
		pk_buf_putc(out, ',');
	if (key) {
		quote(out, key, strlen(key));
		pk_buf_putc(out, ':');
	}
}

void pk_json_raw(struct pk_buf *out, const char *key, const char *json)
{
	if (!*json)
		return;
	begin(out, key);
	pk_buf_puts(out, json);
}

void pk_json_object(struct pk_buf *out, const char *key)
{
	pk_json_raw(out, key, "{");
}

void pk_json_object_end(struct pk_buf *out)
{
	pk_buf_putc(out, '}');
}

void pk_json_array(struct pk_buf *out, const char *key)
{
	pk_json_raw(out, key, "[");
}

void pk_json_array_end(struct pk_buf *out)
{
	pk_buf_putc(out, ']');
}

void pk_json_stringn(struct pk_buf *out, const char *key, const char *value, size_t len)
{
	begin(out, key);
	quote(out, value, len);
}

void pk_json_string(struct pk_buf *out, const char *key, const char *value)
{
	if (value)
		pk_json_stringn(out, key, value, strlen(value));
	else
		pk_json_raw(out, key, "null");
}

void pk_json_int(struct pk_buf *out, const char *key, int64_t value)
{
	begin(out, key);
	pk_buf_printf(out, "%" PRId64, value);
}

void pk_json_uint(struct pk_buf *out, const char *key, uint64_t value)
{
	begin(out, key);
	pk_buf_printf(out, "%" PRIu64, value);
}

void pk_json_double(struct pk_buf *out, const char *key, double value)
{
	begin(out, key);
	if (isfinite(value))
		pk_buf_printf(out, "%.15g", value);
	else
		pk_buf_puts(out, "null");
}

void pk_json_bool(struct pk_buf *out, const char *key, bool value)
{
	pk_json_raw(out, key, value ? "true" : "false");
}
