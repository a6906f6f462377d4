/*
 * A worker prepares what the new policy needs, the loop swaps it in, and a worker applies it to the
 * processes and connections that were there before. If tools change places, the sandbox is frozen
 * meanwhile: a running process would be judged by another tool's lists.
 */
#include "sandbox/rebind.h"

#include <string.h>

#include "base/text.h"
#include "host/cgroup.h"
#include "sandbox/enforce.h"
#include "sandbox/inside.h"
#include "sandbox/inspect.h"
#include "sandbox/records.h"
#include "sandbox/save.h"
#include "sensor/connections.h"
#include "sensor/paths.h"

/* A task that has not frozen by then is stuck in the kernel, and as still as a frozen one. */
#define FREEZE_PATIENCE (100 * PK_MSEC)
#define DEADLINE (10 * PK_SEC)

struct change {
	struct pk_sandbox_job base;
	struct pk_binding binding;
	struct pk_slot *slot;
	uint32_t bits[PK_TOOLS_MAX];
	bool tools_moved;
	bool swapped;
	bool needs_marks;
	struct pk_buf files;
	uint64_t marks;
	int result;
};

static void start_change(struct pk_sandbox *sandbox);

/* Gives each old tool its bit in the new policy, or 0. Returns whether any has moved. */
static bool map_tools(const char *const from[PK_TOOLS_MAX], const struct pk_policy *to,
		      uint32_t bits[PK_TOOLS_MAX])
{
	bool moved = false;

	for (size_t i = 0; i < PK_TOOLS_MAX; i++) {
		bits[i] = 0;
		for (size_t j = 0; from[i] && j < to->tool_count; j++)
			if (pk_streq(from[i], to->tools[j].name))
				bits[i] = 1U << j;
		moved |= from[i] && bits[i] != 1U << i;
	}
	return moved;
}

/* The slot says so, in case another daemon has to thaw it. */
static void pause_sandbox(struct pk_sandbox *sandbox)
{
	if (sandbox->cgroup < 0 || pk_cgroup_is_frozen(sandbox->cgroup))
		return;
	sandbox->slot->paused = true;
	pk_records_trouble(sandbox, PK_TROUBLE_FREEZE, pk_cgroup_freeze(sandbox->cgroup, true));
}

static void renumber_accounts(struct pk_sandbox *sandbox, const uint32_t bits[PK_TOOLS_MAX])
{
	struct pk_account *accounts = sandbox->slot->accounts;
	struct pk_account moved[PK_TOOLS_MAX] = {};

	for (size_t i = 0; i < PK_TOOLS_MAX; i++)
		if (bits[i])
			moved[__builtin_ctz(bits[i])] = accounts[i];
	memcpy(accounts, moved, sizeof(moved));
	memcpy(sandbox->tool_bits, bits, sizeof(sandbox->tool_bits));
	sandbox->rebound_at = pk_clock_now();
}

static void prepare(struct pk_job *job)
{
	struct change *change = (struct change *)job;
	const struct pk_sandbox *sandbox = change->base.sandbox;
	uint64_t deadline = pk_clock_now() + FREEZE_PATIENCE;
	uint64_t frozen = 0;

	while (change->tools_moved && pk_clock_now() < deadline &&
	       pk_cgroup_read_key(sandbox->cgroup, "cgroup.events", "frozen", &frozen) == 0 &&
	       !frozen)
		usleep(200);
	if (change->needs_marks)
		change->result = pk_paths_mark(sandbox->env->sensor, change->slot->index,
					       &change->binding.policy->files, &change->files,
					       &change->marks);
}

static void apply(struct pk_job *job)
{
	struct change *change = (struct change *)job;
	const struct pk_sandbox *sandbox = change->base.sandbox;
	struct pk_sensor *sensor = sandbox->env->sensor;
	__autobuf struct pk_buf pids = {};
	int r = 0;

	if (sandbox->cgroup < 0)
		return;
	if (change->tools_moved)
		r = pk_cgroup_processes(sandbox->cgroup, &pids);
	for (size_t i = 0; i < pk_pids_count(&pids); i++)
		pk_slots_renumber_tools(sensor, pk_pids_at(&pids, i), change->bits);
	r = MIN(pk_connections_reset_denied(sensor, change->slot, sandbox->cgroup), r);
	change->result = r < 0 ? r : change->result;
}

/* Until the marks are there, the hooks go by the policy's own. */
static int swap(struct pk_sandbox *sandbox, const struct pk_binding *binding)
{
	int r = pk_engine_set_policy(sandbox->now.engine, binding->policy);

	if (r < 0)
		return r;
	pk_binding_set(&sandbox->binding, binding);
	PK_STORE(sandbox->slot->marks, 0);
	PK_STORE(sandbox->slot->policy, pk_tables_number(binding->tables));
	pk_inspect_use_resolvers(sandbox);
	sandbox->now.learnt.inspected = false;
	return 0;
}

static void on_late(struct pk_job *job)
{
	pk_records_trouble(((struct change *)job)->base.sandbox, PK_TROUBLE_POLICY, -ETIMEDOUT);
}

