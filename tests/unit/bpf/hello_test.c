#include "engine/rig.h"

#include "hello_host.h"

#define RANDOM "0123456789abcdef0123456789abcdef"
#define BODY "\3\3" RANDOM "\0\0\2\x13\1\1\0"
#define NAME(text) "\0\0\0\x0b\0\x09\0\0\6" text
#define HELLO(text) "\x16\3\1\0\x3e\1\0\0\x3a" BODY "\0\x0f" NAME(text)
#define BARE_HELLO "\x16\3\1\0\x2d\1\0\0\x29" BODY
#define CHANGE_CIPHER_SPEC "\x14\3\3\0\1\1"
#define EARLY_DATA "\x17\3\3\0\4data"
#define REPLY "\x16\3\3\0\x50\2\0\0\x4c\3\3"
#define RETRY REPLY "\xcf\x21\xad\x74\xe5\x9a\x61\x11"
#define GET "GET / HTTP/1.1\r\n"

#define LEN(bytes) (sizeof(bytes) - 1)
#define SEND(stream, at, bytes, found) hello_host_send(stream, at, bytes, LEN(bytes), found)
#define ASSERT_FINDS(bytes, words) assert_finds(bytes, LEN(bytes), words)

/* In segments of every size. */
static void assert_finds(const char *bytes, size_t len, const char *words)
{
	for (size_t size = 1; size <= len; size++) {
		__autobuf struct pk_buf found = {};
		struct hello_stream stream;
		uint32_t at = 0;

		hello_host_open(&stream);
		while (at < len &&
		       hello_host_send(&stream, at, bytes + at, MIN(size, len - at), &found))
			at += (uint32_t)size;
		assert_string_equal(pk_buf_str(&found), words);
	}
}

static void a_hello_gives_its_name_in_one_spelling(void **state __maybe_unused)
{
	ASSERT_FINDS(HELLO("a.test"), "a.test ");
	ASSERT_FINDS(HELLO("A.TsT."), "a.tst ");
	ASSERT_FINDS(HELLO("a\0.t/t"), "a?.t?t ");
	ASSERT_FINDS(HELLO("10.0.1"), "- ");
	ASSERT_FINDS(BARE_HELLO, "- ");
	ASSERT_FINDS("\x16\3\1\0\2\1\0\x16\3\1\0\x3c\0\x3a" BODY "\0\x0f" NAME("a.test"),
		     "a.test ");
}

static void a_hello_that_servers_could_read_in_two_ways_is_unreadable(void **state __maybe_unused)
{
	ASSERT_FINDS(CHANGE_CIPHER_SPEC HELLO("a.test"), "!");
	ASSERT_FINDS("\x15\0\0\0\2\1\0" HELLO("a.test"), "!");
	ASSERT_FINDS("\x16\3\1\0\2\1\0" CHANGE_CIPHER_SPEC, "!");
	ASSERT_FINDS("\x16\3\1\0\x4d\1\0\0\x49" BODY "\0\x1e" NAME("a.test") NAME("b.test"),
		     "a.test !");
	ASSERT_FINDS("\x16\3\1\0\x3e\1\0\0\x3a" BODY "\0\0" NAME("a.test"), "!");
	ASSERT_FINDS("\x16\3\1\0\x3e\1\0\0\x39" BODY "\0\x0e" NAME("a.test"), "!");
}

