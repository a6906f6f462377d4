#include "sandbox/kill.h"

#include "host/cgroup.h"

/* A task in uninterruptible sleep, or with much memory to give back, takes its time. */
#define PATIENCE (10 * PK_SEC)

struct pk_kill {
	int cgroup;
	uint64_t started;
	bool overdue;
	struct event *timer;
	pk_kill_fn *done;
	void *context;
};

/*
 * The kernel holds back notice of an empty cgroup for up to 10 ms, so we look for ourselves. Most
 * are empty at the first look, and an earlier one would take a CPU from the tasks that are dying.
 */
static uint64_t next_look(uint64_t started)
{
	return MIN(MAX((pk_clock_now() - started) / 4, PK_MSEC), PK_SEC);
}

/* A task may have been forked or moved in since the last signal. */
static bool look_and_kill(int cgroup)
{
	if (!pk_cgroup_is_populated(cgroup))
		return true;
	pk_cgroup_kill(cgroup);
	return false;
}

static void on_timer(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_kill *kill = context;

	if (look_and_kill(kill->cgroup)) {
		kill->done(kill->context, true);
		return;
	}
	pk_loop_after(kill->timer, next_look(kill->started));
	if (!kill->overdue && pk_clock_now() - kill->started > PATIENCE) {
		kill->overdue = true;
		kill->done(kill->context, false);
	}
}

int pk_kill_start(struct event_base *loop, int cgroup, pk_kill_fn *done, void *context,
		  struct pk_kill **result)
{
	struct pk_kill *kill;

	pk_cgroup_kill(cgroup);
	kill = calloc(1, sizeof(*kill));
	if (!kill)
		return -ENOMEM;
	*kill = (struct pk_kill){
		.cgroup = cgroup, .started = pk_clock_now(), .done = done, .context = context};
	kill->timer = evtimer_new(loop, on_timer, kill);
	if (!kill->timer || pk_loop_after(kill->timer, next_look(kill->started)) < 0) {
		pk_kill_free(kill);
		return -ENOMEM;
	}
	*result = kill;
	return 0;
}

void pk_kill_free(struct pk_kill *kill)
{
	if (kill)
		event_freep(&kill->timer);
	free(kill);
}

bool pk_kill_and_wait(int cgroup)
{
	uint64_t started = pk_clock_now();

	while (!look_and_kill(cgroup)) {
		if (pk_clock_now() - started > PATIENCE)
			return false;
		usleep((useconds_t)(MIN(next_look(started), 100 * PK_MSEC) / PK_USEC));
	}
	return true;
}
