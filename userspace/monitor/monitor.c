#include "monitor/monitor.h"

#include <string.h>

#include "base/fs.h"
#include "host/cgroup.h"
#include "monitor/census.h"
#include "monitor/children.h"
#include "monitor/registry.h"
#include "monitor/takeover.h"
#include "monitor/traces.h"
#include "monitor/upkeep.h"
#include "monitor/waiters.h"
#include "monitor/watch.h"
#include "sandbox/events.h"
#include "sensor/prove.h"
#include "sensor/ring.h"

/* No more at a time, so that timers and signals get their turn however fast events come. */
#define DRAIN_BATCH 256
/* More than the ring holds. */
#define DRAIN_ALL (1 << 16)
/* While events keep coming, routine ones wait this long at most, and wake nobody. */
#define POLL_INTERVAL (10 * PK_MSEC)
/* A round asks the workers for no more time than this, and the next goes on from there. */
#define ROUND_MAX (PK_TICK / 2)
/* A slow sandbox rests by itself, and must not take the turns of the others too. */
#define VISIT_COST_MAX (2 * PK_MSEC)
#define STOP_PATIENCE (500 * PK_MSEC)

PK_DEFINE_CLEANUP(struct pk_monitor *, pk_monitor_free)

static void on_record(void *context, const struct pk_wire_record *record, size_t size,
		      struct pk_ring_place place)
{
	struct pk_monitor *monitor = context;
	struct pk_entry *entry =
		pk_registry_at(monitor, record->slot) ?: pk_children_claim(monitor, record->slot);

	if (record->fact.kind == PK_NOTE_WATCH)
		event_active(monitor->removal, 0, 0);
	if (!entry)
		return;
	if (record->fact.kind == PK_NOTE_REMOVED) {
		/* It may be of the slot's last sandbox, whose successor's events are yet to come.
		 */
		if (record->life !=
		    PK_LOAD(pk_sensor_slot(monitor->env.sensor, record->slot)->life))
			return;
		pk_buf_append(&monitor->removed, &record->slot, sizeof(record->slot));
		event_active(monitor->removal, 0, 0);
	} else if (record->fact.kind == PK_NOTE_CENSUS) {
		pk_census_ask(monitor);
	} else if (pk_sandbox_take_record(entry->sandbox, record, size, place)) {
		pk_sandbox_follow_up(entry->sandbox, record, size);
	}
}

/* Deals with some of what the hooks have reported, and returns whether that was all. */
static bool drain(struct pk_monitor *monitor)
{
	if (pk_ring_drain(monitor->env.sensor, DRAIN_BATCH) < DRAIN_BATCH)
		return true;
	pk_loop_after(monitor->poll, 0);
	return false;
}

void pk_monitor_catch_up(struct pk_monitor *monitor)
{
	pk_ring_drain(monitor->env.sensor, DRAIN_ALL);
}

static void on_ring(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_monitor *monitor = context;

	pk_ring_drain(monitor->env.sensor, DRAIN_BATCH);
	if (!evtimer_pending(monitor->poll, NULL))
		pk_loop_after(monitor->poll, POLL_INTERVAL);
}

static void on_poll(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_monitor *monitor = context;
	unsigned int taken = pk_ring_drain(monitor->env.sensor, DRAIN_BATCH);

	/* Whatever slips in as the flag falls is found by the next tick. */
	PK_STORE(monitor->env.shared->polling, taken > 0);
	if (taken)
		pk_loop_after(monitor->poll, taken == DRAIN_BATCH ? 0 : POLL_INTERVAL);
}

/* The note of a removal comes after all the sandbox's events. */
static void on_removal(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_monitor *monitor = context;
	__autobuf struct pk_buf slots = PK_TAKE(monitor->removed, (struct pk_buf){});

	for (size_t at = 0; at < slots.len; at += sizeof(uint32_t)) {
		struct pk_entry *entry = pk_registry_at(monitor, *(uint32_t *)(slots.data + at));

		if (entry)
			pk_registry_review(monitor, entry, true);
		drain(monitor);
	}
	pk_watch_attend(monitor, slots.len);
}

/* Samples and reviews the sandboxes that are due. */
static void make_round(struct pk_monitor *monitor, bool caught_up)
{
	struct pk_sandbox_env *env = &monitor->env;
	uint32_t count = pk_slots_used(env->sensor);
	uint64_t began = pk_clock_now();
	struct pk_entry *entry;
	uint64_t asked = 0;

	for (uint32_t i = 0; PK_LOAD(env->shared->contained) && i < count; i++)
		if (PK_LOAD(pk_sensor_slot(env->sensor, i)->contained) &&
		    (entry = pk_registry_at(monitor, i)))
			pk_registry_review(monitor, entry, caught_up);

	for (uint32_t left = count; left && asked + pk_clock_now() - began < ROUND_MAX;) {
		uint32_t i = monitor->round_at < count ? monitor->round_at : 0;

		while (--left && i + 1 < count && (env->due[i] > began || !monitor->by_slot[i]))
			i++;
		monitor->round_at = i + 1;
		entry = env->due[i] <= began ? pk_registry_at(monitor, i) : NULL;
		if (!entry)
			continue;
		asked += MIN(pk_sandbox_visit(entry->sandbox), VISIT_COST_MAX);
		pk_registry_review(monitor, entry, caught_up);
		/* An offence must not wait for the turns of a thousand others. */
		caught_up = drain(monitor);
	}
}

