#include "policy/programs.h"

#include <string.h>

const struct pk_interpreter pk_interpreters[] = {
	{{"python*", "pypy*"}, "WX", "c", "m"},
	{{"sh", "bash", "dash", "ash", "ksh", "zsh"}, "oO", "c", ""},
	{{"node", "nodejs"}, "rC", "ep", ""},
	{{"perl*"}, "IMm", "eE", ""},
	{{"ruby*"}, "ICEr", "e", ""},
	{{"php*"}, "cdz", "r", ""},
	{{"lua*"}, "le", "", ""},
	{},
};

const char *const pk_multi_call_binaries[] = {"busybox*", "toybox*", "coreutils", NULL};
const char *const pk_launchers[] = {"env", NULL};

bool pk_program_matches(const char *pattern, const char *name)
{
	size_t len = strcspn(pattern, "*");

	return name && strncmp(pattern, name, len) == 0 && (pattern[len] || !name[len]);
}

bool pk_program_is_among(const char *const *patterns, const char *name)
{
	for (; *patterns; patterns++)
		if (pk_program_matches(*patterns, name))
			return true;
	return false;
}

bool pk_program_runs_scripts(const char *name)
{
	for (const struct pk_interpreter *known = pk_interpreters; known->valued; known++)
		if (pk_program_is_among(known->names, name))
			return true;
	return pk_program_is_among(pk_launchers, name);
}
