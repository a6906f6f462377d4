/*
 * A sample has two jobs. The first reads the cgroup's own counts. The second, where those are not
 * enough, walks its processes: that can be slow, or hang, and the first goes on without it.
 */
#include "sandbox/sample.h"

#include <string.h>

#include "base/fs.h"
#include "host/cgroup.h"
#include "host/proc.h"
#include "sandbox/events.h"
#include "sandbox/memory.h"
#include "sandbox/records.h"
#include "sandbox/save.h"
#include "sandbox/usage.h"

#define RELAXED_INTERVAL PK_SEC
#define IDLE_INTERVAL_MAX (8 * PK_SEC)
#define DEADLINE (10 * PK_SEC)
/* Measuring one sandbox takes at most one part in so many of a core. */
#define DUTY 10

struct reading {
	struct pk_sandbox_job base;
	int cpu_stat;	   /* the sandbox's, for as long as this takes */
	uint64_t cpu_usec; /* as last read, and then as read now */
	bool may_hold;
	bool has_run;
	bool has_memory; /* from the memory controller */
	uint64_t memory;
	int result;
};

struct walk {
	struct pk_sandbox_job base;
	struct pk_policy *policy;
	bool for_memory;
	bool for_counts;
	uint32_t for_tools;
	uint64_t shared_memory;
	struct pk_usage usage[PK_TOOLS_MAX + 1]; /* by scope */
	int result;
};

static bool is_sampled(const struct pk_limits *limits)
{
	return (limits->of[PK_RES_MEMORY] & limits->of[PK_RES_CPU] & limits->of[PK_RES_WALL]) !=
	       PK_UNLIMITED;
}

static bool needs_haste(const struct pk_sandbox *sandbox)
{
	const struct pk_policy *policy = sandbox->binding.policy;

	for (size_t i = 0; i < policy->tool_count; i++)
		if (is_sampled(&policy->tools[i].limits))
			return true;
	return is_sampled(&policy->limits) || PK_LOAD(sandbox->slot->untracked) ||
	       PK_LOAD(sandbox->slot->failed_forks);
}

static uint64_t interval_of(const struct pk_sandbox *sandbox)
{
	uint64_t wall_limit = sandbox->binding.policy->limits.of[PK_RES_WALL];
	const struct pk_incarnation *now = &sandbox->now;
	uint64_t wall = now->usage.of[PK_RES_WALL];
	uint64_t time = pk_clock_now();
	uint64_t idle = time - MIN(now->busy_at, time);
	uint64_t interval = needs_haste(sandbox)
				    ? MIN(MAX(idle / 4, PK_TICK / 2), RELAXED_INTERVAL)
				    : MIN(MAX(4 * idle, RELAXED_INTERVAL), IDLE_INTERVAL_MAX);

	if (wall <= wall_limit && now->usage.of[PK_RES_PROCESSES])
		interval = MIN(interval, wall_limit - wall);
	return interval;
}

static void feed_usage(struct pk_sandbox *sandbox, uint32_t tools, const struct pk_usage *usage)
{
	pk_incarnation_feed(sandbox, &(struct pk_event){.kind = PK_EVENT_SAMPLE,
							.time = pk_clock_now(),
							.count = 1,
							.tools = tools,
							.sample = *usage});
}

static void feed_tool(struct pk_sandbox *sandbox, size_t tool)
{
	struct pk_account *account = &sandbox->slot->accounts[tool];
	struct pk_tool_use *use = &sandbox->now.tools[tool];
	uint64_t since = PK_LOAD(account->since);
	struct pk_usage usage = {};

	pk_usage_read_account(account, &sandbox->binding.policy->tools[tool].limits, &usage);
	if (!usage.of[PK_RES_PROCESSES])
		return;
	usage.of[PK_RES_WALL] = pk_clock_now() - since;
	/* An older measurement is of the tool's last run. */
	if (use->measured_at > since) {
		usage.of[PK_RES_CPU] = use->cpu;
		usage.of[PK_RES_MEMORY] = use->memory;
	}
	feed_usage(sandbox, 1U << tool, &usage);
}