/* No round comes to those that have no slot, or whose slot the hooks may take. */
static void review_the_rest(struct pk_monitor *monitor)
{
	struct pk_entry *entry, *next;

	HASH_ITER(hh, monitor->entries, entry, next)
		if (entry->slot == PK_NO_SLOT || monitor->env.due[entry->slot] == UINT64_MAX)
			pk_registry_review(monitor, entry, drain(monitor));
}

static void on_tick(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_monitor *monitor = context;
	const struct pk_observer *observer = &monitor->env.observer;
	bool caught_up = drain(monitor);
	bool is_second;

	if (caught_up && observer->on_caught_up)
		observer->on_caught_up(observer->context);
	make_round(monitor, caught_up);
	is_second = pk_upkeep_tick(monitor);
	pk_watch_tick(monitor, is_second);
	if (is_second)
		review_the_rest(monitor);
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
	monitor->env.loop = loop = event_base_new_with_config(config);
	event_config_free(config);
	if (!loop)
		return -ENOMEM;
	monitor->ring = event_new(loop, pk_ring_fd(monitor->env.sensor), EV_READ | EV_PERSIST,
				  on_ring, monitor);
	monitor->tick = event_new(loop, -1, EV_PERSIST, on_tick, monitor);
	monitor->poll = evtimer_new(loop, on_poll, monitor);
	monitor->removal = evtimer_new(loop, on_removal, monitor);
	monitor->waiting = evtimer_new(loop, pk_waiters_check, monitor);
	monitor->measure_timer = evtimer_new(loop, pk_upkeep_measure, monitor);
	monitor->census_timer = evtimer_new(loop, pk_census_take, monitor);
	if (!monitor->ring || !monitor->tick || !monitor->poll || !monitor->removal ||
	    !monitor->waiting || !monitor->measure_timer || !monitor->census_timer)
		return -ENOMEM;
	return pk_workers_new(loop, &monitor->env.workers);
}

static int make_env(struct pk_monitor *monitor, struct pk_error *error)
{
	struct pk_sandbox_env *env = &monitor->env;
	uint32_t slots = pk_sensor_slot_count(env->sensor);
	char boot[64] = "";
	int r;

	env->shared = pk_sensor_shared(env->sensor);
	env->due = calloc(slots, sizeof(*env->due));
	monitor->by_slot = calloc(slots, sizeof(*monitor->by_slot));
	r = monitor->by_slot && env->due ? make_loop(monitor) : -ENOMEM;
	r = r ?: pk_cgroup_mount_point(env->cgroup_mount);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot start the monitor");
	pk_resolv_read_own(&env->resolv);
	pk_fs_read_small(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof(boot));
	env->boot[0] = pk_hash_keyed(env->boot, boot, strlen(boot));
	return env->journal ? pk_takeover_open(monitor, error) : 0;
}

int pk_monitor_new(const struct pk_monitor_config *config, struct pk_monitor **result,
		   struct pk_error *error)
{
	__cleanup(pk_monitor_freep) struct pk_monitor *monitor = malloc(sizeof(*monitor));
	struct pk_sensor_config sensor = {.sandboxes = config->sandboxes,
					  .processes = config->processes,
					  .fleet = config->fleet,
					  .pins = config->pins,
					  .on_record = on_record,
					  .context = monitor,
					  .only_policy = config->only_policy,
					  .hooks = config->hooks};
	int r;

	if (!monitor)
		return pk_fail(error, -ENOMEM, "out of memory");
	*monitor = (struct pk_monitor){.config = *config,
				       .env = {.observer = config->observer,
					       .made_at = pk_clock_now(),
					       .reuses_cgroups = config->fleet,
					       .journal = config->journal,
					       .journal_dir = config->journal_dir,
					       .saved_dir = -1}};
	r = pk_sensor_open(&sensor, &monitor->env.sensor, error);
	if (r == 0)
		r = pk_prove_or_fail(monitor->env.sensor,
				     config->fleet ? PK_PROOF_THOROUGH : PK_PROOF_QUICK, error);
	r = r ?: make_env(monitor, error);
	if (r < 0)
		return r;
	*result = TAKE_PTR(monitor);
	return 0;
}

