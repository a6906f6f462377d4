/* Compiles patterns of files into the automaton of bpf/automaton.h, and runs it. */
#pragma once

#include "bpf/automaton.h"
#include "policy/arena.h"

#define PK_STATES_MAX 16000

/* One pattern, with what holds for the files that it covers. */
struct pk_glob {
	const char
		*text; /* absolute, with no final slash. A "**" is a whole name, and not the last */
	uint32_t sets;
	uint32_t left_out;
	uint32_t claims[PK_FILE_LISTS];
	uint16_t guards; /* the entry that a directory could be moved past by way of it, or 0 */
};

/* With no pages, it matches nothing. */
struct pk_automaton {
	struct pk_cell_page *pages;
	size_t page_count;
	struct pk_state_note *notes; /* numbered from 1 */
	size_t note_count;
};

/* -E2BIG if it would pass PK_STATES_MAX or PK_PAGES_MAX. */
int pk_automaton_build(struct pk_arena *arena, const struct pk_glob *globs, size_t count,
		       struct pk_automaton *automaton);
/* A path that has lost its head matches only what could lie anywhere. */
struct pk_match pk_automaton_run(const struct pk_automaton *automaton, const char *path);

/* Adds the pattern's clue. One that has none makes every name fit. */
void pk_clues_add(struct pk_clues *clues, const char *pattern);
