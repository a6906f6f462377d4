#include "base/text.h"

size_t pk_utf8_decode(const char *text, size_t len, uint32_t *character)
{
	static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
	const unsigned char *bytes = (const unsigned char *)text;
	uint32_t c;
	size_t n;

	if (!len)
		return 0;
	if (bytes[0] < 0x80) {
		*character = bytes[0];
		return 1;
	}
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
		return 0;
	n = 2U + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
	if (n > len)
		return 0;

	c = bytes[0] & (0x7fU >> n);
	for (size_t i = 1; i < n; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		c = c << 6 | (bytes[i] & 0x3fU);
	}
	if (c < least[n] || c > 0x10ffff || (c >= 0xd800 && c <= 0xdfff))
		return 0;
	*character = c;
	return n;
}

bool pk_text_is_control(uint32_t c)
{
	return c < 0x20 || (c >= 0x7f && c <= 0x9f) || c == 0x200e || c == 0x200f ||
	       (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

void pk_text_display(struct pk_buf *out, const char *text)
{
	const char *end = text + strlen(text);

	while (text < end) {
		uint32_t c = 0;
		size_t n = pk_utf8_decode(text, (size_t)(end - text), &c);

		if (n && !pk_text_is_control(c))
			pk_buf_append(out, text, n);
		else if (n > 1)
			pk_buf_printf(out, "\\u%04x", c);
		else
			pk_buf_printf(out, "\\x%02x", (unsigned char)*text);
		text += MAX(n, 1);
	}
}

bool pk_text_copy(char *to, size_t size, const char *from)
{
	size_t len = strnlen(from, size - 1);

	memcpy(to, from, len);
	to[len] = '\0';
	return from[len] == '\0';
}
