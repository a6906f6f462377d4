#include "monitor/monitor.h"

#include <malloc.h>
#include <utlist.h>

#include "base/fs.h"
#include "base/hash.h"
#include "engine/stream.h"
#include "monitor/members.h"
#include "monitor/round.h"
#include "monitor/sample.h"
#include "monitor/verdict.h"
#include "monitor/watch.h"
#include "sandbox/records.h"
#include "sensor/guards.h"
#include "sensor/prove.h"
#include "sensor/tables.h"

/* No more at a time, so that timers and signals get their turn however fast events come. */
#define DRAIN_BATCH 256
/* More than the ring holds. */
#define DRAIN_ALL (1 << 16)
/* While events keep coming, routine ones wait this long at most, and wake nobody. */
#define POLL_INTERVAL (10 * PK_MSEC)
#define MEASURE_HASTE (10 * PK_MSEC)
/* Measuring open files takes at most one part in so many of our time, and in haste in so many. */
#define MEASURE_DUTY 200
#define MEASURE_HASTE_DUTY 10
#define BUSY_FOR (2 * PK_SEC)
#define CHORE_INTERVAL PK_SEC
#define RECLAIM_INTERVAL (60 * PK_SEC)

static void on_record(void *context, const struct pk_wire_record *record, size_t size)
{
	struct pk_monitor *monitor = context;
	struct pk_slot *slot = pk_sensor_slot(monitor->sensor, record->slot);
	struct pk_sandbox *sandbox = slot ? pk_watch_claim(monitor, slot) : NULL;

	if (sandbox)
		pk_sandbox_take_record(sandbox, record, size);
}

bool pk_monitor_drain(struct pk_monitor *monitor)
{
	if (pk_sensor_drain(monitor->sensor, DRAIN_BATCH) < DRAIN_BATCH)
		return true;
	pk_loop_after(monitor->poll, 0);
	return false;
}

static void on_ring(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_monitor *monitor = context;

	pk_sensor_drain(monitor->sensor, DRAIN_BATCH);
	if (!evtimer_pending(monitor->poll, NULL))
		pk_loop_after(monitor->poll, POLL_INTERVAL);
}

static void on_poll(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_monitor *monitor = context;
	unsigned int taken = pk_sensor_drain(monitor->sensor, DRAIN_BATCH);

	/* Whatever slips in as the flag falls is found by the next tick. */
	PK_STORE(monitor->shared->polling, taken > 0);
	if (taken)
		pk_loop_after(monitor->poll, taken == DRAIN_BATCH ? 0 : POLL_INTERVAL);
}

static bool is_busy(const struct pk_monitor *monitor)
{
	return pk_clock_now() < monitor->busy_at + BUSY_FOR;
}

static void on_measure(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_monitor *monitor = context;
	uint64_t cost = pk_clock_read(CLOCK_THREAD_CPUTIME_ID);
	bool haste = pk_slots_measure_files(monitor->sensor);

	cost = pk_clock_read(CLOCK_THREAD_CPUTIME_ID) - cost;
	monitor->measure_due = pk_clock_now() + MIN(cost * MEASURE_DUTY, PK_SEC / 2);
	if (haste && is_busy(monitor))
		pk_loop_after(monitor->measure, MAX(MEASURE_HASTE, cost * MEASURE_HASTE_DUTY));
}

static void list_policies(struct pk_monitor *monitor, bool in_use[PK_POLICIES_MAX])
{
	for (size_t i = 0; i < PK_POLICIES_MAX; i++)
		in_use[i] = i == PK_POLICY_BUILT_IN || monitor->bindings[i].policy;
	pk_slots_policies_in_use(monitor->sensor, in_use);
}

static void report_skipped(struct pk_monitor *monitor)
{
	uint64_t skipped = pk_sensor_skipped(monitor->sensor);
	uint64_t before = PK_TAKE(monitor->skipped, skipped);

	if (skipped > before)
		pk_records_gap(
			monitor, NULL, skipped - before,
			"the kernel skipped hooks that it had preempted, for processes in or out of any sandbox");
}

