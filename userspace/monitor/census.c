#include "monitor/census.h"

#include "host/cgroup.h"
#include "host/proc.h"
#include "monitor/registry.h"
#include "sandbox/zombies.h"

/* Counting takes at most one part in so many of a core. */
#define DUTY 10

struct census {
	struct pk_job job;
	struct pk_monitor *monitor;
	struct pk_buf parents; /* each a struct pk_origin */
	int result;
};

static void count(struct pk_job *job)
{
	struct census *census = (struct census *)job;
	__autobuf struct pk_buf pids = {};
	struct pk_sensor *sensor = census->monitor->env.sensor;
	struct pk_wire_process self, parent;

	census->result = pk_proc_zombies(&pids);
	/* One that is still on file is still among the kernel's count of tasks. */
	for (size_t i = 0; i + 1 < pk_pids_count(&pids); i += 2)
		if (pk_slots_find_process(sensor, pk_pids_at(&pids, i + 1), &parent) == 0 &&
		    pk_slots_find_process(sensor, pk_pids_at(&pids, i), &self) < 0)
			pk_buf_append(&census->parents,
				      &(struct pk_origin){.life = parent.life, .slot = parent.slot},
				      sizeof(struct pk_origin));
}

static void end(struct pk_monitor *monitor, int result)
{
	for (struct pk_entry *entry = monitor->entries; entry; entry = entry->hh.next)
		monitor->census_asked |= pk_sandbox_census_end(entry->sandbox, result);
	monitor->census_out = false;
	if (monitor->census_asked)
		pk_census_ask(monitor);
}

static void on_late(struct pk_job *job)
{
	end(((struct census *)job)->monitor, -ETIMEDOUT);
}

static void on_counted(struct pk_job *job)
{
	__autofree struct census *census = (struct census *)job;
	__autobuf struct pk_buf parents = census->parents;
	struct pk_monitor *monitor = census->monitor;

	if (job->is_late)
		return;
	for (size_t at = 0; at < parents.len; at += sizeof(struct pk_origin)) {
		const struct pk_origin *parent = (const struct pk_origin *)(parents.data + at);
		struct pk_entry *entry = pk_registry_at(monitor, parent->slot);

		if (entry)
			pk_sandbox_census_add(entry->sandbox, parent->life);
	}
	monitor->census_due = job->submitted + job->cost * DUTY;
	end(monitor, parents.failed ? -ENOMEM : census->result);
}

void pk_census_ask(struct pk_monitor *monitor)
{
	monitor->census_asked = true;
	if (!monitor->census_out && !evtimer_pending(monitor->census_timer, NULL))
		pk_loop_after(monitor->census_timer,
			      monitor->census_due - MIN(monitor->census_due, pk_clock_now()));
}

void pk_census_take(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	static const struct pk_job_type type = {count, on_counted, on_late, 10 * PK_SEC, false};
	struct census *census = calloc(1, sizeof(*census));
	struct pk_monitor *monitor = context;

	monitor->census_asked = false;
	monitor->census_out = true;
	for (struct pk_entry *entry = monitor->entries; entry; entry = entry->hh.next)
		pk_sandbox_census_begin(entry->sandbox);
	if (!census) {
		end(monitor, -ENOMEM);
		return;
	}
	census->monitor = monitor;
	pk_workers_submit(monitor->env.workers, &census->job, &type);
}
