#include "model/traceparent.h"

#include <string.h>

/* Its version, the trace, the span and flags. Neither id may be all zeroes. */
bool pk_traceparent_is_valid(const char *text)
{
	static const size_t digits[] = {2, 32, 16, 2};

	if (strncmp(text, "ff", 2) == 0)
		return false;
	for (size_t i = 0; i < 4; text += digits[i++] + 1)
		if (strspn(text, "0123456789abcdef") != digits[i] ||
		    text[digits[i]] != (i < 3 ? '-' : '\0') ||
		    (digits[i] > 2 && strspn(text, "0") == digits[i]))
			return false;
	return true;
}
