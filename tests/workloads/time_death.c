/*
 * Usage: time_death CGROUP TRIALS DENIALS
 * In each trial, makes the cgroup with four processes in it, and prints the nanoseconds from the
 * offence until the last is dead. The offence is the last of DENIALS denied connections. With 0,
 * it is a bare write to cgroup.kill from here instead.
 */
#include <sys/mman.h>
#include <sys/wait.h>

#include "workload.h"

#define PROCESSES 4
/* Long enough for every process, and for the monitor, to fall asleep. */
#define SETTLE_US 20000

static void offend(long denials, volatile long *start)
{
	struct endpoint to = parse_endpoint("192.0.2.7", "443");

	while (denials--) {
		int fd = must(socket(AF_INET, SOCK_STREAM, 0));

		if (!denials) {
			usleep(SETTLE_US);
			*start = now();
		}
		if (!connect(fd, &to.addr, to.len) || errno != EPERM)
			errx(1, "the connection was not denied");
	}
}

static long trial(const char *path, long denials, volatile long *start)
{
	int cgroup = make_cgroup(path);
	int killer = must(openat(cgroup, "cgroup.kill", O_WRONLY));
	long elapsed;
	int status;

	for (int i = 1; i <= PROCESSES; i++) {
		if (fork_into(cgroup))
			continue;
		if (i == PROCESSES)
			offend(denials, start);
		sleep(10);
		_exit(0);
	}
	if (!denials) {
		usleep(SETTLE_US);
		*start = now();
		must(write(killer, "1", 1));
	}
	while (wait(&status) > 0)
		if (status != SIGKILL)
			errx(1, "a process was not killed");
	elapsed = now() - *start;

	close(killer);
	close(cgroup);
	must(rmdir(path));
	return elapsed;
}

int main(int argc, char **argv)
{
	const int flags = MAP_SHARED | MAP_ANONYMOUS;
	long *start = mmap(NULL, sizeof(*start), PROT_READ | PROT_WRITE, flags, -1, 0);

	if (argc != 4)
		errx(2, "usage: time_death CGROUP TRIALS DENIALS");

	alarm(LIFETIME);
	for (long i = number(argv[2], 1000); i > 0; i--)
		dprintf(1, "%ld\n", trial(argv[1], number(argv[3], 100), start));
	return 0;
}
