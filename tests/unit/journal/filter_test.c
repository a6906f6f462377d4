#include "journal/filter.h"
#include "journal/fixture.h"

static bool passes(const char *pattern, const char *members)
{
	const struct pk_filter filter = {.calls = (const char *[]){pattern, NULL}};
	__cleanup(cJSON_Deletep) cJSON *json = cJSON_Parse(members);

	return pk_filter_matches(&filter,
				 &(struct pk_record){.type = PK_RECORD_CALL, .json = json});
}

static void a_call_is_picked_by_its_id_or_a_glob(void **state __maybe_unused)
{
	const char *record = "{\"call\":{\"id\":\"step[1]\",\"tool\":\"pytest\"}}";

	assert_true(passes("step[1]", record));
	assert_true(passes("step*", record));
	assert_false(passes("step", record));
	assert_false(passes("pytest", record));
}

static void a_record_in_no_call_passes_only_if_none_is_asked_for(void **state __maybe_unused)
{
	assert_true(passes(NULL, "{}"));
	assert_false(passes("*", "{}"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_call_is_picked_by_its_id_or_a_glob),
		cmocka_unit_test(a_record_in_no_call_passes_only_if_none_is_asked_for),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
