#include "base/text.h"

#include <utf8proc.h>

size_t pk_utf8_decode(const char *text, size_t len, uint32_t *character)
{
	int32_t c;
	ssize_t n = utf8proc_iterate((const uint8_t *)text, (ssize_t)len, &c);

	if (n > 0)
		*character = (uint32_t)c;
	return (size_t)MAX(n, 0);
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

int pk_choice_index(const char *choices, const char *word)
{
	for (int index = 0;; index++) {
		size_t len = strcspn(choices, "|");

		if (len == strlen(word) && memcmp(choices, word, len) == 0)
			return index;
		if (!choices[len])
			return -1;
		choices += len + 1;
	}
}
