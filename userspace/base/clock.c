#include "base/clock.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

const char *pk_clock_format(uint64_t time, char text[PK_TIME_TEXT])
{
	time_t seconds = (time_t)(time / PK_SEC);
	struct tm parts;
	size_t len;

	gmtime_r(&seconds, &parts);
	len = strftime(text, PK_TIME_TEXT, "%Y-%m-%dT%H:%M:%S", &parts);
	snprintf(text + len, PK_TIME_TEXT - len, ".%09uZ", (unsigned int)(time % PK_SEC));
	return text;
}

/* Both return what follows, or NULL. */
static const char *parse_date(const char *text, struct tm *parts)
{
	struct tm normal;

	text = strptime(text, "%Y-%m-%d", parts);
	normal = *parts;
	/* strptime() takes the 30th of February, and nanoseconds run out in 2262. */
	timegm(&normal);
	return normal.tm_mon == parts->tm_mon && parts->tm_year < 2262 - 1900 ? text : NULL;
}

static const char *parse_time(const char *text, struct tm *parts, uint64_t *fraction)
{
	text = strptime(text, "%H:%M:%S", parts) ?: strptime(text, "%H:%M", parts);
	if (text && (*text == '.' || *text == ','))
		for (uint64_t unit = PK_SEC / 10; isdigit((unsigned char)*++text); unit /= 10)
			*fraction += unit * (uint64_t)(*text - '0');
	return text;
}

int pk_clock_parse(const char *text, uint64_t *time)
{
	struct tm parts = {.tm_isdst = -1}, zone = {};
	uint64_t fraction = 0;
	time_t seconds;

	text = parse_date(text, &parts);
	if (text && *text && strchr("Tt ", *text))
		text = parse_time(text + 1, &parts, &fraction);
	if (!text)
		return -EINVAL;
	text += *text == ' ';

	if (!*text)
		seconds = mktime(&parts);
	else if (!strcmp(text, "z") || ((text = strptime(text, "%z", &zone)) && !*text))
		seconds = timegm(&parts) - zone.tm_gmtoff;
	else
		return -EINVAL;
	if (seconds < 0)
		return -ERANGE;
	*time = (uint64_t)seconds * PK_SEC + fraction;
	return 0;
}
