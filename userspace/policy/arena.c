#include "policy/arena.h"

#include <string.h>

#define BLOCK_SIZE 8192
#define ALIGNMENT 8UL

struct pk_arena_block {
	struct pk_arena_block *next;
	size_t used;
	size_t size;
	_Alignas(ALIGNMENT) char bytes[];
};

void pk_arena_release(struct pk_arena *arena)
{
	while (arena->blocks)
		free(PK_TAKE(arena->blocks, arena->blocks->next));
}

void *pk_arena_alloc(struct pk_arena *arena, size_t count, size_t size)
{
	struct pk_arena_block *block = arena->blocks;
	size_t wanted;

	if (__builtin_mul_overflow(count, size, &wanted) || wanted > SIZE_MAX / 2)
		return NULL;
	wanted = roundup(wanted, ALIGNMENT);

	if (!block || block->size - block->used < wanted) {
		block = calloc(1, sizeof(*block) + MAX(wanted, BLOCK_SIZE));
		if (!block)
			return NULL;
		block->size = MAX(wanted, BLOCK_SIZE);
		block->next = arena->blocks;
		arena->blocks = block;
	}
	block->used += wanted;
	return block->bytes + block->used - wanted;
}

char *pk_arena_strndup(struct pk_arena *arena, const char *text, size_t len)
{
	char *copy = pk_arena_alloc(arena, len + 1, 1);

	return copy ? memcpy(copy, text, len) : NULL;
}

char *pk_arena_strdup(struct pk_arena *arena, const char *text)
{
	return pk_arena_strndup(arena, text, strlen(text));
}
