#include "monitor/sample.h"

#include <utlist.h>

#include "base/fs.h"
#include "host/cgroup.h"
#include "host/proc.h"
#include "monitor/round.h"
#include "sandbox/records.h"

#define RELAXED_INTERVAL PK_SEC
#define IDLE_INTERVAL_MAX (8 * PK_SEC)
/* Measuring takes at most this share of our time. */
#define DUTY 10

static bool is_sampled(const struct pk_limits *limits)
{
	return (limits->of[PK_RES_MEMORY] & limits->of[PK_RES_CPU] & limits->of[PK_RES_WALL]) !=
	       PK_UNLIMITED;
}

static bool needs_haste(const struct pk_sandbox *sandbox)
{
	const struct pk_policy *policy = sandbox->binding->policy;

	for (size_t i = 0; i < policy->tool_count; i++)
		if (is_sampled(&policy->tools[i].limits))
			return true;
	return is_sampled(&policy->limits) || PK_LOAD(sandbox->slot->untracked) ||
	       PK_LOAD(sandbox->slot->failed_forks);
}

static uint64_t sum_memory(const struct pk_buf *pids, bool exact)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < pk_pids_count(pids); i++)
		sum += pk_proc_memory(pk_pids_at(pids, i), exact);
	return sum;
}

/* Nobody dies of the quick figure, which counts twice what a fork shares. */
static uint64_t memory_of(const struct pk_buf *pids, uint64_t limit)
{
	uint64_t quick = sum_memory(pids, false);

	return quick > limit ? sum_memory(pids, true) : quick;
}

/* Leaves out the page cache, which the kernel takes back when it must. */
static uint64_t measure_memory(const struct pk_sandbox *sandbox)
{
	__autobuf struct pk_buf pids = {};
	uint64_t anon = 0, shmem = 0;
	char text[4096];

	if (pk_fs_read_small(sandbox->cgroup, "memory.stat", text, sizeof(text)) > 0 &&
	    pk_proc_number(text, "anon", &anon) && pk_proc_number(text, "shmem", &shmem)) {
		pk_fs_read_small(sandbox->cgroup, "memory.swap.current", text, sizeof(text));
		return anon + shmem + strtoull(text, NULL, 10);
	}
	pk_cgroup_processes(sandbox->cgroup, &pids);
	return memory_of(&pids, sandbox->binding->policy->limits.of[PK_RES_MEMORY]);
}

/* Returns whether it has run since the last look. */
static bool measure_cpu(struct pk_sandbox *sandbox)
{
	uint64_t *cpu = &sandbox->life.usage.of[PK_RES_CPU];
	uint64_t before = *cpu;
	uint64_t usec;

	/* The cgroup's count includes its earlier lives. */
	if (pk_cgroup_read_cpu(sandbox->cgroup, &sandbox->cpu_stat, &usec) == 0)
		*cpu = usec * PK_USEC - MIN(sandbox->slot->cpu_before, usec * PK_USEC);
	return *cpu != before;
}

/* Lets the hooks report a limit again once the use is back within it. */
static void read_account(struct pk_account *account, const struct pk_limits *limits,
			 struct pk_usage *usage)
{
	for (unsigned int i = 0; i < PK_COUNTED; i++) {
		int64_t used = PK_LOAD(account->used[i]);

		usage->of[i] = (uint64_t)MAX(used, 0);
		if (account->over >> i & 1 && usage->of[i] <= limits->of[i])
			__atomic_and_fetch(&account->over, ~(1U << i), __ATOMIC_SEQ_CST);
	}
}

/* The clock stands while the sandbox is empty. */
static uint64_t wall_time(struct pk_slot *slot)
{
	uint64_t since = PK_LOAD(pk_slot_whole(slot)->since);
	uint64_t until = PK_LOAD(slot->emptied) ?: pk_clock_now();
	uint64_t began = since + PK_LOAD(slot->idle);

	return since && until > began ? until - began : 0;
}

static void recount(struct pk_sandbox *sandbox, struct pk_usage *usage)
{
	__autobuf struct pk_buf pids = {};
	__autobuf struct pk_buf tids = {};

	pk_cgroup_processes(sandbox->cgroup, &pids);
	pk_cgroup_threads(sandbox->cgroup, &tids);
	usage->of[PK_RES_PROCESSES] = MAX(usage->of[PK_RES_PROCESSES], pk_pids_count(&pids));
	usage->of[PK_RES_TASKS] = MAX(usage->of[PK_RES_TASKS], pk_pids_count(&tids));
}

