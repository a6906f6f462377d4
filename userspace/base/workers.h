/* Threads for the work that an event loop must not wait for. Call all this on the loop's thread. */
#pragma once

#include "base/loop.h"

struct pk_workers;
struct pk_job;

struct pk_job_type {
	/* On a worker. It may take any time, and then costs a thread but delays no other job. */
	void (*work)(struct pk_job *job);
	/* On the loop, once the work has returned. It owns the job again. */
	void (*done)(struct pk_job *job);
	/* On the loop, at most once, if the work has not returned by `deadline`. May be NULL. */
	void (*late)(struct pk_job *job);
	uint64_t deadline;
	bool routine; /* it gives way to all that are not */
};

/* The first member of the caller's own structure. */
struct pk_job {
	const struct pk_job_type *type;
	bool is_late;
	uint64_t cost; /* the CPU time that the work took */

	uint64_t submitted;
	bool has_returned;
	struct pk_job *prev, *next;		    /* in a queue */
	struct pk_job *pending_prev, *pending_next; /* until `done` */
};

/* No thread starts before the first job. */
int pk_workers_new(struct event_base *loop, struct pk_workers **result);
void pk_workers_submit(struct pk_workers *workers, struct pk_job *job,
		       const struct pk_job_type *type);
/* Turns the loop until every job is done or late. After `patience`, the rest count as late. */
void pk_workers_drain(struct pk_workers *workers, uint64_t patience);
/* With a job left, it does nothing and returns false: what that uses must be left for the exit. */
bool pk_workers_free(struct pk_workers *workers);

/*
 * For a job that touches a filesystem which may never answer. Not even SIGKILL ends such a wait,
 * and a thread in it would keep the whole process, with its locks, from ever exiting. So `call`
 * runs in a process of its own that shares our memory, and has no descriptor of ours but `keep`.
 */
int pk_workers_call_apart(void (*call)(struct pk_job *job), struct pk_job *job, int keep);
