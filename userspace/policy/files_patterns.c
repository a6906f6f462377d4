/* Settles what patterns and plain entries mean for each other, and compiles the patterns. */
#include "policy/files_patterns.h"

#include <stdio.h>

#include "base/buf.h"
#include "base/text.h"

#define WHOLE_PATH_WEIGHT 1000U /* above that of any entry with a "*" */

static void claim(struct pk_glob *glob, uint32_t allows, uint32_t denies, uint32_t entry)
{
	uint32_t weight = 1;

	for (const char *at = glob->text; *at; at++)
		weight += *at != '*' && *at != '/';
	if (!entry && !strchr(glob->text, '*'))
		weight = WHOLE_PATH_WEIGHT;
	for (uint32_t list = 0; list < PK_FILE_LISTS; list++)
		if ((allows | denies) & pk_list_access(list))
			glob->claims[list] = PK_CLAIM(weight, denies & pk_list_access(list), entry);
}

static struct pk_glob glob_of(const struct pk_files *files, const struct pk_file_pattern *pattern)
{
	uint16_t number = (uint16_t)(PK_ENTRY_PATTERN + (pattern - files->patterns));
	struct pk_glob glob = {.text = pattern->text, .guards = pattern->denies ? number : 0};

	claim(&glob, pattern->allows, pattern->denies, number);
	return glob;
}

static int build(struct pk_arena *arena, const struct pk_buf *globs, struct pk_automaton *automaton)
{
	if (globs->failed)
		return -ENOMEM;
	return pk_automaton_build(arena, (const struct pk_glob *)globs->data,
				  globs->len / sizeof(struct pk_glob), automaton);
}

static const char *text_of(struct pk_arena *arena, const struct pk_file_entry *entry)
{
	char text[PK_FILE_PATH_MAX + 2];

	snprintf(text, sizeof(text), "%s%s", entry->path, entry->is_prefix ? "*" : "");
	return pk_arena_strdup(arena, text);
}

static uint32_t denied_by_plain(const struct pk_files *files, const char *path)
{
	uint32_t denies = 0;

	for (size_t i = 0; i < files->count; i++)
		if (pk_file_entry_covers(&files->entries[i], path))
			denies |= files->entries[i].denies;
	return denies;
}

/* A plain entry is in the automaton only if it could overrule a pattern. */
static int add_plain(struct pk_arena *arena, struct pk_files *files,
		     const struct pk_automaton *denials, uint32_t allowed, struct pk_buf *globs)
{
	for (struct pk_file_entry *entry = files->entries; entry < files->entries + files->count;
	     entry++) {
		struct pk_glob glob = {.text = text_of(arena, entry)};
		uint32_t allows = entry->allows | entry->linked_allows;
		uint32_t denies = entry->denies | entry->linked_denies;
		struct pk_match match;

		if (!glob.text)
			return -ENOMEM;
		match = pk_automaton_run(denials, glob.text);
		entry->excepts = allows & pk_match_decided(&match, true);
		glob.guards = pk_match_denier(&match, allows);
		claim(&glob, allows, denies, 0);
		if (entry->excepts || denies & allowed ||
		    (entry->is_prefix && allows & files->patterns_forbid))
			pk_buf_append(globs, &glob, sizeof(glob));
	}
	return 0;
}

int pk_files_compile_patterns(struct pk_arena *arena, struct pk_files *files,
			      uint32_t *denied_elsewhere)
{
	__autoarena struct pk_arena scratch = {};
	__autobuf struct pk_buf globs = {};
	struct pk_automaton denials = {};
	uint32_t allowed = 0;
	int r;

	for (size_t i = 0; i < files->pattern_count; i++) {
		struct pk_glob glob = glob_of(files, &files->patterns[i]);

		files->patterns_forbid |= files->patterns[i].denies;
		allowed |= files->patterns[i].allows;
		if (files->patterns[i].denies)
			pk_buf_append(&globs, &glob, sizeof(glob));
	}
	files->forbids |= files->patterns_forbid;
	r = build(&scratch, &globs, &denials);

	for (size_t i = 0; r == 0 && i < files->pattern_count; i++) {
		const struct pk_file_pattern *pattern = &files->patterns[i];
		struct pk_match match = pk_automaton_run(&denials, pattern->text);
		struct pk_glob glob = glob_of(files, pattern);

		if (!pattern->allows)
			continue;
		if (!pattern->linked)
			*denied_elsewhere |= pattern->allows & ~pk_match_decided(&match, true) &
					     ~denied_by_plain(files, pattern->text);
		glob.guards = pk_match_denier(&match, pattern->allows);
		pk_buf_append(&globs, &glob, sizeof(glob));
	}
	if (r == 0 && files->pattern_count)
		r = add_plain(&scratch, files, &denials, allowed, &globs);
	pk_buf_append(&globs, files->watched, files->watched_count * sizeof(*files->watched));
	return r ?: build(arena, &globs, &files->automaton);
}