void pk_sample_counters(struct pk_sandbox *sandbox)
{
	struct pk_life *life = &sandbox->life;
	struct pk_usage *usage = &life->usage;
	struct pk_slot *slot = sandbox->slot;
	uint64_t denials;

	if (life->ended)
		return;
	read_account(pk_slot_whole(slot), &sandbox->binding->policy->limits, usage);
	if (PK_LOAD(slot->untracked))
		recount(sandbox, usage);
	usage->of[PK_RES_TASKS] += life->zombies;
	usage->of[PK_RES_WALL] = wall_time(slot);
	usage->of[PK_RES_FAILED_FORKS] = PK_LOAD(slot->failed_forks);

	denials = MAX(PK_LOAD(slot->denials), life->denials);
	sandbox->monitor->totals.denials += denials - life->denials;
	life->denials = denials;
	life->peak_processes = MAX(MAX(life->peak_processes, usage->of[PK_RES_PROCESSES]),
				   (uint64_t)slot->peak_processes);
	life->peak_tasks =
		MAX(MAX(life->peak_tasks, usage->of[PK_RES_TASKS]), (uint64_t)slot->peak_tasks);
}

static void feed_sample(struct pk_sandbox *sandbox, uint32_t tools, const struct pk_usage *usage)
{
	pk_sandbox_feed(sandbox, &(struct pk_event){.kind = PK_EVENT_SAMPLE,
						    .time = pk_clock_now(),
						    .count = 1,
						    .tools = tools,
						    .sample = *usage});
}

static void sample_tool(struct pk_sandbox *sandbox, size_t tool)
{
	const struct pk_limits *limits = &sandbox->binding->policy->tools[tool].limits;
	__autobuf struct pk_buf members = {};
	__autobuf struct pk_buf pids = {};
	struct pk_usage usage = {};

	read_account(&sandbox->slot->accounts[tool], limits, &usage);
	if (!usage.of[PK_RES_PROCESSES])
		return;
	usage.of[PK_RES_WALL] = pk_clock_now() - PK_LOAD(sandbox->slot->accounts[tool].since);
	if ((limits->of[PK_RES_MEMORY] & limits->of[PK_RES_CPU]) != PK_UNLIMITED)
		pk_cgroup_processes(sandbox->cgroup, &pids);

	for (size_t i = 0; i < pk_pids_count(&pids); i++) {
		uint32_t pid = pk_pids_at(&pids, i);
		struct pk_wire_process process;
		struct pk_proc proc;

		if (pk_slots_find_process(sandbox->monitor->sensor, pid, &process) < 0 ||
		    !(process.tools >> tool & 1) || pk_proc_read(pid, &proc) < 0)
			continue;
		usage.of[PK_RES_CPU] += proc.cpu;
		pk_buf_append(&members, &pid, sizeof(pid));
	}
	usage.of[PK_RES_MEMORY] = memory_of(&members, limits->of[PK_RES_MEMORY]);
	feed_sample(sandbox, 1U << tool, &usage);
}

/* Returns how many have been lost since the last call. */
static uint64_t record_losses(struct pk_sandbox *sandbox)
{
	uint64_t lost = __atomic_exchange_n(&sandbox->slot->lost, 0, __ATOMIC_SEQ_CST);

	if (!lost)
		return 0;
	sandbox->life.lost += lost;
	sandbox->life.lost_at = pk_clock_now();
	sandbox->monitor->totals.lost += lost;
	pk_records_gap(
		sandbox->monitor, sandbox, lost,
		sandbox->slot->untracked
			? "the table of processes is full, or the sandbox's events overran its share of the ring"
			: "the sandbox's events overran its share of the ring");
	return lost;
}

static uint64_t plan_next(struct pk_sandbox *sandbox, uint64_t began)
{
	uint64_t wall_limit = sandbox->binding->policy->limits.of[PK_RES_WALL];
	struct pk_life *life = &sandbox->life;
	uint64_t wall = life->usage.of[PK_RES_WALL];
	uint64_t now = pk_clock_now();
	bool haste = needs_haste(sandbox);
	uint64_t idle = now - MIN(life->busy_at, now);
	uint64_t interval = haste ? MIN(MAX(idle / 4, PK_TICK / 2), RELAXED_INTERVAL)
				  : MIN(MAX(idle, RELAXED_INTERVAL), IDLE_INTERVAL_MAX);

	if (wall <= wall_limit && life->usage.of[PK_RES_PROCESSES])
		interval = MIN(interval, wall_limit - wall);
	return now + MAX(interval, (now - began) * DUTY);
}

