#include "engine/rig.h"

#include <fcntl.h>

#include "base/fs.h"
#include "sandbox/saved.h"

#define ID 7
/* A file of version 1, which every later release must read. It is named by its cgroup's id. */
#define FIXTURES "tests/unit/sandbox/saved-1"

static char path[] = "/tmp/picket-saved-XXXXXX";
static int dir;

static int make_dir(void **state __maybe_unused)
{
	dir = mkdtemp(path) ? open(path, O_DIRECTORY) : -1;
	return MIN(dir, 0);
}

static int remove_dir(void **state __maybe_unused)
{
	return pk_saved_remove(dir, ID) ?: close(dir) ?: rmdir(path);
}

static void write_example(void)
{
	struct pk_resolv resolv;
	struct pk_saved saved = {.boot = UINT64_MAX,
				 .name = "job\n\xff",
				 .directory = "/sys/fs/cgroup/agents/job",
				 .origin = "{}",
				 .policy = 99,
				 .now = {.number = 12,
					 .stage = PK_STAGE_KILLING,
					 .usage.of[PK_RES_CPU] = 3 * PK_SEC,
					 .denials = 15,
					 .learnt = {.resolv = &resolv, .users = 4026531837},
					 .offence_at = 1234,
					 .ring_position = 4096}};
	__autobuf struct pk_buf fields = {}, tallies = {}, processes = {};

	pk_resolv_parse("nameserver 192.0.2.54\nnameserver 2001:db8::1\nsearch corp.test", &resolv);
	pk_buf_append(&saved.now.learnt.files, "a\0b", 3);
	pk_buf_puts(&tallies, "tallies");
	pk_saved_encode(&saved, &fields);
	assert_int_equal(pk_saved_write(dir, ID, &fields, &tallies, &processes), 0);
	pk_buf_release(&saved.now.learnt.files);
}

static void assert_is_example(int from)
{
	__cleanup(pk_saved_release) struct pk_saved saved = {};
	const struct pk_learnt *learnt = &saved.now.learnt;
	char text[PK_ADDR_TEXT];

	assert_int_equal(pk_saved_read(from, ID, &saved), 0);
	assert_true(saved.boot == UINT64_MAX && saved.policy == 99);
	assert_string_equal(saved.name, "job\n\xff");
	assert_string_equal(saved.origin, "{}");
	assert_null(saved.identity);
	assert_int_equal(saved.now.number, 12);
	assert_int_equal(saved.now.stage, PK_STAGE_KILLING);
	assert_int_equal(saved.now.usage.of[PK_RES_CPU], 3 * PK_SEC);
	assert_int_equal(saved.now.denials, 15);
	assert_int_equal(saved.now.offence_at, 1234);
	assert_int_equal(saved.now.ring_position, 4096);
	assert_int_equal(learnt->users, 4026531837);
	assert_int_equal(learnt->resolv->server_count, 2);
	assert_string_equal(pk_endpoint_format(&learnt->resolv->servers[1], text),
			    "[2001:db8::1]:53");
	assert_string_equal(learnt->resolv->search, "corp.test ");
	assert_int_equal(learnt->files.len, 3);
	assert_memory_equal(learnt->files.data, "a\0b", 3);
	assert_int_equal(saved.tallies.len, strlen("tallies"));
	assert_int_equal(saved.processes.len, 0);
}

static void what_is_saved_is_read_back(void **state __maybe_unused)
{
	write_example();
	write_example();
	assert_is_example(dir);
}

static void version_1_opens(void **state __maybe_unused)
{
	__autoclose int fixtures = open(FIXTURES, O_DIRECTORY);

	assert_is_example(fixtures);
}

static int read_as(const struct pk_buf *bytes, size_t len)
{
	__autoclose int fd = openat(dir, "7", O_WRONLY | O_TRUNC);
	__cleanup(pk_saved_release) struct pk_saved saved = {};

	assert_int_equal(pk_fs_write_all(fd, bytes->data, len), 0);
	return pk_saved_read(dir, ID, &saved);
}

static void every_cut_and_every_flipped_bit_is_damage(void **state __maybe_unused)
{
	__autobuf struct pk_buf whole = {};

	write_example();
	assert_int_equal(pk_fs_read(dir, "7", 1 << 20, &whole), 0);
	for (size_t at = 0; at < whole.len; at++) {
		assert_int_equal(read_as(&whole, at), -EBADMSG);
		whole.data[at] ^= (char)(1 << at % 8);
		assert_int_equal(read_as(&whole, whole.len), -EBADMSG);
		whole.data[at] ^= (char)(1 << at % 8);
	}
	assert_int_equal(read_as(&whole, whole.len), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_is_saved_is_read_back),
		cmocka_unit_test(version_1_opens),
		cmocka_unit_test(every_cut_and_every_flipped_bit_is_damage),
	};

	return cmocka_run_group_tests(tests, make_dir, remove_dir);
}
