#include "journal/fixture.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/text.h"
#include "journal/segment.h"

#define FIRST "00000000000000000001.jsonl"
#define BIG PK_JOURNAL_SIZE_DEFAULT
#define SMALL PK_JOURNAL_SIZE_MIN

static void a_record_has_the_documented_head(void **state)
{
	struct fixture *fixture = *state;
	struct pk_journal *journal = fixture_open(fixture, BIG);
	__autobuf struct pk_buf text = {};

	pk_journal_append(journal, 1500000000, "kill", "\"rule\":\"canary\"");
	pk_journal_append(journal, 0, "thaw", "");
	pk_journal_close(journal);

	assert_int_equal(pk_fs_read(fixture->dir, FIRST, 4096, &text), 0);
	assert_string_equal(
		text.data,
		"{\"v\":1,\"seq\":1,\"time\":\"1970-01-01T00:00:01.500000000Z\",\"type\":\"kill\",\"rule\":\"canary\"}\n"
		"{\"v\":1,\"seq\":2,\"time\":\"1970-01-01T00:00:00.000000000Z\",\"type\":\"thaw\"}\n");
}

static void seq_runs_on_across_restarts(void **state)
{
	for (int i = 0; i < 5; i++)
		fixture_fill(*state, SMALL, 17);
	assert_int_equal(fixture_read(*state).of[PK_RECORD_EVENT], 85);
}

static void it_rotates_packs_and_keeps_the_cap(void **state)
{
	struct fixture *fixture = *state;
	__cleanup(pk_segments_release) struct pk_segments list = {};
	char name[PK_SEGMENT_NAME];
	struct tally tally;
	size_t packed = 0;
	off_t total = 0;

	fixture_fill(fixture, SMALL, 2000);
	assert_int_equal(pk_segments_list(fixture->dir, &list), 0);
	for (size_t i = 0; i < list.count; i++) {
		struct stat status;

		fstatat(fixture->dir, pk_segment_name(list.items[i], name), &status, 0);
		total += status.st_size;
		packed += list.items[i].packed;
	}
	assert_in_range(total, SMALL / 2, SMALL);
	assert_true(packed + 3 >= list.count);

	tally = fixture_read(fixture);
	assert_int_equal(tally.last, 2000);
	assert_in_range(tally.first, 1000, 1800);
}

static void a_torn_last_line_becomes_a_gap(void **state)
{
	struct tally tally;

	fixture_fill(*state, BIG, 3);
	fixture_write(*state, FIRST, "{\"v\":1,\"seq\":4,\"ti");
	assert_int_equal(fixture_read(*state).last, 3);

	fixture_fill(*state, BIG, 3);
	tally = fixture_read(*state);
	assert_int_equal(tally.last, 7);
	assert_int_equal(tally.lost, 1);
}

static void an_empty_segment_still_tells_the_seq(void **state)
{
	fixture_write(*state, "00000000000000000042.jsonl", "");
	fixture_fill(*state, BIG, 1);
	assert_int_equal(fixture_read(*state).first, 42);
}

static void a_second_writer_is_refused(void **state)
{
	struct fixture *fixture = *state;
	__cleanup(pk_journal_closep) struct pk_journal *journal = fixture_open(fixture, BIG);
	struct pk_journal *second = NULL;
	struct pk_error error;

	assert_int_equal(pk_journal_open(fixture->path, BIG, &second, &error), -EBUSY);
	assert_non_null(strstr(error.text, "another picket"));
}

static void it_carries_on_when_its_files_are_removed(void **state)
{
	struct pk_journal *journal = fixture_open(*state, BIG);

	fixture_append(journal, "event", 1, 0);
	fixture_settle(journal);
	fixture_clear(*state);
	fixture_append(journal, "kill", 2, 0);
	pk_journal_close(journal);
	assert_int_equal(fixture_read(*state).first, 2);
}

static void an_overlong_record_is_counted(void **state)
{
	struct pk_journal *journal = fixture_open(*state, BIG);
	struct tally tally;

	fixture_append(journal, "event", 1, PK_RECORD_MAX);
	fixture_append(journal, "event", 2, PK_RECORD_MAX - 256);
	pk_journal_close(journal);
	tally = fixture_read(*state);
	assert_int_equal(tally.of[PK_RECORD_EVENT], 1);
	assert_int_equal(tally.lost, 1);
}

