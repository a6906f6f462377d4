/*
 * A worker prepares what the new policy needs, the loop swaps it in, and a worker applies it to the
 * processes and connections that were there before. If tools change places, the sandbox is frozen
 * meanwhile: a running process would be judged by another tool's lists. The slot says how far that
 * has come, so that the next daemon can finish it with no saved state.
 */
#include "sandbox/rebind.h"

#include <fcntl.h>
#include <string.h>

#include "host/cgroup.h"
#include "sandbox/enforce.h"
#include "sandbox/inside.h"
#include "sandbox/inspect.h"
#include "sandbox/links.h"
#include "sandbox/records.h"
#include "sandbox/sample.h"
#include "sandbox/save.h"
#include "sensor/connections.h"
#include "sensor/paths.h"
#include "sensor/wire_policy.h"

/* A task that has not frozen by then is stuck in the kernel, and as still as a frozen one. */
#define FREEZE_PATIENCE (100 * PK_MSEC)
#define DEADLINE (10 * PK_SEC)

struct change {
	struct pk_sandbox_job base;
	struct pk_binding binding;
	struct pk_slot *slot;
	uint32_t bits[PK_TOOLS_MAX];
	uint32_t renumbering; /* its serial, or 0 if no tool has moved */
	bool swapped;
	struct pk_linking linking; /* if the policy's names are yet to be resolved in its view */
	uint32_t users;
	struct pk_buf pids;
	struct pk_buf files;
	uint64_t marks;
	int result;
	int failure; /* the policy cannot be put in force */
};

static void start_change(struct pk_sandbox *sandbox);

/* Gives each old tool its bit in the new policy, or 0. Returns whether any has moved. */
static bool map_tools(const struct pk_slot *slot, const struct pk_binding *binding,
		      uint32_t bits[PK_TOOLS_MAX])
{
	const uint32_t *from = slot->tool_ids, *to = pk_tables_tool_ids(binding->tables);
	bool moved = false;

	for (size_t i = 0; i < PK_TOOLS_MAX; i++) {
		bits[i] = 0;
		for (size_t j = 0; from[i] && j < PK_TOOLS_MAX; j++)
			if (from[i] == to[j])
				bits[i] = 1U << j;
		moved |= from[i] && bits[i] != 1U << i;
	}
	return moved;
}

static void pause_sandbox(struct pk_sandbox *sandbox)
{
	if (sandbox->cgroup < 0 || pk_cgroup_is_frozen(sandbox->cgroup))
		return;
	sandbox->slot->paused = true;
	pk_records_trouble(sandbox, PK_TROUBLE_FREEZE, pk_cgroup_freeze(sandbox->cgroup, true));
}

static void note_tools(struct pk_sandbox *sandbox)
{
	memcpy(sandbox->slot->tool_ids, pk_tables_tool_ids(sandbox->binding.tables),
	       sizeof(sandbox->slot->tool_ids));
}

/* Call as the binding changes. */
static void begin_renumbering(struct pk_sandbox *sandbox)
{
	uint32_t bits[PK_TOOLS_MAX];

	sandbox->policy_changed_at = pk_clock_now();
	sandbox->renumbering = map_tools(sandbox->slot, &sandbox->binding, bits);
	if (!sandbox->renumbering) {
		note_tools(sandbox);
		return;
	}
	memcpy(sandbox->tool_bits, bits, sizeof(bits));
	sandbox->rebound_at = pk_clock_now();
}

static void end_renumbering(struct pk_sandbox *sandbox)
{
	struct pk_account moved[PK_TOOLS_MAX] = {};
	struct pk_slot *slot = sandbox->slot;

	for (size_t i = 0; i < PK_TOOLS_MAX; i++)
		if (sandbox->tool_bits[i])
			moved[__builtin_ctz(sandbox->tool_bits[i])] = slot->accounts[i];
	memcpy(slot->accounts, moved, sizeof(moved));
	note_tools(sandbox);
	slot->renumberings++;
	sandbox->renumbering = false;
}

