/* From the nodes of a document to typed values, with an error that says what was meant. */
#pragma once

#include "policy/doc.h"
#include "policy/policy.h"

struct pk_doc_reader {
	struct pk_arena *arena;
	struct pk_error *error;
	struct pk_policy *policy; /* the one being built, if any */
	struct pk_strings bases;  /* as in struct pk_policy_options: those that are left */
};

typedef int pk_read_fn(struct pk_doc_reader *reader, const struct pk_node *node, void *target);

/* A table of keys ends with a zeroed row. A key with no `read` is accepted and left alone. */
struct pk_key {
	const char *name;
	pk_read_fn *read;
	size_t offset; /* of its target, within the object's */
};

#define pk_read_fail(reader, node, ...) pk_doc_fail((reader)->error, &(node)->place, __VA_ARGS__)
int pk_read_no_memory(struct pk_doc_reader *reader);
/* A copy of the buffer's content in the arena, or NULL if either has run out of memory. */
void *pk_read_keep(struct pk_doc_reader *reader, const struct pk_buf *buf);
/* Adds to the policy's warnings. */
int pk_read_warn(struct pk_doc_reader *reader, const struct pk_node *node, const char *format, ...)
	__printf(3, 4);

/* Fails with the known word that is nearest to `word`, or else with all of them. */
int pk_read_unknown(struct pk_doc_reader *reader, const struct pk_place *place, const char *what,
		    const char *word, const struct pk_strings *known);
/* Fails with "KEY must be `wanted`", and says what it is instead. */
int pk_read_mismatch(struct pk_doc_reader *reader, const struct pk_node *node, const char *wanted);
int pk_read_expect(struct pk_doc_reader *reader, const struct pk_node *node,
		   enum pk_node_type type);

int pk_read_check_key(struct pk_doc_reader *reader, const struct pk_node *member,
		      const struct pk_key *keys);
/* Refuses unknown keys, then reads the members in the table's order. Null is as good as absent. */
int pk_read_object(struct pk_doc_reader *reader, const struct pk_node *node,
		   const struct pk_key *keys, void *target);
/*
 * Reads each item into a new array of items of `size` bytes, whose address goes to *items. A lone
 * value stands for a list of one.
 */
int pk_read_list(struct pk_doc_reader *reader, const struct pk_node *node, pk_read_fn *read,
		 size_t size, void *items, size_t *count);
/* Returns the index of the word among `choices`, where NULLs are gaps. */
int pk_read_choice(struct pk_doc_reader *reader, const struct pk_node *node, const char *what,
		   const char *const *choices, size_t count);
int pk_read_range(struct pk_doc_reader *reader, const struct pk_node *node, uint64_t least,
		  uint64_t most, uint64_t *value);
/* Refuses a rule's id or a tool's name that would not do as a label. */
int pk_read_check_name(struct pk_doc_reader *reader, const struct pk_place *place,
		       const char *name);

pk_read_fn pk_read_bool;     /* bool */
pk_read_fn pk_read_string;   /* const char * */
pk_read_fn pk_read_strings;  /* struct pk_strings */
pk_read_fn pk_read_note;     /* text for people, which is not kept */
pk_read_fn pk_read_count;    /* uint64_t */
pk_read_fn pk_read_size;     /* uint64_t, in bytes */
pk_read_fn pk_read_duration; /* uint64_t, in nanoseconds */
pk_read_fn pk_read_period;   /* a duration that is not zero */
