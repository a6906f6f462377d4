#include "base/thread.h"

#include <errno.h>
#include <signal.h>

#include "base/clock.h"

int pk_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context)
{
	sigset_t before;
	sigset_t all;
	int r;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	r = pthread_create(thread, NULL, run, context);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (r == 0)
		pthread_setname_np(*thread, name);
	return -r;
}

static struct timespec to_timespec(uint64_t time)
{
	return (struct timespec){(time_t)(time / PK_SEC), (long)(time % PK_SEC)};
}

int pk_thread_join(pthread_t thread, uint64_t deadline)
{
	struct timespec until = to_timespec(deadline);

	return -pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &until);
}

int pk_thread_wait(sem_t *wake, pthread_mutex_t *mutex, uint64_t deadline)
{
	struct timespec until = to_timespec(deadline);
	int r;

	pthread_mutex_unlock(mutex);
	r = sem_clockwait(wake, CLOCK_MONOTONIC, &until) < 0 && errno != EINTR ? -errno : 0;
	pthread_mutex_lock(mutex);
	return r;
}
