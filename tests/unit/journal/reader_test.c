#include "journal/fixture.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"

#define FIRST "00000000000000000001.jsonl"
#define SMALL PK_JOURNAL_SIZE_MIN
#define LINE(seq) \
	"{\"v\":1,\"seq\":" #seq ",\"time\":\"2026-01-01T00:00:00Z\",\"type\":\"event\"}\n"
#define __reader __cleanup(pk_reader_freep)

static struct pk_reader *reader_at(const struct fixture *fixture, const struct pk_cursor *after)
{
	struct pk_reader *reader = NULL;

	assert_int_equal(pk_reader_new(fixture->dir, after, &reader), 0);
	return reader;
}

static struct pk_cursor end_of(const struct fixture *fixture)
{
	struct pk_cursor cursor;

	assert_int_equal(pk_reader_find_end(fixture->dir, &cursor), 0);
	return cursor;
}

static void it_follows_a_live_writer_across_rotation(void **state)
{
	__reader struct pk_reader *reader = reader_at(*state, NULL);
	struct pk_journal *journal = fixture_open(*state, 16 * SMALL);
	const struct pk_record *record;
	uint64_t expected = 1;

	for (uint64_t n = 1; expected <= 5000; n++) {
		if (n <= 5000)
			fixture_append(journal, "event", n, 100);
		while (pk_reader_next(reader, &record) > 0) {
			assert_int_equal(record->seq, expected);
			assert_int_equal(pk_get_count(record->json, "n"), expected++);
		}
	}
	pk_journal_close(journal);
}

static void it_resumes_after_any_record(void **state)
{
	__reader struct pk_reader *reader = reader_at(*state, NULL);
	const struct pk_record *record;

	fixture_fill(*state, SMALL, 70);
	while (pk_reader_next(reader, &record) > 0) {
		struct pk_cursor cursor = pk_reader_cursor(reader);
		__reader struct pk_reader *resumed = reader_at(*state, &cursor);
		struct tally tally = fixture_drain(resumed);

		assert_int_equal(tally.of[PK_RECORD_EVENT], 70 - record->seq);
		assert_int_equal(tally.lost, 0);
	}
}

static void retention_that_overtakes_it_gives_one_gap(void **state)
{
	__reader struct pk_reader *open = reader_at(*state, NULL);
	__reader struct pk_reader *resumed = NULL;
	struct pk_cursor cursor;

	fixture_fill(*state, SMALL, 10);
	fixture_drain(open);
	cursor = pk_reader_cursor(open);
	fixture_fill(*state, SMALL, 1000);
	resumed = reader_at(*state, &cursor);

	for (int i = 0; i < 2; i++) {
		struct tally tally = fixture_drain(i ? open : resumed);

		assert_int_equal(tally.of[PK_RECORD_GAP], 1);
		assert_int_equal(tally.of[PK_RECORD_EVENT] + tally.lost, 1000);
	}
}

static void a_journal_made_anew_is_read_from_its_start(void **state)
{
	for (uint64_t length = 5; length <= 15; length += 5) {
		__reader struct pk_reader *open = NULL;
		__reader struct pk_reader *resumed = NULL;
		struct pk_cursor cursor;

		fixture_clear(*state);
		fixture_fill(*state, SMALL, 10);
		open = reader_at(*state, NULL);
		fixture_drain(open);
		cursor = end_of(*state);

		fixture_clear(*state);
		fixture_fill(*state, SMALL, length);
		resumed = reader_at(*state, &cursor);
		assert_int_equal(fixture_drain(resumed).of[PK_RECORD_EVENT], length);
		assert_int_equal(fixture_drain(open).of[PK_RECORD_EVENT], length);
	}
}

static void it_waits_for_the_rest_of_a_line(void **state)
{
	__reader struct pk_reader *reader = reader_at(*state, NULL);

	fixture_write(*state, FIRST, LINE(1) "{\"v\":1,\"seq\":2,");
	assert_int_equal(fixture_drain(reader).last, 1);
	fixture_write(*state, FIRST, "\"time\":\"2026-01-01T00:00:00Z\",\"type\":\"kill\"}\n");
	assert_int_equal(fixture_drain(reader).of[PK_RECORD_KILL], 1);
}

static void it_does_not_splice_a_torn_line_to_its_replacement(void **state)
{
	__reader struct pk_reader *reader = reader_at(*state, NULL);
	struct tally tally;

	fixture_write(*state, FIRST, LINE(1) "{\"v\":1,\"seq\":2,\"pad\":\"");
	fixture_drain(reader);
	fixture_fill(*state, SMALL, 1);
	tally = fixture_drain(reader);
	assert_int_equal(tally.first, 2);
	assert_int_equal(pk_reader_cursor(reader).seq, 3);
	assert_int_equal(tally.lost, 1);
}

static void damage_is_skipped_and_counted(void **state)
{
	__reader struct pk_reader *reader = reader_at(*state, NULL);
	__autofree char *overlong = calloc(3, PK_RECORD_MAX);
	struct tally tally;

	memset(overlong, 'x', 2 * PK_RECORD_MAX);
	fixture_write(*state, FIRST, LINE(1) "{\"seq\":2,\n\n\xff\x1b[2J\n" LINE(3));
	fixture_write(*state, FIRST, overlong);
	fixture_write(*state, FIRST, "\n" LINE(4) LINE(4));
	fixture_write(*state, "00000000000000000005.jsonl.gz", "\x1f\x8b\x08 is no archive");
	fixture_write(*state, "00000000000000000009.jsonl", LINE(9));

	tally = fixture_drain(reader);
	assert_int_equal(tally.of[PK_RECORD_EVENT], 4);
	assert_int_equal(tally.of[PK_RECORD_GAP], 2);
	assert_int_equal(tally.lost, 5);
}

static void times_are_read_as_people_write_them(void **state)
{
	static const char *const same[] = {
		"2026-12-25T03:40:00Z",	     "2026-12-25 03:40z",	"2026-12-25T04:40:00+01:00",
		"2026-12-24 22:10:00 -0530", "2026-12-25 05:40:00.000",
	};
	static const char *const bad[] = {
		"",
		"2026-02-30",
		"2026-13-01",
		"2026-00-01",
		"2026-12-25T24:00",
		"2026-12-25T",
		"10m",
		"2026-12-25T03:40:00Zx",
		"9999-01-01",
		"1969-01-01",
	};
	uint64_t time;

	(void)state;
	setenv("TZ", "EET-2", 1);
	for (size_t i = 0; i < ARRAY_SIZE(same); i++) {
		assert_int_equal(pk_clock_parse(same[i], &time), 0);
		assert_int_equal(time, 1798170000 * PK_SEC);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_true(pk_clock_parse(bad[i], &time) < 0);
	assert_int_equal(pk_clock_parse("1970-01-01T00:00:00.1234567891Z", &time), 0);
	assert_int_equal(time, 123456789);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		JOURNAL_TEST(it_follows_a_live_writer_across_rotation),
		JOURNAL_TEST(it_resumes_after_any_record),
		JOURNAL_TEST(retention_that_overtakes_it_gives_one_gap),
		JOURNAL_TEST(a_journal_made_anew_is_read_from_its_start),
		JOURNAL_TEST(it_waits_for_the_rest_of_a_line),
		JOURNAL_TEST(it_does_not_splice_a_torn_line_to_its_replacement),
		JOURNAL_TEST(damage_is_skipped_and_counted),
		cmocka_unit_test(times_are_read_as_people_write_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
