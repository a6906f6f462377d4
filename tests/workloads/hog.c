/*
 * Usage: hog cpu MILLISECONDS [SECONDS] | hog memory MIB [SECONDS] | hog address-space MIB
 * [SECONDS] Uses that much, then stays for SECONDS.
 */
#include <sys/mman.h>
#include <time.h>

#include "workload.h"

static void cpu(long milliseconds)
{
	while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000))
		for (volatile int i = 0; i < 100000; i++)
			;
}

static void map(long mib, int flags)
{
	flags |= MAP_PRIVATE | MAP_ANONYMOUS;
	if (mmap(NULL, mib * MIB, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED)
		err(1, "mmap");
}

static void memory(long mib)
{
	map(mib, MAP_POPULATE);
}

static void address_space(long mib)
{
	map(mib, MAP_NORESERVE);
}

static const struct way {
	const char *name;
	long most;
	void (*use)(long amount);
} ways[] = {
	{"cpu", 60000, cpu},
	{"memory", 1024, memory},
	{"address-space", 65536, address_space},
};

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: hog cpu|memory|address-space AMOUNT [SECONDS]");

	const struct way *way = choose(ways, argv[1]);

	alarm(LIFETIME);
	way->use(number(argv[2], way->most));
	sleep(argc > 3 ? number(argv[3], LIFETIME) : 0);
	return 0;
}
