/* The lists of programs, compiled: each text that an exec can be known by, and what it proves. */
#pragma once

#include "policy/string_list.h"

enum pk_key_use {
	/* As the program's name, command or path. */
	PK_KEY_FILE = 1 << 0,
	PK_KEY_OLD_FILE = 1 << 1, /* unless the sandbox could have given the file that name */
	/* As the name of a script that the kernel ran. */
	PK_KEY_SCRIPT = 1 << 2,
	PK_KEY_MAY_BE_SCRIPT = 1 << 3, /* if the file that its interpreter opens is a PK_KEY_FILE */
	/* As any of those, or the path that it was run by, it enters a tool. */
	PK_KEY_ENTERS = 1 << 4,
};

struct pk_program_keys {
	struct pk_listed_key {
		const char *text; /* with at most a final "*" */
		uint32_t uses;
	} * items;
	size_t count;
};

/* Its first operand is a script. To find that, we must know its options: see struct pk_options. */
struct pk_interpreter {
	const char *names[8];
	const char *valued, *inlined, *module;
};

/* Each ends with a zeroed row. */
extern const struct pk_interpreter pk_interpreters[];
extern const char
	*const pk_multi_call_binaries[]; /* the applet, and not the file, is the program */
extern const char *const pk_launchers[]; /* they run a script only by another exec */

bool pk_program_matches(const char *pattern, const char *name);
bool pk_program_is_among(const char *const *patterns, const char *name);
/* Whether it is an interpreter or a launcher. */
bool pk_program_runs_scripts(const char *name);
