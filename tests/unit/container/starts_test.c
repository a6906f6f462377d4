#include "engine/rig.h"

#include "container/messages.h"
#include "container/starts.h"

#define TIMEOUT (30 * PK_SEC)
#define CAPACITY 200

/* An exec is known by its descriptor, and its examiner's pid is that number too. */
static struct bench {
	struct pk_starts starts;
	struct pk_start_rules rules;
	uint64_t now;
	int execs;
	int abandoned;
	pid_t fork_error;
	char fates[20000]; /* 'y' or 'n', and capital if there was a gap */
	char gap[PK_START_TEXT_MAX];
} bench;

static pid_t examine(void *context __maybe_unused, struct pk_start *start)
{
	return bench.fork_error ?: start->event.fd;
}

static void abandon(void *context __maybe_unused, const struct pk_start *start __maybe_unused)
{
	bench.abandoned++;
}

static void answer(void *context __maybe_unused, const struct pk_start *start, bool allow,
		   const char *gap)
{
	assert_int_equal(bench.fates[start->event.fd], 0);
	bench.fates[start->event.fd] = (gap ? "NY" : "ny")[allow];
	if (gap)
		pk_text_copy(bench.gap, sizeof(bench.gap), gap);
}

static int reset(void **state __maybe_unused)
{
	memset(&bench, 0, sizeof(bench));
	bench.starts.capacity = CAPACITY;
	bench.rules = (struct pk_start_rules){TIMEOUT, false, examine, abandon, answer, NULL};
	bench.now = PK_SEC;
	return 0;
}

static size_t pass(uint64_t time)
{
	return pk_starts_advance(&bench.starts, &bench.rules, bench.now += time);
}

static struct pk_start *arrive(bool unprivileged)
{
	struct pk_start *start = pk_starts_vacancy(&bench.starts);

	if (!start)
		abort();
	start->event = (struct fanotify_event_metadata){.event_len = 1, .fd = ++bench.execs};
	pk_starts_arrive(&bench.starts, &bench.rules, start, unprivileged, bench.now);
	pass(0);
	return start;
}

static char fate(const struct pk_start *start)
{
	return bench.fates[start->event.fd];
}

static char end(struct pk_start *start, enum pk_start_result result)
{
	assert_true(start->examiner > 0);
	pk_starts_examined(&bench.starts, &bench.rules, start->examiner, result, bench.now);
	return fate(start);
}

static struct pk_start *arrive_selected(void)
{
	struct pk_start *start = arrive(false);

	strcpy(start->name, "job");
	if (!pk_starts_select(&bench.starts, start, bench.now))
		end(start, PK_START_RETRY);
	return start;
}

static void each_result_has_its_answer(void **state __maybe_unused)
{
	for (int open = 0; open < 2; open++) {
		bench.rules.fail_open = open;
		assert_int_equal(end(arrive(false), PK_START_PASS), 'y');
		assert_int_equal(end(arrive(false), PK_START_TURNED_DOWN), "ny"[open]);
		assert_int_equal(end(arrive(false), PK_START_UNREADABLE), "NY"[open]);
		assert_int_equal(end(arrive(false), PK_START_BLIND), "Yy"[open]);
	}
	assert_int_equal(pass(0), 0);
}

static void the_selected_wait_from_their_selection(void **state __maybe_unused)
{
	struct pk_start *start = arrive(false);

	pass(3 * PK_SEC);
	strcpy(start->name, "job");
	assert_true(pk_starts_select(&bench.starts, start, bench.now));
	assert_int_equal(pass(TIMEOUT - 1), 1);
	assert_int_equal(pass(1), 0);
	assert_int_equal(fate(start), 'N');
	assert_non_null(strstr(bench.gap, "job, which is selected, was refused: no daemon"));
}

static void the_untold_go_early_or_are_refused_late(void **state __maybe_unused)
{
	struct pk_start *start = arrive(false);

	assert_int_equal(pass(TIMEOUT - 1), 1);
	pass(1);
	assert_int_equal(fate(start), 'N');

	bench.rules.fail_open = true;
	start = arrive(false);
	pass(PK_START_PATIENCE);
	assert_int_equal(fate(start), 'Y');
}

static void a_waiting_process_is_killed_before_the_refusal(void **state __maybe_unused)
{
	for (int open = 0; open < 2; open++) {
		struct pk_start *start = arrive_selected();

		bench.rules.fail_open = open;
		start->first = 7;
		assert_int_equal(pass(TIMEOUT), !open);
		pk_starts_examined(&bench.starts, &bench.rules, start->event.fd, PK_START_PASS, 0);
		assert_int_equal(pass(PK_SEC), 0);
		assert_int_equal(fate(start), "NY"[open]);
		assert_int_equal(bench.abandoned, 1);
	}
}