uint64_t pk_sample_take(struct pk_sandbox *sandbox)
{
	const struct pk_policy *policy = sandbox->binding->policy;
	struct pk_life *life = &sandbox->life;
	struct pk_usage *usage = &life->usage;
	uint64_t now = pk_clock_now();
	uint64_t lost;

	pk_sample_counters(sandbox);
	life->zombies = 0;
	if (PK_LOAD(sandbox->slot->ledger_entries) > PK_LEDGER_SHARE / 2)
		sandbox->monitor->reclaim_due = true;
	if (measure_cpu(sandbox)) {
		life->busy_at = sandbox->monitor->busy_at = now;
		usage->of[PK_RES_MEMORY] = measure_memory(sandbox);
		life->measured_at = usage->of[PK_RES_PROCESSES] ? now : 0;
		life->peak_memory = MAX(life->peak_memory, usage->of[PK_RES_MEMORY]);
	}

	/* An empty sandbox has nothing to kill. */
	if (usage->of[PK_RES_PROCESSES]) {
		feed_sample(sandbox, 0, usage);
		for (size_t tool = 0; tool < policy->tool_count; tool++)
			sample_tool(sandbox, tool);
	}
	lost = now - life->lost_at >= PK_SEC ? record_losses(sandbox) : 0;
	if (lost)
		pk_sandbox_feed(sandbox,
				&(struct pk_event){.kind = PK_EVENT_LOSS,
						   .time = now,
						   .count = (uint32_t)MIN(lost, UINT32_MAX)});
	return plan_next(sandbox, now);
}

void pk_sample_wake(struct pk_sandbox *sandbox, uint64_t now)
{
	struct pk_life *life = &sandbox->life;

	if (now <= life->busy_at)
		return;
	if (now - life->busy_at > 2 * PK_TICK) {
		uint64_t rested = needs_haste(sandbox) ? 0 : life->measured_at + RELAXED_INTERVAL;

		pk_round_visit_by(sandbox, MAX(now + PK_TICK / 2, rested));
	}
	life->busy_at = sandbox->monitor->busy_at = now;
}

void pk_sample_last(struct pk_sandbox *sandbox)
{
	struct pk_life *life = &sandbox->life;

	pk_sample_counters(sandbox);
	measure_cpu(sandbox);
	record_losses(sandbox);
	life->usage.of[PK_RES_MEMORY] = 0;
}

void pk_census_ask(struct pk_monitor *monitor)
{
	uint64_t now = pk_clock_now();

	if (!evtimer_pending(monitor->census, NULL))
		pk_loop_after(monitor->census, monitor->census_due - MIN(monitor->census_due, now));
}

void pk_census_take(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_monitor *monitor = context;
	__autobuf struct pk_buf parents = {};
	uint64_t began = pk_clock_now();
	struct pk_sandbox *sandbox;

	/* What exits during the census is counted twice, so that the bound stays a bound. */
	DL_FOREACH(monitor->sandboxes, sandbox)
		if (PK_LOAD(sandbox->slot->census_asked))
			PK_STORE(sandbox->slot->zombies, 0);

	pk_proc_zombie_parents(&parents);
	for (size_t i = 0; i < pk_pids_count(&parents); i++) {
		struct pk_wire_process parent;

		if (pk_slots_find_process(monitor->sensor, pk_pids_at(&parents, i), &parent) < 0)
			continue;
		sandbox = monitor->by_slot[parent.slot];
		if (sandbox && sandbox->life.number == parent.life && sandbox->slot->census_asked)
			sandbox->life.zombies++;
	}

	DL_FOREACH(monitor->sandboxes, sandbox) {
		if (!PK_LOAD(sandbox->slot->census_asked))
			continue;
		PK_ADD(sandbox->slot->zombies, (int64_t)sandbox->life.zombies);
		PK_STORE(sandbox->slot->census_asked, false);
		if (sandbox->life.engine && !sandbox->life.ended)
			pk_round_visit_by(sandbox, pk_sample_take(sandbox));
	}
	monitor->census_due = began + (pk_clock_now() - began) * DUTY;
}