void pk_sample_feed(struct pk_sandbox *sandbox)
{
	struct pk_incarnation *now = &sandbox->now;
	uint64_t time = pk_clock_now();
	uint64_t lost;

	pk_usage_refresh(sandbox);
	now->zombies = 0;
	if (PK_LOAD(sandbox->slot->ledger_entries) > PK_LEDGER_SHARE / 2)
		sandbox->env->reclaim_due = true;

	/* An empty sandbox has nothing to kill. */
	if (now->usage.of[PK_RES_PROCESSES]) {
		feed_usage(sandbox, 0, &now->usage);
		for (size_t tool = 0;
		     !sandbox->renumbering && tool < sandbox->binding.policy->tool_count; tool++)
			feed_tool(sandbox, tool);
	}
	lost = time - now->lost_at >= PK_SEC ? pk_records_losses(sandbox) : 0;
	if (lost)
		pk_incarnation_feed(sandbox,
				    &(struct pk_event){.kind = PK_EVENT_LOSS,
						       .time = time,
						       .count = (uint32_t)MIN(lost, UINT32_MAX)});
}

/* What was read in part is a floor, so a figure that failed may rise but never falls. */
static uint64_t figure(uint64_t before, uint64_t read, int r)
{
	return r < 0 ? MAX(before, read) : read;
}

static void set_memory(struct pk_sandbox *sandbox, uint64_t bytes)
{
	struct pk_incarnation *now = &sandbox->now;

	now->usage.of[PK_RES_MEMORY] = bytes;
	now->peak_memory = MAX(now->peak_memory, bytes);
	now->measured_at = now->usage.of[PK_RES_PROCESSES] ? pk_clock_now() : 0;
}

static int measure_tool(struct walk *walk, size_t tool, const struct pk_buf *pids)
{
	__autobuf struct pk_buf members = {};

	for (size_t i = 0; i < pk_pids_count(pids); i++) {
		uint32_t pid = pk_pids_at(pids, i);
		struct pk_wire_process process;
		struct pk_proc proc;
		int r;

		if (pk_slots_find_process(walk->base.sandbox->env->sensor, pid, &process) < 0 ||
		    !(process.tools >> tool & 1))
			continue;
		r = pk_proc_read(pid, &proc);
		if (r < 0 && !pk_proc_is_gone(r))
			return r;
		walk->usage[tool].of[PK_RES_CPU] += r == 0 ? proc.cpu : 0;
		pk_buf_append(&members, &pid, sizeof(pid));
	}
	return pk_memory_measure(&members, 0, walk->policy->tools[tool].limits.of[PK_RES_MEMORY],
				 &walk->usage[tool].of[PK_RES_MEMORY]);
}

static void walk_processes(struct pk_job *job)
{
	struct walk *walk = (struct walk *)job;
	struct pk_usage *whole = &walk->usage[PK_TOOLS_MAX];
	int cgroup = walk->base.sandbox->cgroup;
	__autobuf struct pk_buf pids = {};
	__autobuf struct pk_buf tids = {};
	int r = pk_cgroup_processes(cgroup, &pids);

	/* However it arranges its cgroups, the hooks have its processes on file. */
	if (r == -E2BIG && !walk->for_counts) {
		pk_buf_reset(&pids);
		r = pk_slots_list_processes(walk->base.sandbox->env->sensor, walk->base.incarnation,
					    &pids);
	}
	if (walk->for_counts) {
		r = pk_cgroup_threads(cgroup, &tids) ?: r;
		whole->of[PK_RES_PROCESSES] = pk_pids_count(&pids);
		whole->of[PK_RES_TASKS] = pk_pids_count(&tids);
	}
	if (walk->for_memory)
		r = pk_memory_measure(&pids, walk->shared_memory,
				      walk->policy->limits.of[PK_RES_MEMORY],
				      &whole->of[PK_RES_MEMORY])
			    ?: r;
	for (size_t tool = 0; tool < PK_TOOLS_MAX; tool++)
		if (walk->for_tools >> tool & 1)
			r = measure_tool(walk, tool, &pids) ?: r;
	walk->result = r;
}

