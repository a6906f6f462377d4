#include "engine/rig.h"

#include <fcntl.h>

#include "base/workers.h"

#define STUCK 8

struct task {
	struct pk_job job;
	int wait_on; /* a descriptor, or -1 */
	int done, late;
};

static void work(struct pk_job *job)
{
	struct task *task = (struct task *)job;
	char byte;

	if (task->wait_on >= 0 && read(task->wait_on, &byte, 1) < 0)
		abort();
}

static void on_done(struct pk_job *job)
{
	((struct task *)job)->done++;
}

static void on_late(struct pk_job *job)
{
	((struct task *)job)->late++;
}

static void stuck_jobs_are_late_once_and_hold_up_no_other(void **state __maybe_unused)
{
	static const struct pk_job_type hasty = {work, on_done, on_late, PK_MSEC, false};
	static const struct pk_job_type patient = {work, on_done, on_late, 600 * PK_SEC, true};
	__cleanup(event_base_freep) struct event_base *loop = event_base_new();
	struct task stuck[STUCK], other = {.wait_on = -1};
	struct pk_workers *workers;
	int gate[2];

	assert_int_equal(pipe(gate), 0);
	assert_int_equal(pk_workers_new(loop, &workers), 0);
	for (size_t i = 0; i < STUCK; i++) {
		stuck[i] = (struct task){.wait_on = gate[0]};
		pk_workers_submit(workers, &stuck[i].job, &hasty);
	}
	pk_workers_submit(workers, &other.job, &patient);
	pk_workers_drain(workers, 60 * PK_SEC);
	assert_int_equal(other.done, 1);
	assert_int_equal(other.late, 0);
	for (size_t i = 0; i < STUCK; i++)
		assert_true(stuck[i].late == 1 && !stuck[i].done);
	assert_false(pk_workers_free(workers));

	close(gate[1]);
	while (!pk_workers_free(workers))
		event_base_loop(loop, EVLOOP_ONCE);
	for (size_t i = 0; i < STUCK; i++)
		assert_true(stuck[i].late == 1 && stuck[i].done == 1);
	close(gate[0]);
}

static void on_done_slowly(struct pk_job *job)
{
	usleep(30000);
	on_done(job);
}

static void a_job_that_waits_only_for_the_loop_is_not_late(void **state __maybe_unused)
{
	static const struct pk_job_type hasty = {work, on_done_slowly, on_late, PK_MSEC, false};
	__cleanup(event_base_freep) struct event_base *loop = event_base_new();
	struct task tasks[4] = {[0 ... 3].wait_on = -1};
	struct pk_workers *workers;

	assert_int_equal(pk_workers_new(loop, &workers), 0);
	for (size_t i = 0; i < ARRAY_SIZE(tasks); i++) {
		pk_workers_submit(workers, &tasks[i].job, &hasty);
		while (!__atomic_load_n(&tasks[i].job.has_returned, __ATOMIC_RELAXED))
			usleep(1000);
	}
	while (!pk_workers_free(workers))
		event_base_loop(loop, EVLOOP_ONCE);
	for (size_t i = 0; i < ARRAY_SIZE(tasks); i++)
		assert_true(!tasks[i].late && tasks[i].done == 1);
}

struct look {
	struct pk_job job;
	int fds[3];
	bool open[3];
	pid_t pid;
};

static void look_around(struct pk_job *job)
{
	struct look *look = (struct look *)job;

	look->pid = getpid();
	for (size_t i = 0; i < ARRAY_SIZE(look->fds); i++)
		look->open[i] = fcntl(look->fds[i], F_GETFD) >= 0;
}

static void a_call_apart_has_our_memory_and_one_descriptor(void **state __maybe_unused)
{
	struct look look = {.fds = {dup(STDERR_FILENO), dup(STDERR_FILENO), dup(STDERR_FILENO)}};

	assert_int_equal(pk_workers_call_apart(look_around, &look.job, look.fds[1]), 0);
	assert_true(look.pid > 0 && look.pid != getpid());
	assert_true(!look.open[0] && look.open[1] && !look.open[2]);
	for (size_t i = 0; i < ARRAY_SIZE(look.fds); i++)
		assert_int_equal(close(look.fds[i]), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stuck_jobs_are_late_once_and_hold_up_no_other),
		cmocka_unit_test(a_job_that_waits_only_for_the_loop_is_not_late),
		cmocka_unit_test(a_call_apart_has_our_memory_and_one_descriptor),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