static void limit_file_size(rlim_t bytes)
{
	assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, RLIM_INFINITY}), 0);
}

static void verdicts_outlast_a_full_disk(void **state)
{
	struct pk_journal *journal = fixture_open(*state, BIG);
	struct pk_journal_stats stats;
	struct tally tally;

	limit_file_size(10000);
	for (uint64_t n = 0; n < 6000; n++)
		fixture_append(journal, n % 100 == 99 ? "kill" : "event", n, 1000);
	do
		pk_journal_stats(journal, &stats);
	while (!stats.error && usleep(1000) == 0);
	limit_file_size(RLIM_INFINITY);

	assert_true(stats.dropped > 1000);
	assert_true(stats.settled < stats.appended);
	fixture_settle(journal);
	pk_journal_stats(journal, &stats);
	assert_int_equal(stats.error, 0);
	pk_journal_close(journal);

	tally = fixture_read(*state);
	assert_int_equal(tally.of[PK_RECORD_KILL], 60);
	assert_int_equal(tally.lost, stats.dropped);
	assert_int_equal(tally.of[PK_RECORD_EVENT] + tally.lost, 5940);
}

static void closing_on_a_full_disk_leaves_whole_lines(void **state)
{
	struct pk_journal *journal = fixture_open(*state, BIG);
	struct tally tally;

	limit_file_size(10000);
	for (uint64_t n = 0; n < 100; n++)
		fixture_append(journal, "event", n, 1000);
	pk_journal_close(journal);
	limit_file_size(RLIM_INFINITY);

	fixture_fill(*state, BIG, 1);
	tally = fixture_read(*state);
	assert_int_equal(tally.last, 10);
	assert_int_equal(tally.lost, 0);
}

/* Tells the parent, through `progress`, how many of its records have settled. */
static void write_until_killed(const struct fixture *fixture, int progress)
{
	struct pk_journal *journal = fixture_open(fixture, 4 * SMALL);

	alarm(20);
	for (uint64_t n = 1;; n++) {
		fixture_append(journal, "event", n, 600);
		if (n % 40)
			continue;
		fixture_settle(journal);
		if (write(progress, &n, sizeof(n)) < 0)
			_exit(1);
	}
}

static void sigkill_at_any_instant_leaves_seq_unbroken(void **state)
{
	unsigned int seed = 1;
	uint64_t last = 0;

	for (int round = 0; round < 40; round++) {
		uint64_t settled = 0;
		struct tally tally;
		int progress[2];
		pid_t child;

		assert_int_equal(pipe(progress), 0);
		child = fork();
		if (!child)
			write_until_killed(*state, progress[1]);
		close(progress[1]);
		assert_int_equal(read(progress[0], &settled, sizeof(settled)), sizeof(settled));
		usleep(rand_r(&seed) % 15000);
		kill(child, SIGKILL);
		waitpid(child, NULL, 0);
		while (read(progress[0], &settled, sizeof(settled)) > 0)
			;
		close(progress[0]);

		tally = fixture_read(*state);
		assert_true(tally.last >= last + settled);
		last = tally.last;
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		JOURNAL_TEST(a_record_has_the_documented_head),
		JOURNAL_TEST(seq_runs_on_across_restarts),
		JOURNAL_TEST(it_rotates_packs_and_keeps_the_cap),
		JOURNAL_TEST(a_torn_last_line_becomes_a_gap),
		JOURNAL_TEST(an_empty_segment_still_tells_the_seq),
		JOURNAL_TEST(a_second_writer_is_refused),
		JOURNAL_TEST(it_carries_on_when_its_files_are_removed),
		JOURNAL_TEST(an_overlong_record_is_counted),
		JOURNAL_TEST(verdicts_outlast_a_full_disk),
		JOURNAL_TEST(closing_on_a_full_disk_leaves_whole_lines),
		JOURNAL_TEST(sigkill_at_any_instant_leaves_seq_unbroken),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