static void do_chores(struct pk_monitor *monitor, uint64_t now)
{
	bool in_use[PK_POLICIES_MAX];

	monitor->chores_due = now + CHORE_INTERVAL;
	list_policies(monitor, in_use);
	pk_guards_keep_named(monitor->sensor, in_use);
	pk_sensor_tend(monitor->sensor);
	report_skipped(monitor);
	if (monitor->unadopted)
		pk_watch_scan(monitor);
	/* By itself, free() gives back only the end of the heap. */
	if (PK_TAKE(monitor->trim_due, false) ||
	    2 * monitor->sandbox_count < monitor->sandbox_peak) {
		monitor->sandbox_peak = monitor->sandbox_count;
		malloc_trim(0);
	}
	if (now - monitor->reclaimed_at >
	    (monitor->reclaim_due ? RECLAIM_INTERVAL / 30 : RECLAIM_INTERVAL)) {
		monitor->reclaim_due = false;
		monitor->reclaimed_at = now;
		pk_slots_reclaim(monitor->sensor);
	}
}

static void on_tick(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_monitor *monitor = context;
	uint64_t missed = PK_LOAD(monitor->shared->missed_notes);
	bool caught_up = pk_monitor_drain(monitor);
	uint64_t now;

	if (PK_TAKE(monitor->missed_notes, missed) != missed ||
	    PK_LOAD(monitor->shared->turned_away))
		pk_watch_scan(monitor);
	pk_round_make(monitor, caught_up);

	now = pk_clock_now();
	if (is_busy(monitor) && now >= monitor->measure_due &&
	    !evtimer_pending(monitor->measure, NULL))
		pk_loop_after(monitor->measure, 0);
	if (now >= monitor->chores_due)
		do_chores(monitor, now);
}

static int make_loop(struct pk_monitor *monitor)
{
	struct event_config *config = event_config_new();
	struct event_base *loop;

	if (!config)
		return -ENOMEM;
	event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER |
					      EVENT_BASE_FLAG_NO_CACHE_TIME |
					      EVENT_BASE_FLAG_IGNORE_ENV);
	monitor->loop = loop = event_base_new_with_config(config);
	event_config_free(config);
	if (!loop)
		return -ENOMEM;

	monitor->ring = event_new(loop, pk_sensor_ring_fd(monitor->sensor), EV_READ | EV_PERSIST,
				  on_ring, monitor);
	monitor->tick = event_new(loop, -1, EV_PERSIST, on_tick, monitor);
	monitor->poll = evtimer_new(loop, on_poll, monitor);
	monitor->measure = evtimer_new(loop, on_measure, monitor);
	monitor->census = evtimer_new(loop, pk_census_take, monitor);
	return monitor->ring && monitor->tick && monitor->poll && monitor->measure &&
			       monitor->census
		       ? 0
		       : -ENOMEM;
}

int pk_monitor_new(const struct pk_monitor_config *config, struct pk_monitor **result,
		   struct pk_error *error)
{
	__cleanup(pk_monitor_freep) struct pk_monitor *monitor = calloc(1, sizeof(*monitor));
	struct pk_sensor_config sensor = {.sandboxes = config->sandboxes,
					  .processes = config->processes,
					  .pins = config->pins,
					  .on_record = on_record,
					  .context = monitor,
					  .only_policy = config->only_policy,
					  .hooks = config->hooks};
	char boot[64];
	int r;

	if (!monitor)
		return pk_fail(error, -ENOMEM, "out of memory");
	monitor->config = *config;
	r = pk_sensor_open(&sensor, &monitor->sensor, error);
	if (r == 0)
		r = pk_prove_or_fail(monitor->sensor,
				     config->sandboxes > 1 ? PK_PROOF_THOROUGH : PK_PROOF_QUICK,
				     error);
	if (r < 0)
		return r;
	monitor->shared = pk_sensor_shared(monitor->sensor);
	monitor->by_slot = calloc(pk_sensor_slot_count(monitor->sensor), sizeof(void *));
	monitor->due = calloc(pk_sensor_slot_count(monitor->sensor), sizeof(*monitor->due));
	if (!monitor->by_slot || !monitor->due || make_loop(monitor) < 0)
		return pk_fail(error, -ENOMEM, "out of memory");

