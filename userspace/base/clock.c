#include "base/clock.h"

#include <stdio.h>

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