/* Through the first process whose view can be believed. */
static void read_links(struct pk_job *job)
{
	struct change *change = (struct change *)job;
	__autoclose int root = -1;

	for (size_t i = 0; root < 0 && i < pk_pids_count(&change->pids); i++)
		root = pk_inside_open_root(pk_pids_at(&change->pids, i), change->users, false);
	if (root < 0 && change->slot->kind == PK_SLOT_PLAIN)
		root = open("/", O_PATH | O_CLOEXEC);
	change->result = pk_linking_resolve(&change->linking, root);
}

/* The links that our own view gave are never left in force, as the sandbox may have made them. */
static int resolve(struct change *change)
{
	const struct pk_sandbox *sandbox = change->base.sandbox;
	int r;

	if (sandbox->cgroup >= 0)
		pk_cgroup_processes(sandbox->cgroup, &change->pids);
	r = pk_workers_call_apart(read_links, &change->base.job, -1) ?: change->result;
	change->result = r;
	if (r < 0 && pk_linking_resolve(&change->linking, -1) < 0)
		return r;
	return pk_linking_install(&change->linking, sandbox->env, &change->binding);
}

static void prepare(struct pk_job *job)
{
	struct change *change = (struct change *)job;
	const struct pk_sandbox *sandbox = change->base.sandbox;
	uint64_t deadline = pk_clock_now() + FREEZE_PATIENCE;
	uint64_t frozen = 0;

	if (change->linking.policy)
		change->failure = resolve(change);
	while (change->renumbering && pk_clock_now() < deadline &&
	       pk_cgroup_read_key(sandbox->cgroup, "cgroup.events", "frozen", &frozen) == 0 &&
	       !frozen)
		usleep(200);
	if (change->files.len)
		change->result = pk_paths_mark(sandbox->env->sensor, change->slot->index,
					       &change->binding.policy->files, &change->files,
					       &change->marks)
					 ?: change->result;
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
	if (change->renumbering)
		r = pk_cgroup_processes(sandbox->cgroup, &pids);
	for (size_t i = 0; i < pk_pids_count(&pids); i++)
		pk_slots_renumber_tools(sensor, pk_pids_at(&pids, i), change->renumbering,
					change->bits);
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
	pk_sample_remeasure(sandbox);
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
		if (sandbox->renumbering)
			end_renumbering(sandbox);
		if (sandbox->slot->paused)
			pk_enforce_freeze(sandbox, false);
		if (pk_inside_is_wanted(sandbox->binding.policy) ||
		    (sandbox->now.learnt.view == PK_VIEW_UNSEEN &&
		     pk_resolve_is_wanted(sandbox->binding.policy)))
			pk_inspect_members(sandbox, false, 0);
		pk_sandbox_visit_by(sandbox, 0);
		start_change(sandbox);
	}
	pk_linking_release(&change->linking);
	pk_buf_release(&change->pids);
	pk_buf_release(&change->files);
	pk_binding_release(&change->binding);
	pk_sandbox_job_free(&change->base);
}

static void on_prepared(struct pk_job *job)
{
	static const struct pk_job_type type = {apply, on_applied, on_late, DEADLINE, false};
	struct change *change = (struct change *)job;
	struct pk_sandbox *sandbox = change->base.sandbox;
	int r = sandbox->released || sandbox->unclaimed ? -ENOENT : change->failure;

	if (r == 0 && !change->swapped)
		r = swap(sandbox, &change->binding);
	if (r < 0) {
		change->result = r;
		on_applied(job);
		return;
	}
	if (!change->swapped)
		begin_renumbering(sandbox);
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
	if (map_tools(sandbox->slot, &change->binding, change->bits)) {
		change->renumbering = (uint32_t)sandbox->slot->renumberings + 1;
		pause_sandbox(sandbox);
	}
	if (change->binding.policy->files.forbids && files->len)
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
	struct change *change =
		sandbox->next_binding.policy && !sandbox->rebinding ? new_change(sandbox) : NULL;

	if (!change)
		return;
	change->binding = PK_TAKE(sandbox->next_binding, (struct pk_binding){});
	change->users = sandbox->now.learnt.users;
	if (PK_LOAD(pk_slot_whole(sandbox->slot)->since) &&
	    pk_resolve_is_wanted(change->binding.policy))
		pk_linking_begin(&change->linking, sandbox, change->binding.policy);
	submit(sandbox, change);
}

