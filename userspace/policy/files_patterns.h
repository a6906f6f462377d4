#pragma once

#include "policy/files.h"

/*
 * Goes before pk_files_compile(). Adds to `denied_elsewhere` each list that has an allowed pattern
 * under no deny entry. Fails as pk_automaton_build() does.
 */
int pk_files_compile_patterns(struct pk_arena *arena, struct pk_files *files,
			      uint32_t *denied_elsewhere);
