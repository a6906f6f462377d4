/*
 * A recording is one gzip stream: a line of magic, a line of JSON, a line with the merged
 * policy, and then frames.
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
#define PK_LAYOUT_MAX 48

enum {
	PK_TAG_KINDS = 64,
	PK_TAG_MASKED = 64, /* an exec had a secret in its arguments; empty */
	PK_TAG_EXTERNAL,    /* action, rule and reason */
	PK_TAG_END,	    /* the rule that killed the run, if one did */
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