static void take_walk(struct pk_sandbox *sandbox, const struct walk *walk)
{
	const struct pk_usage *whole = &walk->usage[PK_TOOLS_MAX];
	struct pk_incarnation *now = &sandbox->now;
	int r = walk->result;

	pk_records_trouble(sandbox, PK_TROUBLE_PROCESSES, r);
	now->listed_processes = figure(now->listed_processes, whole->of[PK_RES_PROCESSES], r);
	now->listed_tasks = figure(now->listed_tasks, whole->of[PK_RES_TASKS], r);
	if (walk->for_memory)
		set_memory(sandbox,
			   figure(now->usage.of[PK_RES_MEMORY], whole->of[PK_RES_MEMORY], r));
	for (size_t tool = 0; tool < PK_TOOLS_MAX; tool++)
		if (walk->for_tools >> tool & 1)
			now->tools[tool] = (struct pk_tool_use){
				walk->base.job.submitted, walk->usage[tool].of[PK_RES_CPU],
				walk->usage[tool].of[PK_RES_MEMORY]};
	pk_sample_feed(sandbox);
}

static void on_walked(struct pk_job *job)
{
	struct walk *walk = (struct walk *)job;
	struct pk_sandbox *sandbox = walk->base.sandbox;

	sandbox->walk = NULL;
	sandbox->walk_due = pk_clock_now() + job->cost * DUTY;
	sandbox->sample_cost += job->cost;
	/* Under another limit, the quick figure may have been taken where the exact one is due. */
	if (pk_sandbox_job_matters(&walk->base) && walk->policy == sandbox->binding.policy)
		take_walk(sandbox, walk);
	else
		sandbox->now.walk_wanted = true;
	pk_policy_unref(walk->policy);
	pk_sandbox_job_free(&walk->base);
}

static void on_late_walk(struct pk_job *job)
{
	pk_records_trouble(((struct walk *)job)->base.sandbox, PK_TROUBLE_PROCESSES, -ETIMEDOUT);
}

/* Returns whether one has begun. */
static bool start_walk(struct pk_sandbox *sandbox)
{
	static const struct pk_job_type type = {walk_processes, on_walked, on_late_walk, DEADLINE,
						true};
	struct walk plan = {.policy = sandbox->binding.policy,
			    .for_memory = !sandbox->has_memory_controller,
			    .shared_memory =
				    (uint64_t)MAX(PK_LOAD(sandbox->slot->shared_memory), 0),
			    .for_counts = PK_LOAD(sandbox->slot->untracked)};
	struct walk *walk;

	if (!sandbox->now.walk_wanted || sandbox->walk || sandbox->renumbering ||
	    pk_clock_now() < sandbox->walk_due)
		return false;
	for (size_t i = 0; i < plan.policy->tool_count; i++) {
		const uint64_t *limits = plan.policy->tools[i].limits.of;

		if ((limits[PK_RES_MEMORY] & limits[PK_RES_CPU]) != PK_UNLIMITED &&
		    PK_LOAD(sandbox->slot->accounts[i].used[PK_RES_PROCESSES]) > 0)
			plan.for_tools |= 1U << i;
	}
	walk = plan.for_memory || plan.for_counts || plan.for_tools ? malloc(sizeof(*walk)) : NULL;
	if (!walk)
		return false;
	*walk = plan;
	pk_policy_ref(walk->policy);
	sandbox->now.walk_wanted = false;
	sandbox->walk = pk_sandbox_submit(sandbox, &walk->base, &type);
	return true;
}

/* Leaves out the page cache, which the kernel takes back when it must. */
static void read_cgroup(struct pk_job *job)
{
	struct reading *reading = (struct reading *)job;
	struct pk_sandbox *sandbox = reading->base.sandbox;
	uint64_t before = reading->cpu_usec;
	uint64_t anon, shmem;
	char text[4096];
	int r = pk_cgroup_read_cpu(sandbox->cgroup, &reading->cpu_stat, &reading->cpu_usec);

	reading->has_run = reading->cpu_usec != before;
	if (!reading->may_hold)
		pk_closep(&reading->cpu_stat);
	if (reading->has_run)
		r = pk_fs_read_small(sandbox->cgroup, "memory.stat", text, sizeof(text));
	reading->result = pk_cgroup_is_gone(r) ? 0 : r;
	reading->has_memory = r > 0 && pk_proc_number(text, "anon", &anon) &&
			      pk_proc_number(text, "shmem", &shmem);
	if (!reading->has_memory)
		return;
	/* The file is missing where swap is not accounted. */
	r = pk_fs_read_small(sandbox->cgroup, "memory.swap.current", text, sizeof(text));
	reading->memory = anon + shmem + (r > 0 ? strtoull(text, NULL, 10) : 0);
}

