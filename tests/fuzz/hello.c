/*
 * Any bytes as the start of a stream. They must read alike however they are cut, and a changed copy
 * may pass as a retransmission only if it reads alike too. The first four bytes choose both.
 */
#include "fuzz.h"

#include "tests/unit/bpf/hello_host.h"

#define CHOICES 4

/* Each segment begins within the last. Returns whether all of them passed. */
static bool read_all(struct hello_stream *stream, const uint8_t *bytes, size_t len, size_t size,
		     struct pk_buf *found)
{
	hello_host_open(stream);
	for (size_t at = 0; at < len; at += size - size / 4)
		if (!hello_host_send(stream, (uint32_t)at, bytes + at, MIN(size, len - at), found))
			return false;
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__autobuf struct pk_buf whole = {}, cut = {}, changed = {}, again = {}, copy = {};
	struct hello_stream stream, other;
	const uint8_t *bytes = data + CHOICES;
	size_t len = size - CHOICES, at;
	bool passed;

	if (size <= CHOICES)
		return 0;
	passed = read_all(&stream, bytes, len, 2 * len, &whole);
	read_all(&other, bytes, len, data[0] + 1U, &cut);
	REQUIRE(pk_streq(pk_buf_str(&whole), pk_buf_str(&cut)), pk_buf_str(&cut));
	require_inert(&whole);
	if (!passed || (!stream.parser.is_tls && stream.kept_count + 2 > HELLO_KEPT_MAX))
		return 0;

	at = (size_t)(data[1] << 8 | data[2]) % len;
	pk_buf_append(&copy, bytes, len);
	copy.data[at] = (char)data[3];
	if (!hello_host_send(&stream, (uint32_t)at, copy.data + at, len - at, &again))
		return 0;
	read_all(&other, (const uint8_t *)copy.data, len, 2 * len, &changed);
	REQUIRE(!again.len && pk_streq(pk_buf_str(&whole), pk_buf_str(&changed)),
		pk_buf_str(&changed));
	return 0;
}
