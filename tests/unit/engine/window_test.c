#include "engine/rig.h"

#include "engine/window.h"

/* How many events the second of two finds in the window, with itself. */
static uint64_t total_after(const struct pk_rule *rule, uint64_t gap)
{
	__cleanup(pk_windows_release) struct pk_windows windows = {};

	pk_windows_add(&windows, rule, &(struct pk_hit){.time = PK_SEC, .count = 1});
	return pk_windows_add(&windows, rule, &(struct pk_hit){.time = PK_SEC + gap, .count = 1})
		.total;
}

static void an_event_stays_to_the_last_nanosecond(void **state __maybe_unused)
{
	const struct pk_rule rule = {.count = 3, .within = 10 * PK_SEC};

	assert_int_equal(total_after(&rule, rule.within - 1), 2);
	assert_int_equal(total_after(&rule, rule.within), 1);
}

static void spacing_is_as_exact(void **state __maybe_unused)
{
	const struct pk_rule rule = {.count = 3, .within = 10 * PK_SEC, .spacing = PK_SEC};

	assert_int_equal(total_after(&rule, rule.spacing - 1), 0);
	assert_int_equal(total_after(&rule, rule.spacing), 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_event_stays_to_the_last_nanosecond),
		cmocka_unit_test(spacing_is_as_exact),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