static void a_failed_fork_is_tried_again_and_then_named(void **state __maybe_unused)
{
	struct pk_start *start;

	bench.fork_error = -EAGAIN;
	start = arrive(false);
	bench.fork_error = 0;
	pass(PK_SEC);
	assert_int_equal(end(start, PK_START_PASS), 'y');

	bench.fork_error = -EAGAIN;
	start = arrive(false);
	pass(TIMEOUT);
	assert_int_equal(fate(start), 'N');
	assert_non_null(strstr(bench.gap, strerror(EAGAIN)));
}

static void the_selected_leave_room_for_the_rest(void **state __maybe_unused)
{
	for (int i = 0; i < PK_STARTS_EXAMINERS + CAPACITY / 2; i++)
		assert_int_equal(fate(arrive_selected()), 0);
	assert_int_equal(fate(arrive_selected()), 'N');
	assert_non_null(strstr(bench.gap, "too many"));
	assert_int_equal(end(arrive(false), PK_START_PASS), 'y');
}

static void other_users_leave_room_for_root(void **state __maybe_unused)
{
	for (int i = 0; i < CAPACITY / 4; i++)
		assert_int_equal(fate(arrive(true)), 0);
	assert_int_equal(fate(arrive(true)), 'N');
	assert_int_equal(end(arrive(false), PK_START_PASS), 'y');
}

static void a_full_table_takes_no_more(void **state __maybe_unused)
{
	for (int i = 0; i < CAPACITY; i++)
		arrive(false);
	assert_null(pk_starts_vacancy(&bench.starts));
	end(&bench.starts.items[0], PK_START_PASS);
	assert_non_null(pk_starts_vacancy(&bench.starts));
}

static void an_heir_examines_again_and_keeps_the_deadline(void **state __maybe_unused)
{
	struct pk_start *start = arrive_selected();

	pass(TIMEOUT / 2);
	pk_starts_inherit(&bench.starts, bench.now);
	pk_starts_examined(&bench.starts, &bench.rules, start->event.fd, PK_START_PASS, bench.now);
	assert_int_equal(pass(0), 1);
	assert_true(start->examiner > 0 && pk_starts_select(&bench.starts, start, bench.now));
	assert_int_equal(pass(TIMEOUT / 2), 0);
}

static void whatever_happens_each_is_answered_once_and_only_a_pass_goes(void **state __maybe_unused)
{
	static bool passed[sizeof(bench.fates)];
	unsigned int seed = 12;

	while (bench.execs < (int)sizeof(bench.fates) - 1) {
		struct pk_start *start = &bench.starts.items[rand_r(&seed) % CAPACITY];
		int dice = rand_r(&seed) % 100;

		bench.fork_error = rand_r(&seed) % 10 ? 0 : -ENOMEM;
		if (dice < 20 && pk_starts_vacancy(&bench.starts))
			arrive(dice < 5);
		else if (dice < 22)
			pass((uint64_t)rand_r(&seed) % PK_SEC);
		else if (dice < 23)
			pk_starts_inherit(&bench.starts, bench.now);
		else if (!start->event.event_len || !start->examiner)
			continue;
		else if (dice < 50)
			pk_starts_select(&bench.starts, start, bench.now);
		else if (end(start, dice % PK_START_BLIND))
			passed[start->event.fd] = dice % PK_START_BLIND == PK_START_PASS;
	}
	assert_int_equal(pass(TIMEOUT), 0);
	for (int i = 1; i <= bench.execs; i++)
		assert_true(bench.fates[i] && strchr(passed[i] ? "y" : "nN", bench.fates[i]));
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup(name, reset)
	const struct CMUnitTest tests[] = {
		TEST(each_result_has_its_answer),
		TEST(the_selected_wait_from_their_selection),
		TEST(the_untold_go_early_or_are_refused_late),
		TEST(a_waiting_process_is_killed_before_the_refusal),
		TEST(a_failed_fork_is_tried_again_and_then_named),
		TEST(the_selected_leave_room_for_the_rest),
		TEST(other_users_leave_room_for_root),
		TEST(a_full_table_takes_no_more),
		TEST(an_heir_examines_again_and_keeps_the_deadline),
		TEST(whatever_happens_each_is_answered_once_and_only_a_pass_goes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
