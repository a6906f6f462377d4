#include "exporters/lib/worker.h"

#include <poll.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/thread.h"

/* With the default timeout of 10 s, a collector that is back is found within 20 s. */
#define BACKOFF_FIRST (200 * PK_MSEC)
#define BACKOFF_MOST (8 * PK_SEC)

int pk_worker_start(struct pk_worker *worker, struct pk_error *error)
{
	int r = pk_thread_start(&worker->thread, "picket-sink", worker->run, worker);

	if (r < 0)
		return pk_fail_errno(error, r, "%s: cannot start a thread", worker->name);
	worker->running = true;
	return 0;
}

bool pk_worker_join(struct pk_worker *worker, uint64_t deadline)
{
	if (worker->running && pk_thread_join(worker->thread, deadline) == 0)
		worker->running = false;
	return !worker->running;
}

bool pk_worker_sleep(const struct pk_worker *worker, uint64_t duration)
{
	struct pollfd stop = {.fd = worker->stop, .events = POLLIN};

	return poll(&stop, 1, (int)((duration + PK_MSEC - 1) / PK_MSEC)) <= 0;
}

uint64_t pk_worker_failed(struct pk_worker *worker, const struct pk_result *result)
{
	uint64_t backoff = MIN(BACKOFF_FIRST << MIN(worker->failures, 16U), BACKOFF_MOST);

	if (!worker->failures++)
		pk_log("%s: cannot deliver: %s", worker->name, result->why.text);
	worker->errors++;
	worker->down = true;

	/* At random, so that a fleet does not come back all at once. */
	backoff -= arc4random_uniform((uint32_t)(backoff / 2 / PK_MSEC)) * PK_MSEC;
	return MAX(backoff, result->wait);
}

void pk_worker_succeeded(struct pk_worker *worker)
{
	if (PK_TAKE(worker->failures, 0))
		pk_log("%s: delivering again", worker->name);
	worker->down = false;
}

int pk_cursor_file_open(int cursors, const char *name, struct pk_error *error)
{
	__autoclose int fd = openat(cursors, name, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);

	if (fd < 0)
		return pk_fail_errno(error, -errno, "cannot open the cursor %s", name);
	if (flock(fd, LOCK_EX | LOCK_NB) < 0)
		return pk_fail(error, -EBUSY, "another exporter is using the cursor %s", name);
	return TAKE_FD(fd);
}
