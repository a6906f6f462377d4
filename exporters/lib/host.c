#include "exporters/lib/host.h"

#include "base/text.h"

/* In a pod, the kernel's name for the host is the pod's. */
#define VARIABLE "PICKET_HOST_NAME"

static bool is_visible(char c)
{
	return c > ' ' && c <= '~';
}

int pk_host_name_check(struct pk_error *error)
{
	const char *given = getenv(VARIABLE) ?: "";
	size_t len = 0;

	while (is_visible(given[len]))
		len++;
	if (given[len] || len >= PK_HOST_NAME)
		return pk_fail(error, -EINVAL,
			       VARIABLE " must be at most %d ASCII characters, with no blanks",
			       PK_HOST_NAME - 1);
	return 0;
}

const char *pk_host_name(char name[PK_HOST_NAME])
{
	pk_text_copy(name, PK_HOST_NAME, getenv(VARIABLE) ?: "");
	if (!*name && (gethostname(name, PK_HOST_NAME) < 0 || !*name))
		pk_text_copy(name, PK_HOST_NAME, "-");
	for (char *c = name; *c; c++)
		if (!is_visible(*c))
			*c = '_';
	return name;
}
