#include "daemon/interfaces.h"

#include <fcntl.h>
#include <string.h>

#include "daemon/requested.h"
#include "host/cgroup.h"
#include "sandbox/sandbox.h"
#include "sandbox/trace.h"
#include "sensor/interfaces.h"

struct gating {
	struct pk_job job;
	struct pk_daemon *daemon;
	uint64_t cgroup_id;
	int cgroup;
	uint32_t shim;
	pk_gated_fn *done;
	void *context;
	struct pk_buf found; /* each a struct pk_interface */
	bool is_first;
	int result;
	struct pk_error error;
};

int pk_interface_of_terms(const cJSON *terms, struct pk_interface *interface,
			  struct pk_error *error)
{
	const cJSON *source;

	*interface = (struct pk_interface){};
	cJSON_ArrayForEach(source, pk_get(terms, "sources")) {
		if (interface->source_count == PK_SOURCES_MAX)
			return pk_fail(error, -EINVAL, "an interface has at most %d sources",
				       PK_SOURCES_MAX);
		if (pk_cidr_parse(pk_get_text(source, ""),
				  &interface->sources[interface->source_count++]) < 0)
			return pk_fail(error, -EINVAL, "the source '%s' is no address or CIDR",
				       pk_get_text(source, ""));
	}
	return pk_interface_find(pk_get_text(terms, "interface"), interface, error);
}

static const struct pk_interface *found_at(const struct gating *it, size_t index)
{
	return index < it->found.len / sizeof(struct pk_interface)
		       ? (const struct pk_interface *)it->found.data + index
		       : NULL;
}

static void gate(struct pk_job *job)
{
	__autobuf struct pk_buf pids = {};
	struct gating *it = (struct gating *)job;
	int r = pk_cgroup_processes(it->cgroup, &pids);

	it->is_first = !pk_interfaces_has_any(it->daemon->env->sensor, it->cgroup_id);
	if (r < 0)
		pk_fail_errno(&it->error, r, "cannot list its processes");
	r = r ?: pk_interfaces_find_behind(&pids, it->shim, &it->found, &it->error);
	for (size_t i = 0; r == 0 && found_at(it, i); i++)
		r = pk_interfaces_gate(it->daemon->env->sensor, found_at(it, i), it->cgroup_id,
				       &it->error);
	it->result = r;
}

/*
 * As it starts, gVisor takes the addresses off the veth, for its own stack. A veth that its engine
 * has yet to set up has none either, but is down.
 */
static bool was_in_use(const struct pk_interface *interface)
{
	for (size_t i = 0; i < interface->source_count; i++)
		if (interface->sources[i].bits == 128)
			return false;
	return interface->is_up;
}

static void on_gated(struct pk_job *job)
{
	__autofree struct gating *it = (struct gating *)job;
	struct pk_sandbox *sandbox =
		it->result < 0 ? NULL : pk_monitor_find(it->daemon->monitor, it->cgroup_id);

	for (size_t i = 0; sandbox && found_at(it, i); i++) {
		pk_trace_note_interface(sandbox, found_at(it, i));
		if (it->is_first && was_in_use(found_at(it, i)))
			pk_sandbox_gap(it->daemon->env, sandbox, 0,
				       "its network was in use before picket gated it");
	}
	pk_buf_release(&it->found);
	pk_closep(&it->cgroup);
	it->done(it->context, it->result < 0 ? it->error.text : NULL);
}

int pk_daemon_gate_container(struct pk_daemon *daemon, struct pk_sandbox *sandbox, uint32_t shim,
			     pk_gated_fn *done, void *context)
{
	static const struct pk_job_type type = {.work = gate, .done = on_gated};
	struct pk_sandbox_info info = pk_sandbox_info(sandbox);
	struct gating *it = malloc(sizeof(*it));

	if (!it)
		return -ENOMEM;
	*it = (struct gating){.daemon = daemon,
			      .cgroup_id = info.cgroup_id,
			      .cgroup = fcntl(info.cgroup, F_DUPFD_CLOEXEC, 0),
			      .shim = shim,
			      .done = done,
			      .context = context};
	pk_workers_submit(daemon->env->workers, &it->job, &type);
	return 0;
}

static void ungate(struct pk_job *job)
{
	struct gating *it = (struct gating *)job;

	it->result = pk_interfaces_ungate(it->daemon->env->sensor, it->cgroup_id);
}

static void on_ungated(struct pk_job *job)
{
	__autofree struct gating *it = (struct gating *)job;

	if (it->result < 0)
		pk_log("warning: an interface stays shut until the next start: %s",
		       strerror(-it->result));
}

void pk_daemon_ungate(struct pk_daemon *daemon, struct pk_sandbox *sandbox)
{
	static const struct pk_job_type type = {.work = ungate, .done = on_ungated};
	struct gating *it = pk_interfaces_in_use(daemon->env->sensor) ? malloc(sizeof(*it)) : NULL;

	if (!it)
		return;
	*it = (struct gating){.daemon = daemon, .cgroup_id = pk_sandbox_info(sandbox).cgroup_id};
	pk_workers_submit(daemon->env->workers, &it->job, &type);
}

/* The last daemon may have died between making the sandbox and gating its interface. */
static void finish_creation(struct pk_daemon *daemon, const struct pk_requested *requested)
{
	struct pk_interface interface;
	struct pk_error error;

	if (requested->sandbox && pk_get(requested->terms, "interface") &&
	    !pk_interfaces_has_any(daemon->env->sensor, requested->cgroup_id) &&
	    (pk_interface_of_terms(requested->terms, &interface, &error) < 0 ||
	     pk_interfaces_gate(daemon->env->sensor, &interface, requested->cgroup_id, &error) < 0))
		pk_sandbox_gap(daemon->env, requested->sandbox, 0, error.text);
}

int pk_daemon_resume_gates(struct pk_daemon *daemon, struct pk_error *error)
{
	int r = pk_interfaces_take_over(daemon->env->sensor, error);

	for (const struct pk_requested *requested = daemon->requested->by_name; r == 0 && requested;
	     requested = requested->by_name.next)
		finish_creation(daemon, requested);
	return r;
}