static void a_request_gives_its_target_and_its_host(void **state __maybe_unused)
{
	ASSERT_FINDS("\r\n" GET "Hosts: b\r\nX-Host: c\r\n host :\tA.test:80 \r\n\r\n", "a.test ");
	ASSERT_FINDS("get http://a.test:1@b.test/@c?d http/1.1\nHost: c\n\n", "b.test c ");
	ASSERT_FINDS("CONNECT a.test:443 HTTP/1.1\r\n\r\n", "a.test ");
	ASSERT_FINDS(GET "Host: [2001:db8::1]:80\r\n\r\n", "- ");
	ASSERT_FINDS(GET "Host:\r\n\r\nHost: a\r\n", "- ");
	ASSERT_FINDS("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "- ");
	ASSERT_FINDS(GET "Host: a b\r\n\r\n", "a? ");
	ASSERT_FINDS(GET "Host: a\r\nHost: b\r\n\r\n", "a !");
	ASSERT_FINDS(GET "Host: a\r\n .b\r\n\r\n", "a !");
	ASSERT_FINDS(GET "X: y\rHost: a\r\n\r\n", "!");
}

static void other_protocols_give_nothing(void **state __maybe_unused)
{
	ASSERT_FINDS("EHLO a.test\r\nHost: b\r\n\r\n", "");
	ASSERT_FINDS("CONNECT {\"verbose\":false}\r\n", "");
	ASSERT_FINDS("\x16\1\0\0\7\0\0\0", "");
	ASSERT_FINDS("\0" HELLO("a.test"), "");
}

static void a_byte_that_mattered_must_be_sent_again_as_it_was(void **state __maybe_unused)
{
	__autobuf struct pk_buf found = {};
	struct hello_stream stream;

	hello_host_open(&stream);
	assert_true(SEND(&stream, 0, HELLO("a.test"), &found));
	assert_true(SEND(&stream, 0, HELLO("a.test"), &found));
	assert_true(SEND(&stream, 12, "another random", &found));
	assert_true(SEND(&stream, LEN(HELLO("")), "a.te", &found));
	hello_host_reply(&stream, LEN(HELLO("")), 0, "", 0);
	assert_false(SEND(&stream, LEN(HELLO("")), "b", &found));
	assert_string_equal(found.data, "a.test !");

	hello_host_open(&stream);
	assert_true(SEND(&stream, 0, "\0", &found));
	assert_false(hello_is_settled(&stream));
	assert_false(SEND(&stream, 0, HELLO("b.test"), &found));

	hello_host_open(&stream);
	assert_true(SEND(&stream, 0, "\0", &found));
	hello_host_reply(&stream, 1, 0, "", 0);
	assert_true(hello_is_settled(&stream));
}

static void nothing_passes_out_of_order_or_from_another_start(void **state __maybe_unused)
{
	struct hello_segment syn = {HELLO_FIRST_SEQ - 1, .syn = true};
	__autobuf struct pk_buf found = {};
	struct hello_stream stream;

	hello_host_open(&stream);
	assert_false(SEND(&stream, 1, "late", &found));
	assert_false(SEND(&stream, -1U, "\0" HELLO("a.test"), &found));
	assert_false(hello_admit(&(struct __sk_buff){}, &stream, &syn));
	stream.is_accepted = false;
	assert_false(SEND(&stream, 0, HELLO("a.test"), &found));
	stream.is_accepted = true;
	assert_true(SEND(&stream, 0, HELLO("a.test"), &found));
	assert_string_equal(found.data, "a.test ");
}

static void a_retry_keeps_it_reading_and_any_other_reply_settles_it(void **state __maybe_unused)
{
	const uint32_t first = LEN(HELLO("a.test") EARLY_DATA);
	__autobuf struct pk_buf found = {};
	struct hello_stream stream;

	hello_host_open(&stream);
	assert_true(SEND(&stream, 0, HELLO("a.test") EARLY_DATA, &found));
	for (uint32_t at = 0; at < LEN(RETRY); at++)
		hello_host_reply(&stream, first, at, &RETRY[at], 1);
	hello_host_reply(&stream, first, LEN(RETRY), "more", 4);
	assert_false(hello_is_settled(&stream));
	assert_true(SEND(&stream, first, CHANGE_CIPHER_SPEC HELLO("b.test"), &found));
	assert_string_equal(found.data, "a.test b.test ");

	hello_host_open(&stream);
	assert_true(SEND(&stream, 0, HELLO("a.test"), &found));
	hello_host_reply(&stream, 0, 0, "220 ", 4);
	assert_false(hello_is_settled(&stream));
	hello_host_reply(&stream, LEN(HELLO("a.test")), 4, REPLY RANDOM, LEN(REPLY RANDOM));
	assert_true(hello_is_settled(&stream));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_hello_gives_its_name_in_one_spelling),
		cmocka_unit_test(a_hello_that_servers_could_read_in_two_ways_is_unreadable),
		cmocka_unit_test(a_request_gives_its_target_and_its_host),
		cmocka_unit_test(other_protocols_give_nothing),
		cmocka_unit_test(a_byte_that_mattered_must_be_sent_again_as_it_was),
		cmocka_unit_test(nothing_passes_out_of_order_or_from_another_start),
		cmocka_unit_test(a_retry_keeps_it_reading_and_any_other_reply_settles_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
