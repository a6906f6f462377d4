/* Memory that is handed out piece by piece and released all at once. A zeroed arena is empty. */
#pragma once

#include "base/macro.h"

struct pk_arena {
	struct pk_arena_block *blocks;
};

void pk_arena_release(struct pk_arena *arena);
#define __autoarena __cleanup(pk_arena_release)

/* Zeroed room for `count` items, or NULL. */
void *pk_arena_alloc(struct pk_arena *arena, size_t count, size_t size);
#define PK_ARENA_NEW(arena, type, count) ((type *)pk_arena_alloc(arena, count, sizeof(type)))

char *pk_arena_strndup(struct pk_arena *arena, const char *text, size_t len);
char *pk_arena_strdup(struct pk_arena *arena, const char *text);
