#include <ctype.h>
#include <string.h>

#include "base/clock.h"
#include "journal/record.h"

/* Consumes one character if it is among `choices`. */
static bool accept_any(const char **text, const char *choices)
{
	if (!**text || !strchr(choices, **text))
		return false;
	++*text;
	return true;
}

static bool number(const char **text, int digits, int max, int *value)
{
	for (*value = 0; digits > 0; digits--) {
		if (!isdigit((unsigned char)**text))
			return false;
		*value = *value * 10 + (*(*text)++ - '0');
	}
	return *value <= max;
}

static bool parse_date(const char **text, struct tm *parts)
{
	struct tm normal;

	if (!number(text, 4, 2261, &parts->tm_year) || !accept_any(text, "-") ||
	    !number(text, 2, 12, &parts->tm_mon) || !accept_any(text, "-") ||
	    !number(text, 2, 31, &parts->tm_mday))
		return false;
	parts->tm_year -= 1900;
	parts->tm_mon--;
	if (parts->tm_mon >= 0 && parts->tm_mday >= 1 && parts->tm_mday <= 28)
		return true;

	normal = *parts;
	timegm(&normal);
	return normal.tm_mon == parts->tm_mon;
}

static bool parse_clock(const char **text, struct tm *parts, uint64_t *fraction)
{
	if (!number(text, 2, 23, &parts->tm_hour) || !accept_any(text, ":") ||
	    !number(text, 2, 59, &parts->tm_min))
		return false;
	if (accept_any(text, ":") && !number(text, 2, 60, &parts->tm_sec))
		return false;
	if (accept_any(text, ".,"))
		for (uint64_t unit = PK_SEC / 10; isdigit((unsigned char)**text); unit /= 10)
			*fraction += unit * (uint64_t)(*(*text)++ - '0');
	return true;
}

static bool parse_zone(const char **text, int *east)
{
	int sign = **text == '-' ? -1 : 1;
	int minutes = 0;
	int hours;

	*east = 0;
	if (accept_any(text, "Zz"))
		return true;
	if (!accept_any(text, "+-") || !number(text, 2, 23, &hours))
		return false;
	if ((accept_any(text, ":") || **text) && !number(text, 2, 59, &minutes))
		return false;
	*east = sign * (hours * 60 + minutes) * 60;
	return true;
}

int pk_time_parse(const char *text, uint64_t *time)
{
	struct tm parts = {.tm_isdst = -1};
	uint64_t fraction = 0;
	time_t seconds;
	int east;

	if (!parse_date(&text, &parts))
		return -EINVAL;
	if (accept_any(&text, "Tt ") && !parse_clock(&text, &parts, &fraction))
		return -EINVAL;
	accept_any(&text, " ");

	if (!*text)
		seconds = mktime(&parts);
	else if (parse_zone(&text, &east) && !*text)
		seconds = timegm(&parts) - east;
	else
		return -EINVAL;
	if (seconds < 0)
		return -ERANGE;
	*time = (uint64_t)seconds * PK_SEC + fraction;
	return 0;
}
