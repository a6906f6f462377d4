/*
 * Usage: fill WAY COUNT [SECONDS]
 * Writes 1 MiB in this directory COUNT times, then keeps its files open for SECONDS.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#include "workload.h"

static char block[MIB];

static int create(const char *name)
{
	return must(open(name, O_RDWR | O_CREAT | O_TRUNC, 0644));
}

static int create_numbered(long i)
{
	char name[32];

	snprintf(name, sizeof(name), "file-%ld", i);
	return create(name);
}

static void append(int fd, long i)
{
	if (must(pwrite(fd, block, MIB, i * MIB)) != MIB)
		errx(1, "short write");
}

/* What each way opens first. */

static int nothing(void)
{
	return -1;
}

static int named(void)
{
	return create("data");
}

static int deleted(void)
{
	int fd = named();

	must(unlink("data"));
	return fd;
}

static int never_named(void)
{
	int fd = open(".", O_RDWR | O_TMPFILE, 0644);

	if (fd < 0 && errno == EOPNOTSUPP)
		errx(UNSUPPORTED, "this filesystem has no O_TMPFILE on this kernel");
	return must(fd);
}

static int in_memory(void)
{
	return must(memfd_create("data", 0));
}

static int null_device(void)
{
	return must(open("/dev/null", O_WRONLY));
}

/* One step of each way. */

static void new_file(int unused, long i)
{
	int fd = create_numbered(i);

	(void)unused;
	append(fd, 0);
	close(fd);
}

static void empty_file(int unused, long i)
{
	(void)unused;
	close(create_numbered(i));
}

static void write_then_delete(int unused, long i)
{
	(void)i;
	new_file(unused, 0);
	must(unlink("file-0"));
}

static void write_then_replace(int unused, long i)
{
	new_file(unused, i % 2);
	must(rename(i % 2 ? "file-1" : "file-0", "data"));
}

static void reopen_and_rewrite(int unused, long i)
{
	(void)i;
	new_file(unused, 0);
}

static void rewrite(int fd, long i)
{
	(void)i;
	append(fd, 0);
}

static void write_then_truncate(int fd, long i)
{
	rewrite(fd, i);
	must(ftruncate(fd, 0));
}

static void gather(int fd, long i)
{
	struct iovec halves[] = {{block, MIB / 2}, {block, MIB / 2}};

	(void)i;
	must(writev(fd, halves, 2));
}

static void allocate(int fd, long i)
{
	must(fallocate(fd, 0, i * MIB, MIB));
}

static void allocate_past_end(int fd, long i)
{
	must(fallocate(fd, FALLOC_FL_KEEP_SIZE, i * MIB, MIB));
}

static void leave_hole(int fd, long i)
{
	must(ftruncate(fd, (i + 1) * MIB));
}

static void through_mapping(int fd, long i)
{
	void *map;

	leave_hole(fd, i);
	map = mmap(NULL, MIB, PROT_WRITE, MAP_SHARED, fd, i * MIB);
	if (map == MAP_FAILED)
		err(1, "mmap");
	memcpy(map, block, MIB);
	munmap(map, MIB);
}

static int source(long i)
{
	if (!i)
		new_file(-1, 0);
	return must(open("file-0", O_RDONLY));
}

static void by_copy_file_range(int fd, long i)
{
	int from = source(i);

	while (must(copy_file_range(from, NULL, fd, NULL, MIB, 0)))
		;
	close(from);
}

static void by_sendfile(int fd, long i)
{
	int from = source(i);

	while (must(sendfile(fd, from, NULL, MIB)))
		;
	close(from);
}

/* Into the file if there is one, else back out of the pipe. */
static void through_pipe(int fd, long i)
{
	const long piece = 4096;
	int ends[2];

	(void)i;
	must(pipe(ends));
	for (long done = 0; done < MIB; done += piece) {
		must(write(ends[1], block, piece));
		must(fd < 0 ? read(ends[0], block, piece)
			    : splice(ends[0], NULL, fd, NULL, piece, 0));
	}
	close(ends[0]);
	close(ends[1]);
}

static const struct way {
	const char *name;
	int (*open)(void);
	void (*step)(int fd, long i);
} ways[] = {
	{"files", nothing, new_file},
	{"empty-files", nothing, empty_file},
	{"append", named, append},
	{"writev", named, gather},
	{"deleted", deleted, append},
	{"tmpfile", never_named, append},
	{"fallocate", named, allocate},
	{"fallocate-keep-size", named, allocate_past_end},
	{"mmap", named, through_mapping},
	{"copy_file_range", named, by_copy_file_range},
	{"sendfile", named, by_sendfile},
	{"splice", named, through_pipe},
	/* These leave the disk no fuller than one step does. */
	{"rewrite", named, rewrite},
	{"reopen", nothing, reopen_and_rewrite},
	{"truncate", named, write_then_truncate},
	{"delete", nothing, write_then_delete},
	{"replace", nothing, write_then_replace},
	{"sparse", named, leave_hole},
	{"pipe", nothing, through_pipe},
	{"memfd", in_memory, append},
	{"null", null_device, append},
};

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: fill WAY COUNT [SECONDS]");

	const struct way *way = choose(ways, argv[1]);
	long count = number(argv[2], 1000);
	int fd = way->open();

	alarm(LIFETIME);
	memset(block, 'x', sizeof(block));
	for (long i = 0; i < count; i++)
		way->step(fd, i);
	sleep(argc > 3 ? number(argv[3], LIFETIME) : 0);
	return 0;
}
