#include "base/workers.h"

#include <sched.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <utlist.h>

#include "base/thread.h"

/* So many run side by side. More start only while those make no headway. */
#define THREADS_USUAL 2
#define THREADS_MAX 1024
#define CHECK_INTERVAL (20 * PK_MSEC)
#define IDLE_MAX (10 * PK_SEC)
/* Finished jobs have the loop for this long at a time. */
#define TURN (100 * PK_USEC)
/* Ahead of the sandboxes, and behind the loop. */
#define NICENESS (-10)
#define APART_STACK (1 << 20)

struct pk_workers {
	struct event *finish;
	struct event *check;
	int wake_loop;
	struct pk_job *pending;
	uint64_t taken_at_check;

	pthread_mutex_t mutex; /* for the rest */
	sem_t work;
	sem_t gone;
	struct pk_job *queues[2]; /* by `routine` */
	struct pk_job *finished;
	uint64_t taken;
	unsigned int threads;
	unsigned int idle;
	bool stopping;
};

static struct pk_job *pop(struct pk_job **queue)
{
	struct pk_job *job = *queue;

	if (job)
		DL_DELETE(*queue, job);
	return job;
}

static struct pk_job *await_job(struct pk_workers *workers)
{
	uint64_t until = pk_clock_now() + IDLE_MAX;
	struct pk_job *job;
	int r = 0;

	workers->idle++;
	while (!(job = pop(&workers->queues[false]) ?: pop(&workers->queues[true])) && r == 0 &&
	       !workers->stopping)
		r = pk_thread_wait(&workers->work, &workers->mutex, until);
	workers->idle--;
	return job;
}

static void *serve(void *context)
{
	struct pk_workers *workers = context;
	struct pk_job *job;

	/* Without CAP_SYS_NICE the loop has no priority either, and its owner has said so. */
	setpriority(PRIO_PROCESS, 0, NICENESS);
	pthread_mutex_lock(&workers->mutex);
	while ((job = await_job(workers))) {
		uint64_t before;
		bool first;

		workers->taken++;
		pthread_mutex_unlock(&workers->mutex);
		before = pk_clock_read(CLOCK_THREAD_CPUTIME_ID);
		job->type->work(job);
		job->cost = pk_clock_read(CLOCK_THREAD_CPUTIME_ID) - before;
		__atomic_store_n(&job->has_returned, true, __ATOMIC_RELAXED);

		pthread_mutex_lock(&workers->mutex);
		first = !workers->finished;
		DL_APPEND(workers->finished, job);
		pthread_mutex_unlock(&workers->mutex);
		if (first)
			eventfd_write(workers->wake_loop, 1);
		pthread_mutex_lock(&workers->mutex);
	}
	workers->threads--;
	if (workers->stopping)
		sem_post(&workers->gone);
	pthread_mutex_unlock(&workers->mutex);
	return NULL;
}

/* If none can start, the next check tries again, and the jobs that wait become late. */
static void rouse_thread(struct pk_workers *workers, unsigned int most)
{
	pthread_t thread;
	bool has_idle;

	pthread_mutex_lock(&workers->mutex);
	has_idle = workers->idle;
	if (!has_idle && workers->threads < most &&
	    pk_thread_start(&thread, "worker", serve, workers) == 0) {
		pthread_detach(thread);
		workers->threads++;
	}
	pthread_mutex_unlock(&workers->mutex);
	if (has_idle)
		sem_post(&workers->work);
}

static void on_finish(evutil_socket_t fd, short what __maybe_unused, void *context)
{
	uint64_t until = pk_clock_now() + TURN;
	struct pk_workers *workers = context;
	struct pk_job *job;

	do {
		pthread_mutex_lock(&workers->mutex);
		job = pop(&workers->finished);
		if (!job)
			eventfd_read(fd, &(eventfd_t){0});
		pthread_mutex_unlock(&workers->mutex);
		if (!job)
			return;
		DL_DELETE2(workers->pending, job, pending_prev, pending_next);
		job->type->done(job);
	} while (pk_clock_now() < until);
}

static void on_check(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_workers *workers = context;
	uint64_t now = pk_clock_now();
	struct pk_job *job;
	bool stalled;

	pthread_mutex_lock(&workers->mutex);
	stalled = PK_TAKE(workers->taken_at_check, workers->taken) == workers->taken &&
		  (workers->queues[false] || workers->queues[true]);
	pthread_mutex_unlock(&workers->mutex);
	if (stalled)
		rouse_thread(workers, THREADS_MAX);

	/* One that only waits for the loop is not late, however long that was busy. */
	DL_FOREACH2(workers->pending, job, pending_next)
	if (job->type->late && now > job->submitted + job->type->deadline &&
	    !__atomic_load_n(&job->has_returned, __ATOMIC_RELAXED) && !PK_TAKE(job->is_late, true))
		job->type->late(job);
	if (workers->pending)
		pk_loop_after(workers->check, CHECK_INTERVAL);
}

