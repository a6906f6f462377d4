#include "journal/fixture.h"

#include <linux/landlock.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "exporters/privileges.h"

static bool can_create(int dir, const char *name)
{
	__autoclose int fd = openat(dir, name, O_WRONLY | O_CREAT, 0600);

	return fd >= 0;
}

/* Returns 0, or the number of the first thing that is not as it should be. */
static int try_writes(const struct fixture *journal, const struct fixture *cursors,
		      const struct fixture *public)
{
	struct pk_error error;
	struct pk_cursor end;

	if (pk_privileges_drop(NULL, journal->dir, cursors->dir, &error) < 0 || geteuid() == 0)
		return 1;
	if (pk_reader_find_end(journal->dir, &end) < 0 || end.seq != 3)
		return 2;
	if (!can_create(cursors->dir, "webhook.cursor"))
		return 3;
	return can_create(journal->dir, "forged") || can_create(public->dir, "dropped") ? 4 : 0;
}

static void it_reads_the_journal_and_writes_only_its_cursors(void **state)
{
	struct fixture *cursors;
	struct fixture *public;
	int status = -1;
	pid_t child;

	if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) < 1) {
		print_message("this kernel has no Landlock\n");
		skip();
	}
	fixture_fill(*state, PK_JOURNAL_SIZE_MIN, 3);
	fixture_setup((void **)&cursors);
	fixture_setup((void **)&public);
	fchmod(public->dir, 0777);

	child = fork();
	if (!child)
		_exit(try_writes(*state, cursors, public));
	waitpid(child, &status, 0);
	fixture_teardown((void **)&cursors);
	fixture_teardown((void **)&public);
	assert_int_equal(status, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		JOURNAL_TEST(it_reads_the_journal_and_writes_only_its_cursors),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
