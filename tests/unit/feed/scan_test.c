#include "engine/rig.h"

#include "feed/scan.h"

static struct pk_span member(const char *json, const char *key)
{
	return pk_scan_member((struct pk_span){json, strlen(json)}, key);
}

static void assert_text(const char *json, const char *expected)
{
	__autofree char *text = pk_scan_text(member(json, "k"));

	assert_non_null(text);
	assert_string_equal(text, expected);
}

static void only_a_member_of_the_top_level_is_found(void **state __maybe_unused)
{
	assert_text(" {\"a\": {\"k\": \"inner\"}, \"b\": [\"k\", {}], \"k\" : \"outer\"}", "outer");
	assert_text("{\"a\":\"\\\",\\\"k\\\":\\\"forged\\\\\",\"kk\":1,\"k\":\"real\"}", "real");
	assert_null(member("{\"a\":{\"k\":1}}", "k").data);
	assert_null(member("[{\"k\":1}]", "k").data);
	assert_null(pk_scan_member((struct pk_span){}, "k").data);
}

static void what_is_cut_short_keeps_its_earlier_members(void **state __maybe_unused)
{
	const char json[] = "{\"k\":\"v\",\"n\":12,\"z\":\"\\\\\"}";

	for (size_t len = 0; len < sizeof(json); len++) {
		__autofree char *exact = memcpy(malloc(len + !len), json, len);
		struct pk_span cut = {exact, len};

		assert_int_equal(pk_scan_is(pk_scan_member(cut, "k"), "\"v\""), len > 8);
		assert_int_equal(pk_scan_count(pk_scan_member(cut, "n")), len > 15 ? 12 : 0);
		assert_int_equal(!!pk_scan_member(cut, "z").data, len == sizeof(json) - 1);
	}
}

static void escapes_become_characters(void **state __maybe_unused)
{
	assert_text("{\"k\":\"\"}", "");
	assert_text("{\"k\":\"\\n\\t\\/\\u00e9\\uD83D\\ude00\"}", "\n\t/é😀");
	assert_text("{\"k\":\"\\u0000\\ud800x\\udc00\"}", "\ufffd\ufffdx\ufffd");
	assert_null(pk_scan_text(member("{\"k\":null}", "k")));
}

static void a_count_is_a_whole_number_that_fits(void **state __maybe_unused)
{
	assert_true(pk_scan_count(member("{\"k\":18446744073709551615}", "k")) == UINT64_MAX);
	assert_int_equal(pk_scan_count(member("{\"k\":18446744073709551617}", "k")), 0);
	assert_int_equal(pk_scan_count(member("{\"k\":-1}", "k")), 0);
	assert_int_equal(pk_scan_count(member("{\"k\":\"1\"}", "k")), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_member_of_the_top_level_is_found),
		cmocka_unit_test(what_is_cut_short_keeps_its_earlier_members),
		cmocka_unit_test(escapes_become_characters),
		cmocka_unit_test(a_count_is_a_whole_number_that_fits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
