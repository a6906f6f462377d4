#include "exporters/lib/proto.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"

#define VARINT_MAX 10

enum wire_type {
	VARINT = 0,
	FIXED64 = 1,
	SIZED = 2,
	FIXED32 = 5,
};

static size_t encode_varint(uint64_t value, char bytes[VARINT_MAX])
{
	size_t len = 0;

	for (; value >= 0x80; value >>= 7)
		bytes[len++] = (char)(value | 0x80);
	bytes[len++] = (char)value;
	return len;
}

static void put_varint(struct pk_buf *out, uint64_t value)
{
	char bytes[VARINT_MAX];

	pk_buf_append(out, bytes, encode_varint(value, bytes));
}

static void put_field(struct pk_buf *out, unsigned int field, enum wire_type type, uint64_t value)
{
	put_varint(out, field << 3 | type);
	if (type == FIXED64)
		pk_buf_append(out, &(uint64_t){htole64(value)}, sizeof(value));
	else if (type == FIXED32)
		pk_buf_append(out, &(uint32_t){htole32((uint32_t)value)}, sizeof(uint32_t));
	else
		put_varint(out, value);
}

void pk_proto_begin(struct pk_proto *proto, unsigned int field, const char *name)
{
	if (proto->json)
		pk_json_object(proto->out, name);
	else if (field)
		put_field(proto->out, field, SIZED, 0);

	if (proto->depth < PK_PROTO_DEPTH)
		proto->starts[proto->depth] = field ? proto->out->len : 0;
	else
		proto->out->failed = true;
	proto->depth++;
}

/* One byte was left for the length, which is enough for most messages. */
void pk_proto_end(struct pk_proto *proto)
{
	struct pk_buf *out = proto->out;
	size_t start = --proto->depth < PK_PROTO_DEPTH ? proto->starts[proto->depth] : 0;
	char length[VARINT_MAX];
	size_t size;

	if (proto->json)
		pk_json_object_end(out);
	if (proto->json || !start || !pk_buf_reserve(out, VARINT_MAX))
		return;
	size = encode_varint(out->len - start, length);
	memmove(out->data + start - 1 + size, out->data + start, out->len - start);
	memcpy(out->data + start - 1, length, size);
	pk_buf_truncate(out, out->len + size - 1);
}

void pk_proto_list(struct pk_proto *proto, const char *name)
{
	if (proto->json)
		pk_json_array(proto->out, name);
}

void pk_proto_list_end(struct pk_proto *proto)
{
	if (proto->json)
		pk_json_array_end(proto->out);
}

void pk_proto_string(struct pk_proto *proto, unsigned int field, const char *name, const char *text)
{
	if (proto->json) {
		pk_json_string(proto->out, name, text);
		return;
	}
	put_field(proto->out, field, SIZED, strlen(text));
	pk_buf_puts(proto->out, text);
}

void pk_proto_id(struct pk_proto *proto, unsigned int field, const char *name, const char *hex,
		 size_t digits)
{
	if (proto->json) {
		pk_json_stringn(proto->out, name, hex, digits);
		return;
	}
	put_field(proto->out, field, SIZED, digits / 2);
	for (size_t i = 0; i < digits; i += 2)
		pk_buf_putc(proto->out, (char)strtoul((char[]){hex[i], hex[i + 1], 0}, NULL, 16));
}

void pk_proto_bool(struct pk_proto *proto, unsigned int field, const char *name, bool value)
{
	if (proto->json)
		pk_json_bool(proto->out, name, value);
	else
		put_field(proto->out, field, VARINT, value);
}

void pk_proto_enum(struct pk_proto *proto, unsigned int field, const char *name, unsigned int value)
{
	if (proto->json)
		pk_json_uint(proto->out, name, value);
	else
		put_field(proto->out, field, VARINT, value);
}

/* In JSON, an integer of 64 bits is a string. */
void pk_proto_int64(struct pk_proto *proto, unsigned int field, const char *name, int64_t value)
{
	char text[24];

	if (!proto->json) {
		put_field(proto->out, field, VARINT, (uint64_t)value);
		return;
	}
	snprintf(text, sizeof(text), "%" PRId64, value);
	pk_json_string(proto->out, name, text);
}

void pk_proto_fixed32(struct pk_proto *proto, unsigned int field, const char *name, uint32_t value)
{
	if (proto->json)
		pk_json_uint(proto->out, name, value);
	else
		put_field(proto->out, field, FIXED32, value);
}

void pk_proto_fixed64(struct pk_proto *proto, unsigned int field, const char *name, uint64_t value)
{
	if (proto->json)
		pk_proto_int64(proto, field, name, (int64_t)MIN(value, INT64_MAX));
	else
		put_field(proto->out, field, FIXED64, value);
}

void pk_proto_double(struct pk_proto *proto, unsigned int field, const char *name, double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	if (proto->json)
		pk_json_double(proto->out, name, value);
	else
		put_field(proto->out, field, FIXED64, bits);
}

static bool take_varint(const char **at, const char *end, uint64_t *value)
{
	*value = 0;
	for (unsigned int shift = 0; *at < end && shift < 64; shift += 7) {
		uint64_t byte = (unsigned char)*(*at)++;

		*value |= (byte & 0x7f) << shift;
		if (byte < 0x80)
			return true;
	}
	return false;
}

bool pk_proto_find(const char *message, size_t len, unsigned int field,
		   struct pk_proto_field *found)
{
	const char *end = message + len;

	for (uint64_t tag; take_varint(&message, end, &tag);) {
		uint64_t type = tag & 7;
		uint64_t number = 0;
		uint64_t size = type == FIXED64 ? 8 : 4;

		if (type == VARINT || type == SIZED) {
			if (!take_varint(&message, end, &number))
				return false;
			size = type == SIZED ? PK_TAKE(number, 0) : 0;
		} else if (type != FIXED64 && type != FIXED32) {
			return false;
		}
		if (size > (size_t)(end - message))
			return false;
		if (tag >> 3 == field) {
			*found = (struct pk_proto_field){number, message, size};
			return true;
		}
		message += size;
	}
	return false;
}
