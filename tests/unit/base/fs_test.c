#include "engine/rig.h"

#include <sys/mman.h>

#include "base/fs.h"

static void a_read_stops_past_its_limit(void **state __maybe_unused)
{
	__autoclose int fd = memfd_create("data", MFD_CLOEXEC);
	__autobuf struct pk_buf out = {};
	static const char data[40000];

	assert_int_equal(pk_fs_write_all(fd, data, sizeof(data)), 0);
	lseek(fd, 0, SEEK_SET);
	assert_int_equal(pk_fs_read_fd(fd, sizeof(data), &out), 0);
	assert_int_equal(out.len, sizeof(data));
	lseek(fd, 0, SEEK_SET);
	assert_int_equal(pk_fs_read_fd(fd, sizeof(data) - 1, &out), -EFBIG);
	assert_int_equal(pk_fs_read(AT_FDCWD, "/dev/zero", 10, &out), -EFBIG);
	assert_int_equal(pk_fs_write_text(AT_FDCWD, "/dev/full", "x"), -ENOSPC);
}

static void directories_are_made_and_listed(void **state __maybe_unused)
{
	char top[] = "/tmp/picket-unit-XXXXXX";
	__cleanup(closedirp) DIR *listing = NULL;
	__autobuf struct pk_buf path = {};
	struct stat status;

	pk_buf_printf(&path, "%s/a//b/", mkdtemp(top));
	assert_int_equal(pk_fs_make_dirs(path.data, 0700), 0);
	assert_int_equal(pk_fs_make_dirs(path.data, 0700), 0);
	assert_int_equal(stat(path.data, &status), 0);
	assert_int_equal(status.st_mode & 0777, 0700);

	listing = pk_fs_list(AT_FDCWD, top);
	assert_string_equal(pk_fs_next(listing)->d_name, "a");
	assert_null(pk_fs_next(listing));
	assert_int_equal(
		rmdir(path.data) | unlinkat(dirfd(listing), "a", AT_REMOVEDIR) | rmdir(top), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_read_stops_past_its_limit),
		cmocka_unit_test(directories_are_made_and_listed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
