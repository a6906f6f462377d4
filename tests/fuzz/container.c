/* Any bytes as the pages of an engine's bbolt database, and as the name of a cgroup. */
#include "fuzz.h"

#include <sys/mman.h>

#include "base/fs.h"
#include "container/bolt.h"
#include "container/tree.h"

#define PAGE_BYTES 128
#define ID_DIGITS 64

/* No fuzzer would guess the checksums of the first two pages. They make the third the root. */
static void write_meta(int fd)
{
	uint64_t page[PAGE_BYTES / 8] = {
		[2] = 0x2ed0cdaed, PAGE_BYTES, 2, [9] = 0xcbf29ce484222325};

	for (const uint8_t *byte = (uint8_t *)&page[2]; byte < (uint8_t *)&page[9]; byte++)
		page[9] = (page[9] ^ *byte) * 0x100000001b3;
	for (int i = 0; i < 2; i++)
		REQUIRE(pk_fs_write_all(fd, page, sizeof(page)) == 0, "memfd");
}

static void as_database(const uint8_t *data, size_t size)
{
	__autoclose int fd = memfd_create("bolt", MFD_CLOEXEC);
	__autobuf struct pk_buf out = {};
	size_t strings = 0;
	char file[32];

	write_meta(fd);
	REQUIRE(pk_fs_write_all(fd, data, size) == 0, "memfd");
	snprintf(file, sizeof(file), "/proc/self/fd/%d", fd);

	pk_bolt_get(file, (const char *[]){"a", "b", NULL}, &out);
	if (pk_bolt_get(file, (const char *[]){NULL}, &out) < 0)
		return;
	for (size_t i = 0; i < out.len; i++)
		strings += !out.data[i];
	REQUIRE(strings % 2 == 0, "a key has no value");
}

static bool on_found(void *name, const struct pk_container_cgroup *found)
{
	REQUIRE(strlen(found->id) == ID_DIGITS && strstr(name, found->id), (char *)name);
	REQUIRE(strspn(found->id, "0123456789abcdef") == ID_DIGITS, found->id);
	REQUIRE(pk_streq(pk_text_basename(found->path), name), found->path);
	return false;
}

static void as_cgroup_name(char *name)
{
	char top[] = "/dev/shm/picket-fuzz-XXXXXX";
	__autoclose int dir = open(mkdtemp(top) ?: "", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (!strchr(name, '/') && mkdirat(dir, name, 0700) == 0) {
		pk_tree_walk(top, NULL, on_found, name);
		unlinkat(dir, name, AT_REMOVEDIR);
	}
	rmdir(top);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__autofree char *name = strndup((const char *)data, size);

	as_database(data, size);
	as_cgroup_name(name);
	return 0;
}
