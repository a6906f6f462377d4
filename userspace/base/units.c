#include "base/units.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/macro.h"

/* A table of units is ordered by size, and ends with a zeroed row. */
struct unit {
	uint64_t scale;
	const char *shown;
	const char *spellings[6];
};

static const struct unit sizes[] = {
	{1, "B", {"", "b", "byte", "bytes"}},	 {1000, NULL, {"kb"}},
	{1ULL << 10, "KiB", {"kib", "ki", "k"}}, {1000000, NULL, {"mb"}},
	{1ULL << 20, "MiB", {"mib", "mi", "m"}}, {1000000000, NULL, {"gb"}},
	{1ULL << 30, "GiB", {"gib", "gi", "g"}}, {1000000000000, NULL, {"tb"}},
	{1ULL << 40, "TiB", {"tib", "ti", "t"}}, {},
};

static const struct unit durations[] = {
	{PK_USEC, "us", {"us"}},
	{PK_MSEC, "ms", {"ms", "msec"}},
	{PK_SEC, "s", {"s", "sec", "secs", "second", "seconds"}},
	{60 * PK_SEC, "min", {"m", "min", "mins", "minute", "minutes"}},
	{3600 * PK_SEC, "h", {"h", "hr", "hrs", "hour", "hours"}},
	{86400 * PK_SEC, NULL, {"d", "day", "days"}},
	{},
};

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, " \t");
}

static uint64_t scale_of(const struct unit *unit, const char *name, size_t len)
{
	for (; unit->scale; unit++)
		for (const char *const *s = unit->spellings; *s; s++)
			if (strlen(*s) == len && strncasecmp(*s, name, len) == 0)
				return unit->scale;
	return 0;
}

/* Reads one number with its unit, and adds it to *sum. */
static int add_term(const struct unit *units, const char **cursor, long double *sum)
{
	const char *text = skip_blanks(*cursor);
	long double digits = 0;
	long double divisor = 1;
	uint64_t scale;
	size_t len = 0;

	if (!isdigit((unsigned char)*text))
		return -EINVAL;
	for (; isdigit((unsigned char)*text); text++)
		digits = digits * 10 + (*text - '0');
	if (*text == '.') {
		for (text++; isdigit((unsigned char)*text); text++) {
			digits = digits * 10 + (*text - '0');
			divisor *= 10;
		}
	}

	text = skip_blanks(text);
	while (isalpha((unsigned char)text[len]))
		len++;
	scale = scale_of(units, text, len);
	if (!scale)
		return -EINVAL;

	*sum += digits * (long double)scale / divisor;
	*cursor = skip_blanks(text + len);
	return *sum <= (long double)INT64_MAX ? 0 : -ERANGE;
}

static int parse(const struct unit *units, bool compound, const char *text, uint64_t *value)
{
	long double sum = 0;

	do {
		int r = add_term(units, &text, &sum);

		if (r < 0)
			return r;
	} while (compound && *text);

	if (*text)
		return -EINVAL;
	*value = (uint64_t)sum;
	return 0;
}

int pk_units_parse_size(const char *text, uint64_t *bytes)
{
	return parse(sizes, false, text, bytes);
}

int pk_units_parse_duration(const char *text, uint64_t *duration)
{
	return parse(durations, true, text, duration);
}

int pk_units_parse_count(const char *text, uint64_t max, uint64_t *count)
{
	uint64_t value;
	char *end;

	if (!isdigit((unsigned char)*text))
		return -EINVAL;
	errno = 0;
	value = strtoull(text, &end, 10);
	if (*end)
		return -EINVAL;
	if (errno || value > max)
		return -ERANGE;
	*count = value;
	return 0;
}

static const char *format(const struct unit *units, uint64_t value, char text[PK_UNITS_TEXT])
{
	const struct unit *best = units;
	int len;

	for (; units->scale; units++)
		if (units->shown && units->scale <= value)
			best = units;

	len = snprintf(text, PK_UNITS_TEXT, "%.1f", (double)value / (double)best->scale);
	if (text[len - 1] == '0')
		len -= 2;
	snprintf(text + len, PK_UNITS_TEXT - (size_t)len, " %s", best->shown);
	return text;
}

const char *pk_units_size(uint64_t bytes, char text[PK_UNITS_TEXT])
{
	return format(sizes, bytes, text);
}

const char *pk_units_duration(uint64_t duration, char text[PK_UNITS_TEXT])
{
	return format(durations, duration, text);
}