void pk_rebind_resolved(struct pk_sandbox *sandbox, const struct pk_binding *binding)
{
	struct change *change = new_change(sandbox);

	if (!change)
		return;
	pk_binding_set(&change->binding, binding);
	submit(sandbox, change);
}

bool pk_rebind(struct pk_sandbox *sandbox, const struct pk_binding *binding)
{
	const struct pk_binding *latest = &sandbox->binding;
	int r;

	if (sandbox->next_binding.policy)
		latest = &sandbox->next_binding;
	else if (sandbox->rebinding)
		latest = &((struct change *)sandbox->rebinding)->binding;
	if (sandbox->unclaimed || pk_binding_equal(latest, binding))
		return false;
	r = pk_tables_require_hooks(sandbox->env->sensor, binding->tables);
	if (r < 0) {
		pk_records_trouble(sandbox, PK_TROUBLE_POLICY, r);
		return false;
	}
	if (!sandbox->has_room)
		return swap(sandbox, binding) == 0;
	pk_binding_set(&sandbox->next_binding, binding);
	start_change(sandbox);
	return true;
}

/* The earlier daemon's tables may be of another layout, so this swap cannot wait for a worker. */
void pk_rebind_take_over(struct pk_sandbox *sandbox, const struct pk_saved *saved)
{
	const struct pk_tables *tables = sandbox->binding.tables;
	struct pk_slot *slot = sandbox->slot;
	bool is_ours = sandbox->env->started && slot->policy == pk_tables_number(tables);
	struct pk_wire_policy old;

	/* No daemon may have seen it yet. */
	if (!is_ours && !slot->tool_ids[0] &&
	    pk_wire_policy_read(sandbox->env->sensor, slot->policy, &old) == 0)
		memcpy(slot->tool_ids, old.tool_ids, sizeof(slot->tool_ids));
	begin_renumbering(sandbox);
	if (sandbox->renumbering)
		pause_sandbox(sandbox);

	sandbox->inherited = true;
	sandbox->has_new_policy = !is_ours && PK_LOAD(pk_slot_whole(slot)->since) &&
				  (!saved || saved->policy != pk_tables_digest(tables));
	if (sandbox->has_new_policy) {
		PK_STORE(slot->marks, 0);
		pk_sample_remeasure(sandbox);
		sandbox->now.learnt.inspected = false;
	}
	PK_STORE(slot->policy, pk_tables_number(tables));
	pk_inspect_use_resolvers(sandbox);
}

/* Even under the same policy, the marks are made again: an upgrade may not have carried them. */
void pk_rebind_finish(struct pk_sandbox *sandbox)
{
	struct change *change;

	if (!PK_TAKE(sandbox->inherited, false) ||
	    (!sandbox->has_new_policy && !sandbox->renumbering && !sandbox->slot->paused &&
	     !sandbox->now.learnt.files.len))
		return;
	change = new_change(sandbox);
	if (!change)
		return;
	pk_binding_set(&change->binding, &sandbox->binding);
	change->swapped = true;
	/* It has only the links that were saved, and the new policy may name more. */
	if (sandbox->has_new_policy && !sandbox->next_binding.policy &&
	    pk_resolve_is_wanted(sandbox->binding.policy))
		pk_binding_set(&sandbox->next_binding, &sandbox->binding);
	submit(sandbox, change);
}
