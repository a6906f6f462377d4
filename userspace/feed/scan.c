#include "feed/scan.h"

#include <ctype.h>
#include <utf8proc.h>

#include "base/text.h"

#define REPLACEMENT 0xfffd

static bool is_one_of(char c, const char *set)
{
	return c && strchr(set, c);
}

static const char *skip_blanks(const char *at, const char *end)
{
	while (at < end && is_one_of(*at, " \t\r\n"))
		at++;
	return at;
}

/* These three return what follows, or NULL if it is not there or does not end. */
static const char *skip_mark(const char *at, const char *end, char mark)
{
	at = at ? skip_blanks(at, end) : end;
	return at < end && *at == mark ? skip_blanks(at + 1, end) : NULL;
}

static const char *skip_string(const char *at, const char *end)
{
	if (at == end || *at != '"')
		return NULL;
	while (++at < end) {
		if (*at == '"')
			return at + 1;
		if (*at == '\\' && ++at == end)
			break;
	}
	return NULL;
}

static const char *skip_value(const char *at, const char *end)
{
	size_t depth = 0;

	while (at && at < end) {
		if (!depth && is_one_of(*at, ",}] \t\r\n"))
			return at;
		if (*at == '"') {
			at = skip_string(at, end);
			continue;
		}
		depth += is_one_of(*at, "{[");
		depth -= is_one_of(*at, "}]");
		at++;
	}
	return NULL;
}

struct pk_span pk_scan_member(struct pk_span object, const char *key)
{
	const char *end = object.data ? object.data + object.len : NULL;
	const char *at = object.data ? skip_mark(object.data, end, '{') : NULL;
	size_t len = strlen(key);

	while (at) {
		const char *after_key = skip_string(at, end);
		const char *value = skip_mark(after_key, end, ':');
		const char *after = skip_value(value, end);

		if (after && (size_t)(after_key - at) == len + 2 && memcmp(at + 1, key, len) == 0)
			return (struct pk_span){value, (size_t)(after - value)};
		at = skip_mark(after, end, ',');
	}
	return (struct pk_span){};
}

/* The number in "\uXXXX", or -1. */
static int32_t read_unit(const char *at, const char *end)
{
	char digits[5] = "";

	if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
		return -1;
	memcpy(digits, at + 2, 4);
	return strspn(digits, "0123456789abcdefABCDEF") == 4 ? (int32_t)strtol(digits, NULL, 16)
							     : -1;
}

/* Returns what follows the escape. */
static const char *unescape(const char *at, const char *end, struct pk_buf *out)
{
	static const char letters[] = "bfnrt", meanings[] = "\b\f\n\r\t";
	int32_t c = read_unit(at, end), low;
	uint8_t bytes[4];

	if (c < 0) {
		pk_buf_append(out,
			      is_one_of(at[1], letters)
				      ? &meanings[strchr(letters, at[1]) - letters]
				      : &at[1],
			      1);
		return at + 2;
	}
	at += 6;
	low = read_unit(at, end);
	if ((c & 0xfc00) == 0xd800 && low >= 0 && (low & 0xfc00) == 0xdc00) {
		c = 0x10000 + ((c & 0x3ff) << 10) + (low & 0x3ff);
		at += 6;
	}
	if (!c || !utf8proc_codepoint_valid(c))
		c = REPLACEMENT;
	pk_buf_append(out, bytes, (size_t)utf8proc_encode_char(c, bytes));
	return at;
}

char *pk_scan_text(struct pk_span value)
{
	const char *end = value.data ? skip_string(value.data, value.data + value.len) : NULL;
	__autobuf struct pk_buf text = {};

	if (!end)
		return NULL;
	pk_buf_reserve(&text, value.len);
	for (const char *at = value.data + 1; at < end - 1;) {
		if (*at == '\\')
			at = unescape(at, end - 1, &text);
		else
			pk_buf_putc(&text, *at++);
	}
	return text.failed ? NULL : TAKE_PTR(text.data);
}

uint64_t pk_scan_count(struct pk_span value)
{
	uint64_t count = 0;

	for (size_t i = 0; i < value.len; i++)
		if (!isdigit((unsigned char)value.data[i]) ||
		    __builtin_mul_overflow(count, 10, &count) ||
		    __builtin_add_overflow(count, value.data[i] - '0', &count))
			return 0;
	return count;
}

bool pk_scan_is(struct pk_span value, const char *json)
{
	return value.data && value.len == strlen(json) && memcmp(value.data, json, value.len) == 0;
}
