/* What the threads that talk to collectors share: how they wait, stop and report. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "exporters/lib/sink.h"

/* The first member of what `run` works on. */
struct pk_worker {
	char name[PK_SINK_NAME + 8];
	int stop; /* a descriptor that turns readable when it is time to finish; borrowed */
	void *(*run)(void *worker);
	pthread_t thread;
	bool running;
	unsigned int failures; /* in a row */

	/* Read by other threads. */
	_Atomic uint64_t cursor;
	_Atomic uint64_t waiting_since; /* the time of the oldest record in hand, or 0 */
	_Atomic uint64_t sent;
	_Atomic uint64_t lost;
	_Atomic uint64_t errors;
	_Atomic bool down;
	bool has_cursor;
};

/* The thread gets no signals. */
int pk_worker_start(struct pk_worker *worker, struct pk_error *error);
/* Returns false if the thread is still at work when the monotonic `deadline` comes. */
bool pk_worker_join(struct pk_worker *worker, uint64_t deadline);

/* Returns false, and at once, if it is time to finish. */
bool pk_worker_sleep(const struct pk_worker *worker, uint64_t duration);

/* Counts a failure, logs the first of a run, and returns how long to wait before trying again. */
uint64_t pk_worker_failed(struct pk_worker *worker, const struct pk_result *result);
void pk_worker_succeeded(struct pk_worker *worker);

/* Opens a file of the cursors' directory, and makes sure that no other exporter uses it. */
int pk_cursor_file_open(int cursors, const char *name, struct pk_error *error);