static void take_reading(struct pk_sandbox *sandbox, const struct reading *reading)
{
	struct pk_incarnation *now = &sandbox->now;

	pk_records_trouble(sandbox, PK_TROUBLE_CGROUP, reading->result);
	pk_usage_refresh(sandbox);
	if (reading->has_run) {
		now->cpu_usec = reading->cpu_usec;
		now->walk_wanted = true;
		sandbox->has_memory_controller = reading->has_memory;
		pk_usage_set_cpu(sandbox, reading->cpu_usec);
		now->busy_at = sandbox->env->busy_at = pk_clock_now();
		pk_sandbox_visit_by(sandbox, now->busy_at + interval_of(sandbox));
		pk_save_within(sandbox, PK_SAVE_ROUTINE);
	}
	if (reading->has_memory)
		set_memory(sandbox, reading->memory);
	/* A walk feeds the engine when it is done. If it is slow, the next sample does. */
	if (!start_walk(sandbox))
		pk_sample_feed(sandbox);
}

static void on_read(struct pk_job *job)
{
	struct reading *reading = (struct reading *)job;
	struct pk_sandbox *sandbox = reading->base.sandbox;

	sandbox->sample = NULL;
	sandbox->cpu_stat = reading->cpu_stat;
	sandbox->env->cpu_stats_held -= reading->may_hold && reading->cpu_stat < 0;
	sandbox->sample_cost = job->cost;
	if (pk_sandbox_job_matters(&reading->base))
		take_reading(sandbox, reading);
	pk_sandbox_job_free(&reading->base);
}

static void on_late_reading(struct pk_job *job)
{
	pk_records_trouble(((struct reading *)job)->base.sandbox, PK_TROUBLE_CGROUP, -ETIMEDOUT);
}

/* One that may come back with a descriptor counts as holding it. */
static void lend_cpu_stat(struct pk_sandbox *sandbox, struct reading *reading)
{
	struct pk_sandbox_env *env = sandbox->env;

	reading->cpu_stat = TAKE_FD(sandbox->cpu_stat);
	env->cpu_stats_held -= reading->cpu_stat >= 0;
	reading->may_hold =
		pk_clock_now() < sandbox->now.busy_at + IDLE_INTERVAL_MAX &&
		env->cpu_stats_held < MIN(PK_CPU_STATS_HELD, pk_slots_capacity(env->sensor));
	env->cpu_stats_held += reading->may_hold;
}

void pk_sample_take(struct pk_sandbox *sandbox)
{
	static const struct pk_job_type type = {read_cgroup, on_read, on_late_reading, DEADLINE,
						true};
	struct reading *reading =
		sandbox->sample || sandbox->cgroup < 0 ? NULL : calloc(1, sizeof(*reading));

	pk_usage_refresh(sandbox);
	pk_sandbox_visit_by(sandbox, pk_clock_now() + interval_of(sandbox));
	if (!reading) {
		pk_sample_feed(sandbox);
		return;
	}
	reading->cpu_usec = sandbox->now.cpu_usec;
	lend_cpu_stat(sandbox, reading);
	sandbox->sample = pk_sandbox_submit(sandbox, &reading->base, &type);
}

/* A quick figure says only that the old limit was kept, and must not be held against a lower one.
 */
void pk_sample_remeasure(struct pk_sandbox *sandbox)
{
	struct pk_incarnation *now = &sandbox->now;
	uint64_t *memory = &now->usage.of[PK_RES_MEMORY];

	*memory = MIN(*memory, sandbox->binding.policy->limits.of[PK_RES_MEMORY]);
	memset(now->tools, 0, sizeof(now->tools));
	now->cpu_usec = 0;
}

void pk_sample_wake(struct pk_sandbox *sandbox, uint64_t time)
{
	struct pk_incarnation *now = &sandbox->now;

	if (time <= now->busy_at)
		return;
	if (time - now->busy_at > 2 * PK_TICK) {
		uint64_t rested = needs_haste(sandbox) ? 0 : now->measured_at + RELAXED_INTERVAL;

		pk_sandbox_visit_by(sandbox, MAX(time + PK_TICK / 2, rested));
	}
	now->busy_at = sandbox->env->busy_at = time;
}
