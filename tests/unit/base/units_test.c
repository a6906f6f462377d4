#include "engine/rig.h"

#include "base/units.h"

static uint64_t size_of(const char *text)
{
	uint64_t value = 0;

	assert_int_equal(pk_units_parse_size(text, &value), 0);
	return value;
}

static uint64_t duration_of(const char *text)
{
	uint64_t value = 0;

	assert_int_equal(pk_units_parse_duration(text, &value), 0);
	return value;
}

static void sizes_are_read_as_people_write_them(void **state __maybe_unused)
{
	assert_int_equal(size_of("4096"), 4096);
	assert_int_equal(size_of(" 1 gib "), 1 << 30);
	assert_int_equal(size_of("512M"), 512 << 20);
	assert_int_equal(size_of("1.5 GB"), 1500000000);
	assert_int_equal(size_of("0.1kb"), 100);
}

static void durations_add_up(void **state __maybe_unused)
{
	assert_int_equal(duration_of("1h30m"), 5400 * PK_SEC);
	assert_int_equal(duration_of("2 minutes"), 120 * PK_SEC);
	assert_int_equal(duration_of("0.3s"), 300 * PK_MSEC);
}

static void what_is_unclear_is_refused(void **state __maybe_unused)
{
	static const char *const bad[] = {"", "-1s", "1,5G", "1e3", "1 000", "s", "1x", "1G 1M"};
	uint64_t value = 7;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		assert_int_equal(pk_units_parse_size(bad[i], &value), -EINVAL);
		assert_int_equal(pk_units_parse_duration(bad[i], &value), -EINVAL);
		assert_int_equal(pk_units_parse_count(bad[i], UINT64_MAX, &value), -EINVAL);
	}
	assert_int_equal(pk_units_parse_duration("10", &value), -EINVAL);
	assert_int_equal(pk_units_parse_size("9999999TiB", &value), -ERANGE);
	assert_int_equal(pk_units_parse_count("11", 10, &value), -ERANGE);
	assert_int_equal(pk_units_parse_count("18446744073709551616", UINT64_MAX, &value), -ERANGE);
	assert_int_equal(value, 7);
}

static void amounts_and_times_are_shown(void **state __maybe_unused)
{
	char text[PK_TIME_TEXT];

	assert_string_equal(pk_units_size(0, text), "0 B");
	assert_string_equal(pk_units_size(3U << 29, text), "1.5 GiB");
	assert_string_equal(pk_units_duration(10 * PK_SEC, text), "10 s");
	assert_string_equal(pk_units_duration(90 * PK_SEC, text), "1.5 min");
	assert_string_equal(pk_clock_format(86400 * PK_SEC + 5, text),
			    "1970-01-02T00:00:00.000000005Z");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sizes_are_read_as_people_write_them),
		cmocka_unit_test(durations_add_up),
		cmocka_unit_test(what_is_unclear_is_refused),
		cmocka_unit_test(amounts_and_times_are_shown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
