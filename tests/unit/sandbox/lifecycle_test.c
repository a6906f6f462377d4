#include "engine/rig.h"

#include "base/clock.h"
#include "sandbox/kill_cap.h"
#include "sandbox/lifecycle.h"

#define RECORDS (PK_DO_RECORD_KILL | PK_DO_RECORD_END)

static void a_kill_is_recorded_only_once_the_cgroup_is_empty(void **state __maybe_unused)
{
	enum pk_stage stage = PK_STAGE_NEW;

	assert_int_equal(pk_lifecycle_step(&stage, PK_ON_BEGIN), PK_DO_START);
	assert_int_equal(pk_lifecycle_step(&stage, PK_ON_EMPTY), 0);
	assert_int_equal(pk_lifecycle_step(&stage, PK_ON_KILL), PK_DO_KILL);
	assert_int_equal(pk_lifecycle_step(&stage, PK_ON_END), 0);
	assert_int_equal(pk_lifecycle_step(&stage, PK_ON_EMPTY), RECORDS | PK_DO_RENEW);
	assert_int_equal(stage, PK_STAGE_KILLED);
}

static void an_overdue_kill_is_recorded_and_goes_on(void **state __maybe_unused)
{
	enum pk_stage stage = PK_STAGE_KILLING;

	assert_int_equal(pk_lifecycle_step(&stage, PK_ON_TIMEOUT), RECORDS);
	assert_true(PK_STAGE_IS_DYING(stage));
	assert_int_equal(pk_lifecycle_step(&stage, PK_ON_TIMEOUT), 0);
	assert_int_equal(pk_lifecycle_step(&stage, PK_ON_EMPTY), PK_DO_RENEW);
}

static void an_honest_end_is_no_kill(void **state __maybe_unused)
{
	enum pk_stage stage = PK_STAGE_LIVE;

	assert_int_equal(pk_lifecycle_step(&stage, PK_ON_END), PK_DO_RECORD_END);
	assert_int_equal(pk_lifecycle_step(&stage, PK_ON_KILL), 0);
	assert_false(PK_STAGE_HAS_KILL(stage));
}

static void follow(enum pk_stage stage, unsigned int done,
		   int steps) /* NOLINT(misc-no-recursion) */
{
	for (enum pk_transition on = 0; steps && on < PK_TRANSITIONS; on++) {
		enum pk_stage next = stage;
		unsigned int effects = pk_lifecycle_step(&next, on);

		assert_int_equal(effects & done, 0);
		assert_true(!effects || effects == PK_DO_START || done & PK_DO_START);
		assert_true(!(effects & PK_DO_RECORD_KILL) || done & PK_DO_KILL);
		assert_true(!(effects & PK_DO_RENEW) || on == PK_ON_EMPTY);
		assert_int_equal(PK_STAGE_HAS_KILL(next), !!((done | effects) & PK_DO_KILL));
		follow(next, done | effects, steps - 1);
	}
}

static void in_any_order_nothing_is_done_twice_or_too_soon(void **state __maybe_unused)
{
	follow(PK_STAGE_NEW, 0, 7);
}

static void the_cap_lifts_a_minute_after_the_oldest_kill_that_counts(void **state __maybe_unused)
{
	struct pk_recent_kills kills = {};

	pk_kill_cap_count(&kills, 1 * PK_SEC);
	assert_int_equal(pk_kill_cap_until(&kills, 2), 0);
	pk_kill_cap_count(&kills, 5 * PK_SEC);
	assert_int_equal(pk_kill_cap_until(&kills, 2), 61 * PK_SEC);
	pk_kill_cap_count(&kills, 70 * PK_SEC);
	assert_int_equal(pk_kill_cap_until(&kills, 2), 65 * PK_SEC);
	assert_int_equal(pk_kill_cap_until(&kills, 0), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_kill_is_recorded_only_once_the_cgroup_is_empty),
		cmocka_unit_test(an_overdue_kill_is_recorded_and_goes_on),
		cmocka_unit_test(an_honest_end_is_no_kill),
		cmocka_unit_test(in_any_order_nothing_is_done_twice_or_too_soon),
		cmocka_unit_test(the_cap_lifts_a_minute_after_the_oldest_kill_that_counts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