static void on_applied(struct pk_job *job)
{
	struct change *change = (struct change *)job;
	struct pk_sandbox *sandbox = change->base.sandbox;

	sandbox->rebinding = NULL;
	if (!sandbox->released && !sandbox->unclaimed) {
		pk_records_trouble(sandbox, PK_TROUBLE_POLICY, change->result);
		if (sandbox->slot->paused)
			pk_enforce_freeze(sandbox, false);
		if (pk_inside_is_wanted(sandbox->binding.policy))
			pk_inspect_members(sandbox, false, 0);
		pk_sandbox_visit_by(sandbox, 0);
		start_change(sandbox);
	}
	pk_buf_release(&change->files);
	pk_binding_release(&change->binding);
	pk_sandbox_job_free(&change->base);
}

static void on_prepared(struct pk_job *job)
{
	static const struct pk_job_type type = {apply, on_applied, on_late, DEADLINE, false};
	struct change *change = (struct change *)job;
	struct pk_sandbox *sandbox = change->base.sandbox;
	int r = sandbox->released || sandbox->unclaimed ? -ENOENT : 0;

	if (r == 0 && !change->swapped)
		r = swap(sandbox, &change->binding);
	if (r < 0) {
		change->result = r;
		on_applied(job);
		return;
	}
	if (change->tools_moved && !change->swapped)
		renumber_accounts(sandbox, change->bits);
	if (pk_sandbox_job_matters(&change->base))
		PK_STORE(sandbox->slot->marks, change->marks);
	pk_save_within(sandbox, PK_SAVE_SOON);
	pk_workers_submit(sandbox->env->workers, job, &type);
}

static void submit(struct pk_sandbox *sandbox, struct change *change)
{
	static const struct pk_job_type type = {prepare, on_prepared, on_late, DEADLINE, false};
	const struct pk_buf *files = &sandbox->now.learnt.files;

	change->slot = sandbox->slot;
	change->needs_marks = change->binding.policy->files.forbids && files->len;
	if (change->needs_marks)
		pk_buf_append(&change->files, files->data, files->len);
	sandbox->rebinding = pk_sandbox_submit(sandbox, &change->base, &type);
}

static struct change *new_change(struct pk_sandbox *sandbox)
{
	struct change *change = calloc(1, sizeof(*change));

	if (!change)
		pk_records_trouble(sandbox, PK_TROUBLE_POLICY, -ENOMEM);
	return change;
}

static void start_change(struct pk_sandbox *sandbox)
{
	const struct pk_policy *old = sandbox->binding.policy;
	const char *tools[PK_TOOLS_MAX] = {};
	struct change *change;

	change = sandbox->next_binding.policy && !sandbox->rebinding ? new_change(sandbox) : NULL;
	if (!change)
		return;
	change->binding = PK_TAKE(sandbox->next_binding, (struct pk_binding){});
	for (size_t i = 0; i < old->tool_count; i++)
		tools[i] = old->tools[i].name;
	change->tools_moved = map_tools(tools, change->binding.policy, change->bits);
	if (change->tools_moved)
		pause_sandbox(sandbox);
	submit(sandbox, change);
}

bool pk_rebind(struct pk_sandbox *sandbox, const struct pk_binding *binding)
{
	const struct pk_binding *latest = &sandbox->binding;

	if (sandbox->next_binding.policy)
		latest = &sandbox->next_binding;
	else if (sandbox->rebinding)
		latest = &((struct change *)sandbox->rebinding)->binding;
	if (sandbox->unclaimed || pk_binding_equal(latest, binding))
		return false;
	if (!sandbox->has_room)
		return swap(sandbox, binding) == 0;
	pk_binding_set(&sandbox->next_binding, binding);
	start_change(sandbox);
	return true;
}

/* The earlier daemon's tables may be of another layout, so this swap cannot wait for a worker. */
void pk_rebind_take_over(struct pk_sandbox *sandbox, const struct pk_saved *saved)
{
	uint32_t bits[PK_TOOLS_MAX];

	sandbox->has_new_policy =
		!saved || saved->policy != pk_tables_digest(sandbox->binding.tables);
	sandbox->has_new_tools = saved && map_tools(saved->tools, sandbox->binding.policy, bits);
	if (sandbox->has_new_tools) {
		pause_sandbox(sandbox);
		renumber_accounts(sandbox, bits);
	}
	if (sandbox->has_new_policy) {
		PK_STORE(sandbox->slot->marks, 0);
		sandbox->now.learnt.inspected = false;
	}
	pk_inspect_use_resolvers(sandbox);
}

/* Even under the same policy, the marks are made again: an upgrade may not have carried them. */
void pk_rebind_finish(struct pk_sandbox *sandbox)
{
	struct change *change;

	if (!sandbox->has_new_policy && !sandbox->slot->paused && !sandbox->now.learnt.files.len)
		return;
	change = new_change(sandbox);
	if (!change)
		return;
	pk_binding_set(&change->binding, &sandbox->binding);
	memcpy(change->bits, sandbox->tool_bits, sizeof(change->bits));
	change->tools_moved = sandbox->has_new_tools;
	change->swapped = true;
	submit(sandbox, change);
}
