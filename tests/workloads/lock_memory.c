/*
 * Usage: lock_memory FILE MIB SECONDS
 * Keeps its own memory map locked for as long as a read of FILE hangs, so that whoever reads its
 * cmdline or smaps waits too. It first fills MIB and shares them with three children, so that only
 * smaps can tell how much they use. It prints "locked", and stays busy for SECONDS.
 */
#include <pthread.h>
#include <stdbool.h>
#include <sys/mman.h>

#include "workload.h"

#define CHILDREN 3
#define PAUSE_US 10000

static int file;

/*
 * The first caller's fault keeps the page locked until FUSE has filled it. FUSE drops the cached
 * pages at each mmap(), so the second caller waits for that page, with the map locked.
 */
static void *map_and_read(void *tid)
{
	volatile char *page;

	*(volatile pid_t *)tid = gettid();
	page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, file, 0);
	if (page == MAP_FAILED)
		err(1, "mmap");
	(void)*page;
	return NULL;
}

static bool is_blocked(pid_t tid)
{
	char path[64], stat[256] = "";
	int fd;

	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", tid);
	fd = must(open(path, O_RDONLY));
	must(read(fd, stat, sizeof(stat) - 1));
	close(fd);
	return !strstr(stat, ") R ");
}

static void block_a_thread(void)
{
	volatile pid_t tid = 0;
	pthread_t thread;

	errno = pthread_create(&thread, NULL, map_and_read, (void *)&tid);
	if (errno)
		err(1, "pthread_create");
	do
		usleep(PAUSE_US);
	while (!tid || !is_blocked(tid));
}

int main(int argc, char **argv)
{
	const int anonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;

	if (argc != 4)
		errx(2, "usage: lock_memory FILE MIB SECONDS");

	long seconds = number(argv[3], LIFETIME);
	long size = number(argv[2], 256) * MIB;

	alarm(LIFETIME);
	if (size && mmap(NULL, size, PROT_READ | PROT_WRITE, anonymous, -1, 0) == MAP_FAILED)
		err(1, "mmap");
	for (int i = 0; i < CHILDREN; i++)
		if (!must(fork()))
			_exit(sleep(seconds));

	file = must(open(argv[1], O_RDONLY));
	block_a_thread();
	/* Before Linux 6.4 a page fault waits for the lock, so what comes after is used before. */
	must(write(1, "locked\n", 0));
	block_a_thread();
	must(write(1, "locked\n", 7));
	for (long i = seconds * (1000000 / PAUSE_US); i > 0; i--)
		usleep(PAUSE_US);
	return 0;
}
