#include "engine/rig.h"

static bool contains(const char *range, const char *text)
{
	struct pk_cidr cidr;
	struct pk_addr addr;

	assert_int_equal(pk_cidr_parse(range, &cidr), 0);
	assert_int_equal(pk_addr_parse(text, &addr), 0);
	return pk_cidr_contains(&cidr, &addr);
}

static void a_prefix_holds_just_its_addresses(void **state __maybe_unused)
{
	assert_true(contains("10.2.0.9/15", "10.3.255.255"));
	assert_false(contains("10.2.0.9/15", "10.4.0.0"));
	assert_true(contains("127.0.0.9", "::ffff:127.0.0.9"));
	assert_true(contains("::ffff:10.0.0.0/104", "10.1.1.1"));
	assert_true(contains("::/0", "2001:db8::1"));
	assert_false(contains("::/0", "10.0.0.1"));
	assert_false(contains("0.0.0.0/0", "2001:db8::1"));
}

static void an_endpoint_has_one_spelling(void **state __maybe_unused)
{
	static const char *const cases[][2] = {
		{"192.0.2.1", "192.0.2.1:53"},
		{"[::ffff:192.0.2.1]:80", "192.0.2.1:80"},
		{"2001:DB8:0::1", "[2001:db8::1]:53"},
		{"[::1]", "[::1]:53"},
	};
	struct pk_endpoint endpoint;
	char text[PK_ADDR_TEXT];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(pk_endpoint_parse(cases[i][0], 53, &endpoint), 0);
		assert_string_equal(pk_endpoint_format(&endpoint, text), cases[i][1]);
	}
	assert_true(pk_addr_is_loopback(&endpoint.addr));
}

static void malformed_addresses_are_refused(void **state __maybe_unused)
{
	static const char *const bad[] = {"",	    "1.2.3",   "01.2.3.4",	"1.2.3.4:0",
					  "[::1",   "[::1]x",  "1.2.3.4:65536", "1.2.3.4/33",
					  "::/129", "1.2.3.4/"};
	struct pk_endpoint endpoint;
	struct pk_cidr cidr;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		assert_int_equal(pk_endpoint_parse(bad[i], 53, &endpoint), -EINVAL);
		assert_int_equal(pk_cidr_parse(bad[i], &cidr), -EINVAL);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_prefix_holds_just_its_addresses),
		cmocka_unit_test(an_endpoint_has_one_spelling),
		cmocka_unit_test(malformed_addresses_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