void pk_workers_submit(struct pk_workers *workers, struct pk_job *job,
		       const struct pk_job_type *type)
{
	*job = (struct pk_job){.type = type, .submitted = pk_clock_now()};
	DL_APPEND2(workers->pending, job, pending_prev, pending_next);
	if (!evtimer_pending(workers->check, NULL))
		pk_loop_after(workers->check, CHECK_INTERVAL);

	pthread_mutex_lock(&workers->mutex);
	DL_APPEND(workers->queues[type->routine], job);
	pthread_mutex_unlock(&workers->mutex);
	rouse_thread(workers, THREADS_USUAL);
}

static void free_workers(struct pk_workers *workers)
{
	event_freep(&workers->finish);
	event_freep(&workers->check);
	pk_closep(&workers->wake_loop);
	free(workers);
}

PK_DEFINE_CLEANUP(struct pk_workers *, free_workers)

int pk_workers_new(struct event_base *loop, struct pk_workers **result)
{
	__cleanup(free_workersp) struct pk_workers *workers = malloc(sizeof(*workers));

	if (!workers)
		return -ENOMEM;
	*workers = (struct pk_workers){.wake_loop = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
				       .mutex = PTHREAD_MUTEX_INITIALIZER};
	sem_init(&workers->work, 0, 0);
	sem_init(&workers->gone, 0, 0);
	if (workers->wake_loop < 0)
		return -errno;
	workers->finish =
		event_new(loop, workers->wake_loop, EV_READ | EV_PERSIST, on_finish, workers);
	workers->check = evtimer_new(loop, on_check, workers);
	if (!workers->finish || !workers->check || event_add(workers->finish, NULL) < 0)
		return -ENOMEM;
	*result = TAKE_PTR(workers);
	return 0;
}

static bool has_timely_job(const struct pk_workers *workers)
{
	const struct pk_job *job;

	DL_FOREACH2(workers->pending, job, pending_next)
	if (!job->is_late)
		return true;
	return false;
}

void pk_workers_drain(struct pk_workers *workers, uint64_t patience)
{
	uint64_t until = pk_clock_now() + patience;
	struct pk_job *job;

	while (has_timely_job(workers) && pk_clock_now() < until)
		event_base_loop(event_get_base(workers->finish), EVLOOP_ONCE);
	DL_FOREACH2(workers->pending, job, pending_next)
	job->is_late = true;
}

bool pk_workers_free(struct pk_workers *workers)
{
	if (!workers || workers->pending)
		return !workers;
	pthread_mutex_lock(&workers->mutex);
	workers->stopping = true;
	while (workers->threads) {
		sem_post(&workers->work);
		pk_thread_wait(&workers->gone, &workers->mutex, pk_clock_now() + CHECK_INTERVAL);
	}
	pthread_mutex_unlock(&workers->mutex);
	free_workers(workers);
	return true;
}

struct apart {
	void (*call)(struct pk_job *job);
	struct pk_job *job;
	int keep;
	int result;
};

static int run_apart(void *context)
{
	struct apart *apart = context;

	/* Unsharing copies only the descriptors below the range, and a daemon has thousands. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
	    close_range((unsigned int)(apart->keep + 1), ~0U, CLOSE_RANGE_UNSHARE) < 0 ||
	    (apart->keep > 0 && close_range(0, (unsigned int)apart->keep - 1, 0) < 0)) {
		apart->result = -errno;
		return 0;
	}
	apart->call(apart->job);
	apart->result = 0;
	return 0;
}

/*
 * The worker sleeps until the child has gone, so the child can stand in for it: it has the worker's
 * thread-local storage, and takes libc's locks as the worker would.
 */
int pk_workers_call_apart(void (*call)(struct pk_job *job), struct pk_job *job, int keep)
{
	char *stack = mmap(NULL, APART_STACK, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_GROWSDOWN, -1, 0);
	struct apart apart = {call, job, MAX(keep, -1), -ECHILD};
	pid_t pid;

	if (stack == MAP_FAILED)
		return -errno;
	pid = clone(run_apart, stack + APART_STACK, CLONE_VM | CLONE_VFORK | CLONE_FILES, &apart);
	if (pid < 0)
		apart.result = -errno;
	else
		waitpid(pid, NULL, (int)__WCLONE);
	munmap(stack, APART_STACK);
	return apart.result;
}
