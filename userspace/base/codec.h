/*
 * Stored data, as CBOR. One function describes a structure for both directions: each call below
 * writes the value that it is pointed at, or reads into it.
 *
 *	pk_codec_begin(codec);
 *	pk_codec_number(codec, &job->pid);
 *	pk_codec_string(codec, &job->name);
 *	pk_codec_end(codec);
 *
 * A list may gain values at its end from one release to the next. A reader skips those that it
 * does not ask for, and leaves alone the target of one that the list lacks, be that a whole list.
 *
 * A failure is sticky: call freely, and look at `failed` at the end. A writer's is `out->failed`.
 */
#pragma once

#include "base/buf.h"

/* A writer is {.out = buf}, and a reader {.data = data, .len = len}. The data is one list. */
struct pk_codec {
	struct pk_buf *out;
	const void *data; /* what is still to be read */
	size_t len;
	unsigned int absent; /* lists that were begun and are not in the data */
	bool failed;
};

void pk_codec_begin(struct pk_codec *codec);
void pk_codec_end(struct pk_codec *codec);
/* Whether a reader's current list has another value. Always false for a writer. */
bool pk_codec_more(struct pk_codec *codec);

/* Fails a reader unless `valid`. Returns whether this is a reader that has not failed. */
static inline bool pk_codec_check(struct pk_codec *codec, bool valid)
{
	if (codec->out)
		return false;
	codec->failed |= !valid;
	return valid && !codec->failed;
}

/* Writes `number` and returns it; or returns what is read, which is `number` if there is none. */
uint64_t pk_codec_u64(struct pk_codec *codec, uint64_t number);
/* Any integer, enum or bool. A number that does not fit is a failure. */
#define pk_codec_number(codec, pointer)                                           \
	do {                                                                      \
		uint64_t number_ = pk_codec_u64(codec, (uint64_t)(*(pointer)));   \
		if (!(codec)->out) {                                              \
			*(pointer) = (__typeof__(*(pointer)))number_;             \
			pk_codec_check(codec, (uint64_t)(*(pointer)) == number_); \
		}                                                                 \
	} while (0)
/* An array of such numbers, as a list. */
#define pk_codec_array(codec, array)                              \
	do {                                                      \
		pk_codec_begin(codec);                            \
		for (size_t i_ = 0; i_ < ARRAY_SIZE(array); i_++) \
			pk_codec_number(codec, &(array)[i_]);     \
		pk_codec_end(codec);                              \
	} while (0)
/* One that is not finite is a failure. */
void pk_codec_double(struct pk_codec *codec, double *number);

/* These two give a reader pointers into its data. The text may be NULL. */
void pk_codec_bytes(struct pk_codec *codec, const void **bytes, size_t *len);
void pk_codec_text(struct pk_codec *codec, const char **text);

/* These copy: exactly `size` bytes; a string in an array; a string from malloc(), or NULL. */
void pk_codec_fixed(struct pk_codec *codec, void *bytes, size_t size);
void pk_codec_chars(struct pk_codec *codec, char *text, size_t size);
void pk_codec_string(struct pk_codec *codec, char **text);
