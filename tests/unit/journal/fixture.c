#include "journal/fixture.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/json.h"

int fixture_setup(void **state)
{
	struct fixture *fixture = calloc(1, sizeof(*fixture));

	snprintf(fixture->path, sizeof(fixture->path), "/tmp/picket-journal-XXXXXX");
	assert_non_null(mkdtemp(fixture->path));
	fixture->dir = open(fixture->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	*state = fixture;
	return 0;
}

void fixture_clear(const struct fixture *fixture)
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(fixture->dir, ".");

	for (struct dirent *entry; (entry = pk_fs_next(listing));)
		unlinkat(fixture->dir, entry->d_name, 0);
}

int fixture_teardown(void **state)
{
	__autofree struct fixture *fixture = *state;

	fixture_clear(fixture);
	close(fixture->dir);
	return rmdir(fixture->path);
}

struct pk_journal *fixture_open(const struct fixture *fixture, uint64_t max_bytes)
{
	struct pk_journal *journal = NULL;
	struct pk_error error;

	if (pk_journal_open(fixture->path, max_bytes, &journal, &error) < 0)
		fail_msg("%s", error.text);
	return journal;
}

void fixture_append(struct pk_journal *journal, const char *type, uint64_t n, size_t pad)
{
	__autobuf struct pk_buf members = {};
	unsigned int seed = n;

	pk_json_uint(&members, "n", n);
	pk_buf_puts(&members, ",\"pad\":\"");
	for (size_t i = 0; i < pad; i += 8)
		pk_buf_printf(&members, "%08x", rand_r(&seed));
	pk_buf_putc(&members, '"');
	pk_journal_append(journal, pk_clock_read(CLOCK_REALTIME), type, members.data);
}

void fixture_settle(struct pk_journal *journal)
{
	struct pk_journal_stats stats;

	for (int i = 0; i < 60000; i++) {
		pk_journal_stats(journal, &stats);
		if (stats.settled == stats.appended)
			return;
		usleep(1000);
	}
	fail_msg("the journal never caught up");
}

void fixture_fill(const struct fixture *fixture, uint64_t max_bytes, uint64_t count)
{
	struct pk_journal *journal = fixture_open(fixture, max_bytes);

	for (uint64_t n = 0; n < count; n++)
		fixture_append(journal, "event", n, 200);
	fixture_settle(journal);
	pk_journal_close(journal);
}

void fixture_write(const struct fixture *fixture, const char *name, const char *text)
{
	__autoclose int fd = openat(fixture->dir, name, O_WRONLY | O_CREAT | O_APPEND, 0644);

	assert_true(dprintf(fd, "%s", text) >= 0);
}

struct tally fixture_drain(struct pk_reader *reader)
{
	const struct pk_record *record;
	struct tally tally = {};
	int r;

	while ((r = pk_reader_next(reader, &record)) > 0) {
		assert_true(record->seq > tally.last);
		tally.first = tally.first ? tally.first : record->seq;
		tally.last = record->seq;
		tally.of[record->type]++;
		tally.lost += pk_get_count(record->json, "lost");
	}
	assert_int_equal(r, 0);
	return tally;
}

struct tally fixture_read(const struct fixture *fixture)
{
	__cleanup(pk_reader_freep) struct pk_reader *reader = NULL;
	const struct pk_record *record;
	uint64_t seq;

	assert_int_equal(pk_reader_new(fixture->dir, NULL, &reader), 0);
	for (seq = pk_reader_cursor(reader).seq; pk_reader_next(reader, &record) > 0;) {
		assert_int_equal(record->seq, ++seq);
		assert_false(record->synthetic);
	}
	pk_reader_free(reader);
	assert_int_equal(pk_reader_new(fixture->dir, NULL, &reader), 0);
	return fixture_drain(reader);
}