bool pk_monitor_stop(struct pk_monitor *monitor)
{
	struct pk_sandbox_env *env = monitor ? &monitor->env : NULL;

	if (!env || !env->workers)
		return true;
	pk_waiters_free(monitor);
	pk_traces_close(monitor);
	if (env->started) {
		/* From here on, what the hooks report is for the next daemon. */
		event_del(monitor->ring);
		event_del(monitor->tick);
		event_del(monitor->poll);
	}
	pk_workers_drain(env->workers, STOP_PATIENCE);
	if (env->started && env->journal)
		pk_takeover_hand_over(monitor);
	if (!pk_workers_free(env->workers))
		return false;
	env->workers = NULL;
	return true;
}

void pk_monitor_free(struct pk_monitor *monitor)
{
	struct pk_sandbox_env *env = monitor ? &monitor->env : NULL;

	if (!monitor || !pk_monitor_stop(monitor))
		return;
	pk_registry_free(monitor);
	pk_watch_free_all(monitor);
	event_freep(&monitor->ring);
	event_freep(&monitor->tick);
	event_freep(&monitor->poll);
	event_freep(&monitor->removal);
	event_freep(&monitor->waiting);
	event_freep(&monitor->measure_timer);
	event_freep(&monitor->census_timer);
	event_base_freep(&env->loop);
	pk_sensor_close(env->sensor);
	pk_closep(&env->saved_dir);
	pk_buf_release(&env->recent_ids);
	pk_buf_release(&monitor->removed);
	free(monitor->by_slot);
	free(env->due);
	free(monitor);
}

struct pk_sandbox_env *pk_monitor_env(struct pk_monitor *monitor)
{
	return &monitor->env;
}

void pk_monitor_configure(struct pk_monitor *monitor, uint32_t kills_per_minute, bool fail_open)
{
	struct pk_sandbox_env *env = &monitor->env;

	env->fail_open = fail_open;
	env->kills_per_minute = kills_per_minute;
	PK_STORE(env->shared->no_kills_until,
		 pk_kill_cap_until(&env->shared->recent_kills, kills_per_minute));
	monitor->trim_due = true;
}

int pk_monitor_start(struct pk_monitor *monitor, const struct pk_binding *binding,
		     struct pk_error *error)
{
	struct pk_sandbox_env *env = &monitor->env;
	struct pk_entry *entry, *next;
	int r;

	if (event_add(monitor->ring, NULL) < 0 || pk_loop_after(monitor->tick, PK_TICK) < 0)
		return pk_fail(error, -ENOMEM, "cannot start the event loop");
	monitor->reclaimed_at = pk_clock_now();
	monitor->sweep.due = monitor->reclaimed_at + PK_SEC;

	pk_children_claim_all(monitor);
	pk_sensor_activate(env->sensor);
	pk_ring_resume(env->sensor, !env->all_was_saved);
	r = pk_watch_start(monitor, error);
	if (r < 0)
		return r;
	pk_sensor_retire_others(env->sensor);
	if (!env->journal) {
		env->started = true;
		return 0;
	}
	pk_takeover_report(monitor);
	pk_takeover_end_others(monitor, binding);
	env->started = true;
	pk_buf_release(&env->recent_ids);

	pk_monitor_catch_up(monitor);
	HASH_ITER(hh, monitor->entries, entry, next) {
		pk_sandbox_start(entry->sandbox, entry->is_new, 0);
		pk_registry_review(monitor, entry, drain(monitor));
	}
	/* The hooks ask only once, and the last daemon may have heard them and stopped. */
	for (uint32_t i = 0; i < pk_slots_used(env->sensor); i++)
		if (PK_LOAD(pk_sensor_slot(env->sensor, i)->census_asked))
			pk_census_ask(monitor);
	return 0;
}

void pk_monitor_for_each(struct pk_monitor *monitor,
			 void (*visit)(void *context, struct pk_sandbox *sandbox), void *context)
{
	for (struct pk_entry *entry = monitor->entries; entry; entry = entry->hh.next) {
		visit(context, entry->sandbox);
		drain(monitor);
	}
}

struct pk_sandbox *pk_monitor_find(const struct pk_monitor *monitor, uint64_t cgroup_id)
{
	struct pk_entry *entry = pk_registry_find(monitor, cgroup_id);

	return entry ? entry->sandbox : NULL;
}

struct pk_sandbox *pk_monitor_find_slot(struct pk_monitor *monitor, uint32_t slot)
{
	struct pk_entry *entry = pk_registry_at(monitor, slot);

	return entry ? entry->sandbox : NULL;
}

size_t pk_monitor_count(const struct pk_monitor *monitor)
{
	return HASH_COUNT(monitor->entries);
}
