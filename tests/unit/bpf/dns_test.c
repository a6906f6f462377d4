#include "engine/rig.h"

#include "dns_host.h"

#define QUERY "\x12\x34\x01\x00\0\1\0\0\0\0\0\0"
#define EDNS_QUERY "\x12\x34\x01\x00\0\1\0\0\0\0\0\1"
#define REPLY "\x12\x34\x81\x80\0\1\0\2\0\0\0\0"
#define WWW "\3www\4test\0"
#define IN_A "\0\1\0\1"
#define OPT "\0\0\x29\x10\0\0\0\0\0\0\0"
/* The owner points at the question, and the target ends in its second label. */
#define ALIAS "\xc0\x0c\0\5\0\1\0\0\0\x3c\0\6\3cdn\xc0\x10"
#define ADDRESS "\xc0\x26" IN_A "\x80\0\0\0\0\4\xc0\0\2\7"

#define LOAD(message, bytes) (dns_host_load(message, bytes, sizeof(bytes) - 1, 0), (message))

static void a_query_is_one_question_and_at_most_edns(void **state __maybe_unused)
{
	struct dns_message m;

	assert_true(dns_is_query(LOAD(&m, QUERY WWW IN_A)));
	assert_string_equal(m.name.text, "www.test");
	assert_int_equal(m.record.type, DNS_TYPE_A);
	assert_true(dns_is_query(LOAD(&m, EDNS_QUERY WWW IN_A OPT)));

	assert_false(dns_is_query(LOAD(&m, QUERY WWW IN_A "more")));
	assert_false(dns_is_query(LOAD(&m, EDNS_QUERY WWW IN_A OPT "more")));
	assert_false(dns_is_query(LOAD(&m, EDNS_QUERY WWW IN_A ADDRESS)));
	assert_false(dns_is_query(LOAD(&m, "\0\0\0\0\0\2\0\0\0\0\0\0" WWW IN_A WWW IN_A)));
	assert_false(dns_is_query(LOAD(&m, "\0\0\x28\0\0\1\0\0\0\0\0\0" WWW IN_A)));
	assert_false(dns_is_query(LOAD(&m, "\0\0\x80\0\0\1\0\0\0\0\0\0" WWW IN_A)));
}

static void a_cut_query_borrows_nothing_from_the_last(void **state __maybe_unused)
{
	struct dns_message m;

	assert_true(dns_is_query(LOAD(&m, EDNS_QUERY WWW IN_A OPT)));
	while (m.len--)
		assert_false(dns_is_query(&m));
}

static void a_label_cannot_pass_for_two(void **state __maybe_unused)
{
	struct dns_message m;

	assert_true(dns_is_query(LOAD(&m, QUERY "\7x.y\0\n\xff \4test\0" IN_A)));
	assert_string_equal(m.name.text, "x?y????.test");
}

static void case_does_not_change_the_hash(void **state __maybe_unused)
{
	struct dns_message lower, mixed, other;

	assert_true(dns_is_query(LOAD(&lower, QUERY WWW IN_A)));
	assert_true(dns_is_query(LOAD(&mixed, QUERY "\3wWw\4TEST\0" IN_A)));
	assert_true(dns_is_query(LOAD(&other, QUERY "\4wwwt\3est\0" IN_A)));
	assert_int_equal(lower.name.hash, mixed.name.hash);
	assert_int_not_equal(lower.name.hash, other.name.hash);
}

static void a_pointer_leads_only_back_and_ends(void **state __maybe_unused)
{
	struct dns_message m;

	assert_false(dns_read_name(LOAD(&m, QUERY "\xc0\x0c"), DNS_HEADER_LEN));
	assert_false(dns_read_name(LOAD(&m, QUERY "\1x\xc0\x0c"), DNS_HEADER_LEN));
	assert_false(dns_read_name(LOAD(&m, QUERY "\xc0\x0e" WWW), DNS_HEADER_LEN));
	assert_false(dns_read_name(LOAD(&m, QUERY "\xc0\x04"), DNS_HEADER_LEN));
	assert_false(dns_read_name(LOAD(&m, QUERY "\x41x\0"), DNS_HEADER_LEN));
}

static void a_name_has_at_most_253_characters(void **state __maybe_unused)
{
	for (size_t last = 61; last <= 62; last++) {
		uint8_t bytes[DNS_HEADER_LEN + 256] = {};
		uint8_t *name = memset(bytes + DNS_HEADER_LEN, 63, 3 * 64 + 1 + last);
		struct dns_message m;

		name[3 * 64] = last;
		dns_host_load(&m, bytes, sizeof(bytes), 0);
		assert_int_equal(dns_read_name(&m, DNS_HEADER_LEN), last == 61);
	}
}

static void a_reply_leads_through_its_alias(void **state __maybe_unused)
{
	struct dns_message m;

	assert_true(dns_read_question(LOAD(&m, REPLY WWW IN_A ALIAS ADDRESS)));
	assert_true(dns_read_record(&m));
	assert_string_equal(m.name.text, "www.test");
	assert_int_equal(m.record.ttl, 60);
	assert_true(dns_read_alias(&m));
	assert_string_equal(m.name.text, "cdn.test");

	assert_true(dns_read_record(&m));
	assert_string_equal(m.name.text, "cdn.test");
	assert_int_equal(dns_u32(&m, m.record.data), 0xc0000207);
	/* A time to live with its top bit set means none. */
	assert_int_equal(m.record.ttl, 0);
	assert_false(dns_read_record(&m));
}

static void an_address_has_its_own_length(void **state __maybe_unused)
{
	struct dns_message m;

	assert_true(dns_read_question(LOAD(&m, REPLY WWW IN_A "\xc0\x0c" IN_A "\0\0\0\1\0\3xyz")));
	assert_false(dns_read_record(&m));
	assert_true(dns_read_question(LOAD(&m, REPLY WWW IN_A "\xc0\x0c" IN_A "\0\0\0\1\0\4xyz")));
	assert_false(dns_read_record(&m));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_query_is_one_question_and_at_most_edns),
		cmocka_unit_test(a_cut_query_borrows_nothing_from_the_last),
		cmocka_unit_test(a_label_cannot_pass_for_two),
		cmocka_unit_test(case_does_not_change_the_hash),
		cmocka_unit_test(a_pointer_leads_only_back_and_ends),
		cmocka_unit_test(a_name_has_at_most_253_characters),
		cmocka_unit_test(a_reply_leads_through_its_alias),
		cmocka_unit_test(an_address_has_its_own_length),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
