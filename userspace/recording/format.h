/*
 * A recording is a gzip file: a line of magic, a line of JSON, a line with the merged policy that
 * it starts under, and then frames.
 *
 * The JSON holds the sandbox, and for each kind of event the fields that its
 * frames carry. So a reader passes over a field or a kind that a later build has added.
 *
 * A frame is a tag, a length and that many bytes. Numbers are LEB128. A string is its size with
 * the NUL, or 0 for none, and its bytes. An event's tag is its kind, and it holds the change of
 * time (zigzag), flags, count, tools, image, and then its kind's fields.
 */
#pragma once

#include "model/field.h"

#define PK_RECORDING_MAGIC "picket recording "
#define PK_RECORDING_VERSION 1
#define PK_FRAME_MAX (1U << 16)
#define PK_POLICY_PART_MAX (PK_FRAME_MAX / 2)
#define PK_LAYOUT_MAX 48

enum {
	PK_TAG_KINDS = 64,
	PK_TAG_MASKED = 64, /* an exec had a secret in its arguments; empty */
	PK_TAG_EXTERNAL,    /* action, rule and reason; then its call's id, if it has one */
	PK_TAG_END,	    /* the rule that killed the run, if one did */
	PK_TAG_SO_FAR,	    /* the same, where a copy may end; a gzip member ends with it */
	PK_TAG_POLICY_PART, /* bytes of a merged policy */
	PK_TAG_POLICY,	    /* its name: the parts since the last one make the policy in force */
	PK_TAG_CALL_NUMBER, /* of the call, in each later frame that has a call's id */
	PK_TAG_CALL,	    /* id, and what records say of it besides, as a JSON object */
	PK_TAG_CALL_KILL,   /* id and rule; then the reason, if it was reached elsewhere */
	PK_TAG_NO_WRITES,   /* from here on, allowed writes are not reported; empty */
};

/* How the header names each enum pk_storage that frames use. */
#define PK_STORAGE_NAMES                                                  \
	{                                                                 \
		[PK_STORED_NUMBER] = "number", [PK_STORED_TEXT] = "text", \
		[PK_STORED_ADDR] = "address", [PK_STORED_ARGV] = "argv",  \
	}

struct pk_layout {
	size_t count;
	struct pk_slot_layout {
		enum pk_storage storage;
		const struct pk_field *field; /* NULL if this build does not know it */
	} of[PK_LAYOUT_MAX];
};
