/*
 * Usage: prefork SHARED_MIB WORKERS OWN_MIB SECONDS
 * A server that fills SHARED_MIB and then forks its workers, which each fill OWN_MIB more. It
 * prints "serving" once all are forked, and hands out requests for SECONDS.
 */
#include <sys/mman.h>

#include "workload.h"

#define REQUESTS_A_SECOND 100

static void fill(long mib)
{
	char *memory;

	if (!mib)
		return;
	memory = mmap(NULL, mib * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		err(1, "mmap");
	/* A heap's small pages are what makes a process slow to measure. */
	madvise(memory, mib * MIB, MADV_NOHUGEPAGE);
	memset(memory, 1, mib * MIB);
}

static _Noreturn void work(const int requests[2], long mib)
{
	char request;

	alarm(LIFETIME);
	close(requests[1]);
	fill(mib);
	while (read(requests[0], &request, 1) == 1)
		;
	_exit(0);
}

int main(int argc, char **argv)
{
	int requests[2];

	if (argc != 5)
		errx(2, "usage: prefork SHARED_MIB WORKERS OWN_MIB SECONDS");

	long workers = number(argv[2], 500);
	long own = number(argv[3], 1024 / (workers ?: 1));

	alarm(LIFETIME);
	must(pipe(requests));
	fill(number(argv[1], 1024));
	while (workers--)
		if (!must(fork()))
			work(requests, own);
	dprintf(1, "serving\n");
	for (long i = number(argv[4], LIFETIME) * REQUESTS_A_SECOND; i > 0; i--) {
		must(write(requests[1], "?", 1));
		usleep(1000000 / REQUESTS_A_SECOND);
	}
	return 0;
}
