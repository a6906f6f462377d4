/*
 * Usage: spawn WAY COUNT [SECONDS]
 * Makes that many tasks, and keeps them for SECONDS. It prints a dot before each, so the dots are
 * never fewer than the tasks that were made.
 */
#include <pthread.h>
#include <sys/wait.h>

#include "workload.h"

static void announce(void)
{
	must(write(1, ".", 1));
}

static pid_t new_process(void)
{
	pid_t pid;

	announce();
	pid = fork();
	if (!pid)
		alarm(LIFETIME);
	return pid;
}

/* Children wait for the end of a pipe, which comes when the first process exits. */
static _Noreturn void wait_for_parent(const int life[2])
{
	char byte;

	close(life[1]);
	_exit(read(life[0], &byte, 1) != 0);
}

static void processes(long count, const int life[2])
{
	while (count--)
		if (!must(new_process()))
			wait_for_parent(life);
}

/* Carries on when fork() fails, as a storm does at pids.max. */
static void insistent(long count, const int life[2])
{
	while (count--) {
		if (!new_process())
			wait_for_parent(life);
		usleep(1000);
	}
}

/* A fork bomb with a budget: each child takes half of what its parent has left. */
static void tree(long count, const int life[2])
{
	pid_t root = getpid();

	while (count--) {
		long share = count / 2;

		count = must(new_process()) ? count - share : share;
	}
	if (getpid() != root)
		wait_for_parent(life);
}

static void zombies(long count, const int life[2])
{
	siginfo_t info;

	(void)life;
	while (count--) {
		pid_t pid = must(new_process());

		if (!pid)
			_exit(0);
		must(waitid(P_PID, pid, &info, WEXITED | WNOWAIT));
	}
}

static void one_at_a_time(long count, const int life[2])
{
	(void)life;
	while (count--) {
		if (!must(new_process()))
			_exit(0);
		must(wait(NULL));
	}
}

/* One at a time too, and each makes as large an exec event as it can. */
static void noisy(long count, const int life[2])
{
	char filler[4096] = {0};

	(void)life;
	memset(filler, 'x', sizeof(filler) - 1);
	while (count--) {
		if (!must(new_process()))
			must(execl("/bin/true", "true", filler, NULL));
		must(wait(NULL));
	}
}

static void *idle(void *unused)
{
	pause();
	return unused;
}

static void threads(long count, const int life[2])
{
	pthread_attr_t small;
	pthread_t thread;

	(void)life;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	while (count--) {
		announce();
		errno = pthread_create(&thread, &small, idle, NULL);
		if (errno)
			err(1, "pthread_create");
	}
}

static const struct way {
	const char *name;
	long most;
	void (*make)(long count, const int life[2]);
} ways[] = {
	{"processes", 5000, processes}, {"insistent", 2000, insistent},
	{"tree", 2000, tree},		{"zombies", 2000, zombies},
	{"threads", 2000, threads},	{"one-at-a-time", 100000, one_at_a_time},
	{"noisy", 100000, noisy},
};

int main(int argc, char **argv)
{
	int life[2];

	if (argc < 3)
		errx(2, "usage: spawn WAY COUNT [SECONDS]");

	const struct way *way = choose(ways, argv[1]);

	alarm(LIFETIME);
	must(pipe(life));
	way->make(number(argv[2], way->most), life);
	sleep(argc > 3 ? number(argv[3], LIFETIME) : 0);
	return 0;
}
