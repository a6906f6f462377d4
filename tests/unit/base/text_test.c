/* Text, and the buffers and JSON that it is written to. */
#include "engine/rig.h"

#include <math.h>

#include "base/error.h"
#include "base/json.h"

static void only_well_formed_utf8_decodes(void **state __maybe_unused)
{
	static const char *const bad[] = {
		"\x80",	    "\xc0\xaf", "\xe0\x80\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80",
		"\xe2\x82", "\xff",	"\xc3("};
	uint32_t c;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(pk_utf8_decode(bad[i], strlen(bad[i]), &c), 0);
	assert_int_equal(pk_utf8_decode("\xe2\x82\xac", 3, &c), 3);
	assert_int_equal(c, 0x20ac);
	assert_int_equal(pk_utf8_decode("\xf4\x8f\xbf\xbf", 4, &c), 4);
	assert_int_equal(c, 0x10ffff);
}

static void displayed_text_is_inert(void **state __maybe_unused)
{
	__autobuf struct pk_buf out = {};

	pk_text_display(&out, "a\033[2J\n\xc2\x9b\xff\xe2\x80\xa8\xc3\xa9");
	assert_string_equal(out.data, "a\\x1b[2J\\x0a\\u009b\\xff\\u2028\xc3\xa9");
}

static void a_copy_says_when_it_cut(void **state __maybe_unused)
{
	char to[4];

	assert_true(pk_text_copy(to, sizeof(to), "abc"));
	assert_false(pk_text_copy(to, sizeof(to), "wxyz"));
	assert_string_equal(to, "wxy");
}

static void a_buffer_grows_and_stays_terminated(void **state __maybe_unused)
{
	__autobuf struct pk_buf out = {};

	assert_string_equal(pk_buf_str(&out), "");
	for (int width = 1; width <= 300; width++) {
		size_t before = out.len;

		pk_buf_printf(&out, "%*d", width, 7);
		assert_int_equal(out.len, before + width);
		assert_int_equal(strlen(out.data), out.len);
	}
}

static void a_failure_sticks_until_the_reset(void **state __maybe_unused)
{
	__autobuf struct pk_buf out = {};

	pk_buf_puts(&out, "kept");
	assert_null(pk_buf_reserve(&out, SIZE_MAX - 2));
	pk_buf_puts(&out, "lost");
	assert_true(out.failed);
	assert_string_equal(out.data, "kept");
	pk_buf_reset(&out);
	pk_buf_puts(&out, "new");
	assert_string_equal(out.data, "new");
}

static void json_gets_its_commas_and_escapes(void **state __maybe_unused)
{
	__autobuf struct pk_buf out = {};

	pk_json_object(&out, NULL);
	pk_json_string(&out, "a", "{\"\\\n\xff[");
	pk_json_array(&out, "b");
	pk_json_int(&out, NULL, -1);
	pk_json_uint(&out, NULL, UINT64_MAX);
	pk_json_double(&out, NULL, NAN);
	pk_json_stringn(&out, NULL, "\0", 1);
	pk_json_array_end(&out);
	pk_json_raw(&out, NULL, "");
	pk_json_string(&out, "c", NULL);
	pk_json_object_end(&out);
	assert_string_equal(out.data,
			    "{\"a\":\"{\\\"\\\\\\u000a\\ufffd[\","
			    "\"b\":[-1,18446744073709551615,null,\"\\u0000\"],\"c\":null}");
}

static void an_error_carries_its_cause(void **state __maybe_unused)
{
	struct pk_error error;

	assert_int_equal(pk_fail_errno(&error, -ENOENT, "cannot read %s", "x"), -ENOENT);
	assert_string_equal(error.text, "cannot read x: No such file or directory");
	pk_fail_errno(&error, -ENOENT, "%2000s", "x");
	assert_int_equal(strlen(error.text), sizeof(error.text) - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_well_formed_utf8_decodes),
		cmocka_unit_test(displayed_text_is_inert),
		cmocka_unit_test(a_copy_says_when_it_cut),
		cmocka_unit_test(a_buffer_grows_and_stays_terminated),
		cmocka_unit_test(a_failure_sticks_until_the_reset),
		cmocka_unit_test(json_gets_its_commas_and_escapes),
		cmocka_unit_test(an_error_carries_its_cause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
