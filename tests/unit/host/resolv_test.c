#include "engine/rig.h"

#include "host/resolv.h"

static void assert_reads(const char *text, const char *servers, const char *search)
{
	__autobuf struct pk_buf found = {};
	char endpoint[PK_ADDR_TEXT];
	struct pk_resolv resolv;

	pk_resolv_parse(text, &resolv);
	for (size_t i = 0; i < resolv.server_count; i++)
		pk_buf_printf(&found, "%s ", pk_endpoint_format(&resolv.servers[i], endpoint));
	assert_string_equal(pk_buf_str(&found), servers);
	assert_string_equal(resolv.search, search);
}

static void it_reads_files_as_people_save_them(void **state __maybe_unused)
{
	assert_reads("# nameserver 192.0.2.9\r\nnameserver\t192.0.2.1 # ours\r\n\r\n"
		     "nameserver fe80::1%eth0\nnameserver\nnameserver dns.test\noptions ndots:5\n"
		     "search Corp.Test. . svc.test",
		     "192.0.2.1:53 [fe80::1]:53 ", "corp.test svc.test ");
}

static void with_no_server_it_is_this_host(void **state __maybe_unused)
{
	assert_reads("", "127.0.0.1:53 ", "");
}

static void the_last_search_line_wins(void **state __maybe_unused)
{
	assert_reads("search a.test b.test\ndomain c.test\n", "127.0.0.1:53 ", "c.test ");
}

static void what_does_not_fit_is_left_out_whole(void **state __maybe_unused)
{
	__autobuf struct pk_buf text = {};
	struct pk_resolv resolv;

	for (int i = 0; i < 100; i++)
		pk_buf_printf(&text, "nameserver 192.0.2.%d\n", i);
	pk_buf_printf(&text, "search a.test %0600d b.test\n", 0);
	pk_resolv_parse(text.data, &resolv);
	assert_int_equal(resolv.server_count, PK_RESOLVERS_MAX);
	assert_string_equal(resolv.search, "a.test b.test ");
}

static void only_steps_towards_an_allowed_name_are_a_search(void **state __maybe_unused)
{
	const char *text = "{\"version\":1,\"network\":{\"allow\":[\"api.test\",\"db.svc.test\"]}}";
	__policy struct pk_policy *policy = NULL;
	struct pk_resolv resolv;
	struct pk_error error;

	assert_int_equal(pk_policy_parse("test", text, strlen(text), &policy, &error), 0);
	pk_resolv_parse("search corp.test svc.test", &resolv);

	assert_true(pk_resolv_is_search(&resolv, policy, 0, "api.test.corp.test"));
	assert_true(pk_resolv_is_search(&resolv, policy, 0, "db.corp.test"));
	assert_true(pk_resolv_is_search(&resolv, policy, 0, "db"));
	assert_false(pk_resolv_is_search(&resolv, policy, 0, "other.test.corp.test"));
	assert_false(pk_resolv_is_search(&resolv, policy, 0, "api.test.other.test"));
	assert_false(pk_resolv_is_search(&resolv, policy, 0, "api.testxcorp.test"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_reads_files_as_people_save_them),
		cmocka_unit_test(with_no_server_it_is_this_host),
		cmocka_unit_test(the_last_search_line_wins),
		cmocka_unit_test(what_does_not_fit_is_left_out_whole),
		cmocka_unit_test(only_steps_towards_an_allowed_name_are_a_search),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
