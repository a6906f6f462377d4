#include "monitor/upkeep.h"

#include <malloc.h>
#include <string.h>

#include "monitor/registry.h"
#include "sensor/ring.h"

#define MEASURE_HASTE (10 * PK_MSEC)
/* Measuring open files takes at most one part in so many of a core, and in haste in so many. */
#define MEASURE_DUTY 200
#define MEASURE_HASTE_DUTY 10
#define BUSY_FOR (2 * PK_SEC)
#define SWEEP_INTERVAL PK_SEC
#define RECLAIM_INTERVAL (60 * PK_SEC)

static bool is_busy(const struct pk_monitor *monitor)
{
	return pk_clock_now() < monitor->env.busy_at + BUSY_FOR;
}

static void measure(struct pk_job *job)
{
	struct pk_upkeep_job *task = (struct pk_upkeep_job *)job;

	task->haste = pk_slots_measure_files(task->monitor->env.sensor);
}

static void on_measured(struct pk_job *job)
{
	struct pk_upkeep_job *task = (struct pk_upkeep_job *)job;
	struct pk_monitor *monitor = TAKE_PTR(task->monitor);

	task->due = pk_clock_now() + MIN(job->cost * MEASURE_DUTY, PK_SEC / 2);
	if (task->haste && is_busy(monitor) && event_pending(monitor->tick, EV_TIMEOUT, NULL))
		pk_loop_after(monitor->measure_timer,
			      MAX(MEASURE_HASTE, job->cost * MEASURE_HASTE_DUTY));
}

void pk_upkeep_measure(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	static const struct pk_job_type type = {.work = measure, .done = on_measured};
	struct pk_monitor *monitor = context;

	if (PK_TAKE(monitor->measure.monitor, monitor) == NULL)
		pk_workers_submit(monitor->env.workers, &monitor->measure.job, &type);
}

static void sweep(struct pk_job *job)
{
	struct pk_upkeep_job *task = (struct pk_upkeep_job *)job;

	pk_tables_sweep(task->monitor->env.sensor);
	if (task->reclaim)
		pk_slots_reclaim(task->monitor->env.sensor);
	/* By itself, free() gives back only the end of the heap. */
	if (task->trim)
		malloc_trim(0);
}

static void on_swept(struct pk_job *job)
{
	((struct pk_upkeep_job *)job)->monitor = NULL;
}

static void start_sweep(struct pk_monitor *monitor, uint64_t now)
{
	static const struct pk_job_type type = {.work = sweep, .done = on_swept, .routine = true};
	struct pk_upkeep_job *task = &monitor->sweep;
	size_t count = HASH_COUNT(monitor->entries);

	if (PK_TAKE(task->monitor, monitor))
		return;
	task->trim = PK_TAKE(monitor->trim_due, false) || 2 * count < monitor->entry_peak;
	if (task->trim)
		monitor->entry_peak = count;
	task->reclaim = now - monitor->reclaimed_at >
			(monitor->env.reclaim_due ? RECLAIM_INTERVAL / 30 : RECLAIM_INTERVAL);
	if (task->reclaim) {
		monitor->env.reclaim_due = false;
		monitor->reclaimed_at = now;
	}
	pk_workers_submit(monitor->env.workers, &task->job, &type);
}

static void grow(struct pk_job *job)
{
	struct pk_upkeep_job *task = (struct pk_upkeep_job *)job;

	task->result = pk_slots_grow(task->monitor->env.sensor);
}

static void on_grown(struct pk_job *job)
{
	struct pk_upkeep_job *task = (struct pk_upkeep_job *)job;
	struct pk_monitor *monitor = TAKE_PTR(task->monitor);

	if (task->result < 0 && !task->due)
		pk_log("warning: cannot make room for more sandboxes: %s", strerror(-task->result));
	monitor->env.totals.failures += task->result < 0;
	task->due = task->result < 0 ? pk_clock_now() + PK_SEC : 0;
	monitor->listing.wanted |= monitor->waiting_count && task->result == 0;
}

static void grow_if_due(struct pk_monitor *monitor, uint64_t now)
{
	static const struct pk_job_type type = {.work = grow, .done = on_grown};

	if (pk_slots_are_short(monitor->env.sensor) && now >= monitor->growth.due &&
	    PK_TAKE(monitor->growth.monitor, monitor) == NULL)
		pk_workers_submit(monitor->env.workers, &monitor->growth.job, &type);
}

static void report_skipped(struct pk_monitor *monitor)
{
	uint64_t skipped = pk_sensor_skipped(monitor->env.sensor);
	uint64_t before = PK_TAKE(monitor->skipped, skipped);

	if (skipped > before)
		pk_sandbox_gap(
			&monitor->env, NULL, skipped - before,
			"the kernel skipped hooks that it had preempted, for processes in or out of any sandbox");
}

bool pk_upkeep_tick(struct pk_monitor *monitor)
{
	uint64_t now = pk_clock_now();

	grow_if_due(monitor, now);
	if (is_busy(monitor) && now >= monitor->measure.due &&
	    !evtimer_pending(monitor->measure_timer, NULL))
		pk_loop_after(monitor->measure_timer, 0);
	if (now < monitor->sweep.due)
		return false;
	monitor->sweep.due = now + SWEEP_INTERVAL;
	pk_sensor_tend(monitor->env.sensor);
	pk_ring_checkpoint(monitor->env.sensor);
	report_skipped(monitor);
	start_sweep(monitor, now);
	return true;
}
