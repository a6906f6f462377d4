#include "policy/suffix.h"

#include <stdio.h>

#include "base/text.h"
#include "policy/policy.h"

/* Set aside for private use, so nobody else can have a name there. */
static const char *const reserved[] = {"test",	"example",  "invalid", "localhost",
				       "local", "internal", "lan",     "svc"};

/* A rule that is `domain`, or lies below it, and is no exception. */
static const char *find_rule(const char *list, const char *domain, char before)
{
	char needle[PK_NAME_MAX + 2];

	snprintf(needle, sizeof(needle), "%c%s\n", before, domain);
	for (const char *hit = strstr(list, needle); hit; hit = strstr(hit + 1, needle)) {
		const char *line = hit + 1;

		while (line > list && line[-1] != '\n')
			line--;
		if (*line != '/' && *line != '!')
			return line;
	}
	return NULL;
}

enum pk_suffix pk_suffix_classify(const char *list, const char *domain)
{
	const char *parent = strchr(domain, '.');
	char pattern[PK_NAME_MAX + 1];
	const char *private;
	const char *rule;

	if (!parent) {
		for (size_t i = 0; i < ARRAY_SIZE(reserved); i++)
			if (pk_streq(domain, reserved[i]))
				return PK_SUFFIX_NONE;
		return PK_SUFFIX_PUBLIC;
	}

	snprintf(pattern, sizeof(pattern), "*%s", parent);
	rule = find_rule(list, domain, '\n') ?: find_rule(list, domain, '.');
	rule = rule ?: find_rule(list, pattern, '\n');
	if (!rule)
		return PK_SUFFIX_NONE;
	private = strstr(list, "===BEGIN PRIVATE DOMAINS===");
	return private && rule > private ? PK_SUFFIX_HOSTED : PK_SUFFIX_PUBLIC;
}
