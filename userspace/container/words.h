/* Reading the paths and the command lines that engines make. */
#pragma once

#include "base/text.h"

/* The length of the path without its last few components. */
static inline int pk_path_up(const char *path, int levels)
{
	int len = (int)strlen(path);

	while (len && levels)
		levels -= path[--len] == '/';
	return len;
}

/* A line is its words, each with a NUL. */
#define pk_line_for_each(word, line)                                                     \
	for (const char *word = (line)->data; word && word < (line)->data + (line)->len; \
	     word += strlen(word) + 1)

/* The value in `FLAG VALUE` or `FLAG=VALUE`; "" if nothing follows; NULL if it is not there. */
static inline const char *pk_line_value(const struct pk_buf *line, const char *flag)
{
	pk_line_for_each(word, line) {
		const char *rest = pk_text_after(word, flag);

		if (rest && (!*rest || *rest == '='))
			return rest + 1 < line->data + line->len ? rest + 1 : "";
	}
	return NULL;
}

/* Whether it is a runtime's `run`, and not another command that has that word as an argument. */
static inline bool pk_line_is_run(const struct pk_buf *line)
{
	pk_line_for_each(word, line) {
		int verb = pk_choice_index("run|create|start|exec|kill|delete|state|ps|update|"
					   "pause|resume|events|checkpoint|restore|do|help",
					   word);

		if (verb >= 0)
			return verb == 0;
	}
	return false;
}
