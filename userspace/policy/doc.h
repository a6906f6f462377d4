/*
 * A JSON document that people write by hand. Each value knows where it stood, so that an error
 * found after merging still names its file, line and column. cJSON's tree keeps no positions, and
 * its parser lets through what a policy must refuse.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "policy/arena.h"

#define PK_DOC_SIZE_MAX (1U << 20)
#define PK_DOC_DEPTH_MAX 32
#define PK_DOC_KEYS_MAX 256

enum pk_node_type {
	PK_NODE_NULL,
	PK_NODE_BOOL,
	PK_NODE_NUMBER,
	PK_NODE_STRING,
	PK_NODE_LIST,
	PK_NODE_OBJECT,
};

/* Line 0 is a value that came from no file. Columns count characters, from 1. */
struct pk_place {
	const char *file;
	uint32_t line;
	uint32_t column;
};

struct pk_node {
	enum pk_node_type type;
	bool truth;
	double number;
	const char *text; /* a string's value; any other scalar as it was written */
	const char *key;  /* NULL outside an object */
	struct pk_place place;
	struct pk_place key_place;
	struct pk_node *first;
	struct pk_node *last;
	struct pk_node *next;
	size_t count;
};

#define pk_node_for_each(child, parent) \
	for (struct pk_node *child = (parent)->first; (child); (child) = (child)->next)

/*
 * Takes UTF-8 or UTF-16, with or without a byte-order mark, comments and trailing commas. Refuses
 * a repeated key, text after the document, \u0000, and an integer that a double cannot hold.
 */
int pk_doc_parse(struct pk_arena *arena, const char *file, const char *text, size_t len,
		 struct pk_node **root, struct pk_error *error);
int pk_doc_load(struct pk_arena *arena, const char *path, struct pk_node **root,
		struct pk_error *error);

/* Writes "FILE:LINE:COLUMN: ..." and returns -EINVAL. */
int pk_doc_fail(struct pk_error *error, const struct pk_place *place, const char *format, ...)
	__printf(3, 4);

/* NULL if `object` is NULL, is no object, or lacks the key. */
struct pk_node *pk_node_get(const struct pk_node *object, const char *key);
void pk_node_append(struct pk_node *parent, struct pk_node *child);
/* Appends a new empty node, which takes its parent's place in the file. */
struct pk_node *pk_node_add(struct pk_arena *arena, struct pk_node *parent, const char *key,
			    enum pk_node_type type);
struct pk_node *pk_node_add_text(struct pk_arena *arena, struct pk_node *parent, const char *key,
				 const char *text);
/* The member `key` of `object`, made if it is absent or null. */
struct pk_node *pk_node_ensure(struct pk_arena *arena, struct pk_node *object, const char *key,
			       enum pk_node_type type);
void pk_node_remove(struct pk_node *parent, struct pk_node *child);
/* The first item with that "id". `list` may be NULL. */
struct pk_node *pk_node_find(const struct pk_node *list, const char *id);
/* Whether both are written alike. NULL is as good as null. */
bool pk_node_equal(const struct pk_node *a, const struct pk_node *b);
/* A copy of the tree that shares its texts, without the top members that `except` lists before a
 * NULL. */
struct pk_node *pk_node_copy(struct pk_arena *arena, const struct pk_node *node,
			     const char *const *except);
/* Objects merge by key; anything else replaces what `base` held. Uses `over` up. */
void pk_node_merge(struct pk_node *base, struct pk_node *over);

/* On one line; or laid out for people, with a final newline. Null members are written too. */
void pk_node_write(const struct pk_node *node, struct pk_buf *out);
void pk_node_print(const struct pk_node *node, struct pk_buf *out);
/* Into an object that base/json.h is writing. */
void pk_node_write_member(const char *key, const struct pk_node *node, struct pk_buf *out);
