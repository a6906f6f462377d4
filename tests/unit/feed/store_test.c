#include "engine/rig.h"

#include <stdio.h>

#include "base/fs.h"
#include "feed/reader.h"
#include "feed/store.h"

struct place {
	char path[32];
	int parent;
	int dir;
	uint64_t added;
};

static int make_place(void **state)
{
	struct place *place = *state = calloc(1, sizeof(*place));

	strcpy(place->path, "/tmp/picket-feed-XXXXXX");
	place->parent = open(mkdtemp(place->path), O_DIRECTORY);
	place->dir = pk_feed_store_open(place->parent, "7", "aa");
	return place->dir < 0;
}

static int remove_place(void **state)
{
	__autofree struct place *place = *state;
	int r = pk_feed_store_remove(place->parent, "7");

	close(place->dir);
	close(place->parent);
	return r ?: rmdir(place->path);
}

/* Each line says what its number should be. */
static int add(struct place *place, unsigned int count, int padding)
{
	struct pk_feed_lines lines = {};
	__autobuf struct pk_buf line = {};
	int r;

	while (count--) {
		pk_buf_reset(&line);
		pk_buf_printf(&line, "{\"n\":%lu,\"pad\":\"%*s\"}\n", place->added++, padding, "");
		pk_feed_lines_add(&lines, line.data, line.len);
	}
	assert_true(lines.text.len <= MAX(PK_FEED_MAX, line.len));
	r = pk_feed_store_append(place->dir, &lines);
	pk_buf_release(&lines.text);
	return r;
}

/* Returns the file's size. */
static size_t assert_numbered(const struct place *place)
{
	__cleanup(pk_feed_copy_release) struct pk_feed_copy copy = {};
	struct pk_feed_cursor cursor = {};

	assert_int_equal(pk_fs_read(place->dir, PK_FEED_FILE, SIZE_MAX, &copy.text), 0);
	while (pk_feed_next(&copy, &cursor))
		assert_int_equal(pk_scan_count(pk_scan_member(cursor.line, "n")), cursor.number);
	assert_int_equal(cursor.number, place->added);
	return copy.text.len;
}

static void lines_keep_their_numbers_however_many_have_gone(void **state)
{
	static const unsigned int batches[] = {1, 900, 900, 900, 1, 9000, 0, 2, 1500, 30000, 700};

	for (size_t i = 0; i < ARRAY_SIZE(batches); i++) {
		assert_int_equal(add(*state, batches[i], 100), 0);
		assert_in_range(assert_numbered(*state), 1, PK_FEED_MAX);
	}
}

static void the_newest_line_stays_whatever_its_size(void **state)
{
	assert_int_equal(add(*state, 3, PK_FEED_MAX), 0);
	assert_in_range(assert_numbered(*state), PK_FEED_MAX, PK_FEED_MAX + 100);
	assert_int_equal(add(*state, 1, 0), 0);
	assert_in_range(assert_numbered(*state), 1, 100);
}

static void a_line_that_a_crash_cut_short_is_dropped(void **state)
{
	struct place *place = *state;
	__autoclose int file = -1;

	assert_int_equal(add(place, 2, 0), 0);
	assert_int_equal(fchmodat(place->dir, PK_FEED_FILE, 0644, 0), 0);
	file = openat(place->dir, PK_FEED_FILE, O_WRONLY | O_APPEND);
	assert_int_equal(pk_fs_write_all(file, "{\"n\":9", 6), 0);
	assert_numbered(place);
	assert_int_equal(add(place, 2, 0), 0);
	assert_numbered(place);
}

static void only_another_incarnation_empties_it(void **state)
{
	struct place *place = *state;

	assert_int_equal(add(place, 2, 0), 0);
	close(pk_feed_store_open(place->parent, "7", "aa"));
	assert_true(assert_numbered(place) > 0);
	close(pk_feed_store_open(place->parent, "7", "bb"));
	place->added = 0;
	assert_int_equal(assert_numbered(place), 0);
}

static void nothing_is_written_through_a_link_or_to_a_pipe(void **state)
{
	struct place *place = *state;

	assert_int_equal(renameat(place->dir, PK_FEED_FILE, place->dir, "other"), 0);
	assert_int_equal(symlinkat("other", place->dir, PK_FEED_FILE), 0);
	assert_int_equal(add(place, 1, 0), -EINVAL);
	assert_int_equal(unlinkat(place->dir, PK_FEED_FILE, 0), 0);
	assert_int_equal(mkfifoat(place->dir, PK_FEED_FILE, 0600), 0);
	assert_int_equal(add(place, 1, 0), -EINVAL);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_place, remove_place)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(lines_keep_their_numbers_however_many_have_gone),
		TEST(the_newest_line_stays_whatever_its_size),
		TEST(a_line_that_a_crash_cut_short_is_dropped),
		TEST(only_another_incarnation_empties_it),
		TEST(nothing_is_written_through_a_link_or_to_a_pipe),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