	pk_resolv_read_own(&monitor->resolv);
	pk_fs_read_small(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof(boot));
	monitor->boot[0] = pk_hash_keyed(monitor->boot, boot, strlen(boot));
	*result = TAKE_PTR(monitor);
	return 0;
}

void pk_monitor_free(struct pk_monitor *monitor)
{
	struct pk_sandbox *sandbox, *next;

	if (!monitor)
		return;
	DL_FOREACH_SAFE(monitor->sandboxes, sandbox, next) {
		if (sandbox->life.engine)
			pk_engine_flush_stream(sandbox->life.engine);
		pk_sandbox_free(sandbox);
	}
	pk_watch_free_all(monitor);
	for (size_t i = 0; i < ARRAY_SIZE(monitor->bindings); i++)
		pk_monitor_unbind(&monitor->bindings[i]);

	event_freep(&monitor->ring);
	event_freep(&monitor->tick);
	event_freep(&monitor->poll);
	event_freep(&monitor->measure);
	event_freep(&monitor->census);
	event_base_freep(&monitor->loop);
	pk_sensor_close(monitor->sensor);
	free(monitor->by_slot);
	free(monitor->due);
	free(monitor);
}

int pk_monitor_bind(struct pk_monitor *monitor, struct pk_policy *policy,
		    struct pk_binding **binding, struct pk_error *error)
{
	bool in_use[PK_POLICIES_MAX];
	uint32_t number = 0;
	int r;

	list_policies(monitor, in_use);
	while (number < PK_POLICIES_MAX && in_use[number])
		number++;
	if (number == PK_POLICIES_MAX)
		return pk_fail(
			error, -ENOSPC,
			"cannot install the policy %s: the kernel holds at most %d at a time",
			policy->name, PK_POLICIES_MAX - 1);

	r = pk_tables_install(monitor->sensor, number, policy, &monitor->resolv);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot install the policy %s in the kernel",
				     policy->name);
	monitor->bindings[number] = (struct pk_binding){pk_policy_ref(policy), number};
	monitor->trim_due = true;
	*binding = &monitor->bindings[number];
	return 0;
}

void pk_monitor_unbind(struct pk_binding *binding)
{
	pk_policy_unrefp(&binding->policy);
	binding->policy = NULL;
}

void pk_monitor_catch_up(struct pk_monitor *monitor)
{
	pk_sensor_drain(monitor->sensor, DRAIN_ALL);
}

int pk_monitor_start(struct pk_monitor *monitor, struct pk_error *error)
{
	struct pk_sandbox *sandbox, *next;

	if (event_add(monitor->ring, NULL) < 0 || pk_loop_after(monitor->tick, PK_TICK) < 0)
		return pk_fail(error, -ENOMEM, "cannot start the event loop");

	pk_sensor_activate(monitor->sensor);
	monitor->missed_notes = PK_LOAD(monitor->shared->missed_notes);
	monitor->reclaimed_at = pk_clock_now();
	pk_watch_scan(monitor);
	pk_watch_drop_others(monitor);
	pk_sensor_retire_others(monitor->sensor);

	if (pk_sensor_inherited(monitor->sensor))
		pk_records_gap(
			monitor, NULL, 0,
			"the daemon was down: the gate and the tripwires held, but scores and the rules' counts "
			"start again from the events that the kernel could keep");
	pk_verdict_recover(monitor);
	pk_monitor_catch_up(monitor);

	monitor->started = true;
	DL_FOREACH_SAFE(monitor->sandboxes, sandbox, next) {
		if (!sandbox->life.ended && !sandbox->slot->removed)
			pk_members_adopt(sandbox);
		pk_sandbox_review(sandbox);
	}
	return 0;
}
