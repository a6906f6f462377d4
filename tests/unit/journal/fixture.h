/* A journal directory for each test, and ways to fill and to read it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/fs.h"
#include "journal/journal.h"
#include "journal/reader.h"

struct fixture {
	char path[64];
	int dir;
};

int fixture_setup(void **state);
int fixture_teardown(void **state);
#define JOURNAL_TEST(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)

void fixture_clear(const struct fixture *fixture);
struct pk_journal *fixture_open(const struct fixture *fixture, uint64_t max_bytes);
/* Appends {"n":N,"pad":...}, with about `pad` bytes that compress to half. */
void fixture_append(struct pk_journal *journal, const char *type, uint64_t n, size_t pad);
void fixture_settle(struct pk_journal *journal);
/* Opens, appends `count` events and closes. */
void fixture_fill(const struct fixture *fixture, uint64_t max_bytes, uint64_t count);
/* Appends to a file. */
void fixture_write(const struct fixture *fixture, const char *name, const char *text);

struct tally {
	uint64_t first;
	uint64_t last;
	uint64_t of[PK_RECORD_OTHER + 1];
	uint64_t lost;
};

/* Both read to the end. The second starts at the oldest, and asserts that `seq` is unbroken. */
struct tally fixture_drain(struct pk_reader *reader);
struct tally fixture_read(const struct fixture *fixture);
