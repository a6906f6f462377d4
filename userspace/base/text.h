/* Text from a sandbox is any bytes at all. These make it fit to show. */
#pragma once

#include <string.h>

#include "base/buf.h"

/* Decodes one character and returns its length, or 0 if the bytes are not well-formed UTF-8. */
size_t pk_utf8_decode(const char *text, size_t len, uint32_t *character);

/* Whether a character could move a terminal's cursor, break a line or reorder one. */
bool pk_text_is_control(uint32_t character);

/* Appends `text` as one line of valid UTF-8, with controls and stray bytes spelled as escapes. */
void pk_text_display(struct pk_buf *out, const char *text);

/* Copies as much as fits, and terminates. Returns false if it had to cut. */
bool pk_text_copy(char *to, size_t size, const char *from);

/* Where `word` stands among `choices`, which have "|" between them; or -1. */
int pk_choice_index(const char *choices, const char *word);

static inline bool pk_streq(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

/* What follows `prefix` in `text`, or NULL if `text` does not start with it. */
static inline const char *pk_text_after(const char *text, const char *prefix)
{
	size_t len = strlen(prefix);

	return strncmp(text, prefix, len) == 0 ? text + len : NULL;
}

static inline const char *pk_text_basename(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}
