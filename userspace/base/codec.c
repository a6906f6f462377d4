/*
 * Only unsigned integers, byte strings and arrays of indefinite length are used. Text from a
 * sandbox need not be UTF-8, so it is a byte string, with its NUL; an empty one is NULL.
 */
#include "base/codec.h"

#include <cbor.h>
#include <math.h>

#include "base/text.h"

#define HEAD_MAX 9 /* a type, and a number or a length */
#define BREAK 0xff

struct token {
	enum {
		OTHER,
		NUMBER,
		BYTES,
		BEGIN,
		END
	} type;
	uint64_t number; /* or the length of `bytes` */
	const void *bytes;
};

#define ON_NUMBER(bits)                                                        \
	static void on_uint##bits(void *token, uint##bits##_t number)          \
	{                                                                      \
		*(struct token *)token = (struct token){NUMBER, number, NULL}; \
	}
ON_NUMBER(8)
ON_NUMBER(16)
ON_NUMBER(32)
ON_NUMBER(64)

static void on_bytes(void *token, cbor_data bytes, size_t len)
{
	*(struct token *)token = (struct token){BYTES, len, bytes};
}

static void on_begin(void *token)
{
	((struct token *)token)->type = BEGIN;
}

static void on_end(void *token)
{
	((struct token *)token)->type = END;
}

static struct token next_token(struct pk_codec *codec)
{
	struct cbor_callbacks callbacks = cbor_empty_callbacks;
	struct cbor_decoder_result result;
	struct token token = {};

	callbacks.uint8 = on_uint8;
	callbacks.uint16 = on_uint16;
	callbacks.uint32 = on_uint32;
	callbacks.uint64 = on_uint64;
	callbacks.byte_string = on_bytes;
	callbacks.indef_array_start = on_begin;
	callbacks.indef_break = on_end;
	result = cbor_stream_decode(codec->data, codec->len, &callbacks, &token);
	if (!pk_codec_check(codec, result.status == CBOR_DECODER_FINISHED && token.type != OTHER))
		return (struct token){};
	codec->data = (const char *)codec->data + result.read;
	codec->len -= result.read;
	return token;
}

/* Returns false if the list has no more, or on a failure. */
static bool take(struct pk_codec *codec, unsigned int type, struct token *token)
{
	if (!pk_codec_more(codec))
		return false;
	*token = next_token(codec);
	return pk_codec_check(codec, token->type == type);
}

static void put_head(struct pk_buf *out, size_t (*encode)(uint64_t, unsigned char *, size_t),
		     uint64_t number)
{
	unsigned char *room = (unsigned char *)pk_buf_reserve(out, HEAD_MAX);

	if (room)
		pk_buf_truncate(out, out->len + encode(number, room, HEAD_MAX));
}

static void put_mark(struct pk_buf *out, size_t (*encode)(unsigned char *, size_t))
{
	unsigned char *room = (unsigned char *)pk_buf_reserve(out, 1);

	if (room)
		pk_buf_truncate(out, out->len + encode(room, 1));
}

bool pk_codec_more(struct pk_codec *codec)
{
	return pk_codec_check(codec, codec->len) && !codec->absent &&
	       *(const uint8_t *)codec->data != BREAK;
}

void pk_codec_begin(struct pk_codec *codec)
{
	struct token token;

	if (codec->out)
		put_mark(codec->out, cbor_encode_indef_array_start);
	else if (!take(codec, BEGIN, &token))
		codec->absent++;
}

void pk_codec_end(struct pk_codec *codec)
{
	if (codec->out) {
		put_mark(codec->out, cbor_encode_break);
	} else if (codec->absent) {
		codec->absent--;
	} else {
		for (size_t depth = 1; depth && pk_codec_check(codec, codec->len);) {
			struct token token = next_token(codec);

			depth = depth + (token.type == BEGIN) - (token.type == END);
		}
	}
}

uint64_t pk_codec_u64(struct pk_codec *codec, uint64_t number)
{
	struct token token;

	if (codec->out)
		put_head(codec->out, cbor_encode_uint, number);
	else if (take(codec, NUMBER, &token))
		return token.number;
	return number;
}

void pk_codec_double(struct pk_codec *codec, double *number)
{
	union {
		double number;
		uint64_t bits;
	} value = {*number};

	value.bits = pk_codec_u64(codec, value.bits);
	if (pk_codec_check(codec, isfinite(value.number)))
		*number = value.number;
}

void pk_codec_bytes(struct pk_codec *codec, const void **bytes, size_t *len)
{
	struct token token;

	if (codec->out) {
		put_head(codec->out, cbor_encode_bytestring_start, *len);
		pk_buf_append(codec->out, *bytes, *len);
	} else if (take(codec, BYTES, &token)) {
		*bytes = token.number ? token.bytes : NULL;
		*len = token.number;
	}
}

void pk_codec_text(struct pk_codec *codec, const char **text)
{
	const void *bytes = *text;
	size_t len = *text ? strlen(*text) + 1 : 0;

	pk_codec_bytes(codec, &bytes, &len);
	if (!codec->out && pk_codec_check(codec, !len || strnlen(bytes, len) == len - 1))
		*text = bytes;
}

void pk_codec_fixed(struct pk_codec *codec, void *bytes, size_t size)
{
	const void *found = bytes;
	size_t len = size;

	pk_codec_bytes(codec, &found, &len);
	if (pk_codec_check(codec, found && len == size))
		memmove(bytes, found, size);
}

void pk_codec_chars(struct pk_codec *codec, char *text, size_t size)
{
	const char *found = text;

	pk_codec_text(codec, &found);
	if (found != text)
		pk_codec_check(codec, found && pk_text_copy(text, size, found));
}

void pk_codec_string(struct pk_codec *codec, char **text)
{
	const char *found = *text;

	pk_codec_text(codec, &found);
	if (found == *text)
		return;
	free(PK_TAKE(*text, found ? strdup(found) : NULL));
	pk_codec_check(codec, !found || *text);
}
