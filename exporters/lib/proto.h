/*
 * Writes a Protocol Buffers message in either of OTLP's encodings. Each field is given by number
 * for the binary one and by name for JSON.
 */
#pragma once

#include "base/buf.h"

#define PK_PROTO_DEPTH 32

struct pk_proto {
	struct pk_buf *out;
	bool json;
	size_t depth;
	size_t starts[PK_PROTO_DEPTH];
};

/* Inside a list, which is a repeated field, and for the outermost message, the name is NULL. */
void pk_proto_begin(struct pk_proto *proto, unsigned int field, const char *name);
void pk_proto_end(struct pk_proto *proto);
void pk_proto_list(struct pk_proto *proto, const char *name);
void pk_proto_list_end(struct pk_proto *proto);

/* The text must be UTF-8. */
void pk_proto_string(struct pk_proto *proto, unsigned int field, const char *name,
		     const char *text);
/* Bytes, given as an even number of hex digits. OTLP's JSON has its ids so, and not in base64. */
void pk_proto_id(struct pk_proto *proto, unsigned int field, const char *name, const char *hex,
		 size_t digits);
void pk_proto_bool(struct pk_proto *proto, unsigned int field, const char *name, bool value);
void pk_proto_enum(struct pk_proto *proto, unsigned int field, const char *name,
		   unsigned int value);
void pk_proto_int64(struct pk_proto *proto, unsigned int field, const char *name, int64_t value);
void pk_proto_fixed32(struct pk_proto *proto, unsigned int field, const char *name, uint32_t value);
void pk_proto_fixed64(struct pk_proto *proto, unsigned int field, const char *name, uint64_t value);
void pk_proto_double(struct pk_proto *proto, unsigned int field, const char *name, double value);

/* A field of a binary message: `number` if it is a varint, and else `data` and `len`. */
struct pk_proto_field {
	uint64_t number;
	const char *data;
	size_t len;
};

bool pk_proto_find(const char *message, size_t len, unsigned int field,
		   struct pk_proto_field *found);
