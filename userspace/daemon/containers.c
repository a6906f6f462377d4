#include "daemon/containers.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"
#include "container/tree.h"
#include "daemon/feeds.h"
#include "daemon/interfaces.h"
#include "daemon/requested.h"
#include "daemon/revivals.h"
#include "daemon/termination_log.h"
#include "monitor/waiters.h"
#include "monitor/watch.h"
#include "sandbox/resolvers.h"
#include "sandbox/sandbox.h"
#include "sandbox/unseen.h"

/* Where picket 0.1.0 kept the origins, each in a file named by the id of its cgroup. */
#define OLD_FOLDER "containers"

struct container {
	uint64_t cgroup_id; /* 0 in a slot that has none */
	uint64_t key;	    /* for its revivals */
	char *policy;	    /* the name that it asked for, or NULL */
	char *log_path;	    /* of its termination log, if `log_root` is open */
	int log_root;
};

struct pk_containers {
	struct pk_revivals *revivals;
	uint32_t slots;
	struct container by_slot[];
};

static struct container *container_of(const struct pk_daemon *daemon,
				      const struct pk_sandbox *sandbox)
{
	struct pk_sandbox_info info = pk_sandbox_info(sandbox);
	struct container *container = daemon->containers && info.slot < daemon->containers->slots
					      ? &daemon->containers->by_slot[info.slot]
					      : NULL;

	return container && container->cgroup_id == info.cgroup_id ? container : NULL;
}

static void forget(struct container *container)
{
	if (!container || !container->cgroup_id)
		return;
	pk_closep(&container->log_root);
	free(container->log_path);
	free(container->policy);
	*container = (struct container){};
}

static uint64_t cgroup_id_of(const cJSON *request)
{
	return strtoull(pk_get_text(request, "cgroup_id"), NULL, 10);
}

static enum pk_slot_kind kind_of(const cJSON *request)
{
	return pk_get(request, "container.own_kernel") ? PK_SLOT_OPAQUE : PK_SLOT_CONTAINER;
}

static char *write_identity(const cJSON *container)
{
	static const char *const keys[] = {"runtime", "container_id", "image",
					   "pod",     "namespace",    "own_kernel"};
	const cJSON *labels = pk_get(container, "labels"), *label;
	struct pk_buf out = {};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (pk_get_text_or_null(container, keys[i]))
			pk_json_string(&out, keys[i], pk_get_text_or_null(container, keys[i]));
	if (cJSON_IsObject(labels) && labels->child) {
		pk_json_object(&out, "labels");
		cJSON_ArrayForEach(label, labels)
			pk_json_string(&out, label->string, cJSON_GetStringValue(label));
		pk_json_object_end(&out);
	}
	if (out.failed)
		pk_buf_release(&out);
	return out.data;
}

static uint64_t pod_of(const cJSON *request)
{
	const char *namespace = pk_get_text(request, "container.namespace");
	const char *pod = pk_get_text(request, "container.pod");
	uint64_t key[2] = {pk_hash_keyed((uint64_t[2]){}, namespace, strlen(namespace))};

	/* A rootless engine's user can claim any pod. */
	return *pod && pk_get_count(request, "keeper") ? pk_hash_keyed(key, pod, strlen(pod)) : 0;
}

static int remember(struct pk_daemon *daemon, struct pk_sandbox *sandbox, const cJSON *request,
		    struct pk_error *error)
{
	struct container *container = &daemon->containers->by_slot[pk_sandbox_info(sandbox).slot];
	const char *log = pk_get_text(request, "container.termination_log");
	const char *policy = pk_get_text_or_null(request, "container.policy");

	pk_sandbox_join_pod(sandbox, pod_of(request));
	forget(container);
	*container = (struct container){.cgroup_id = cgroup_id_of(request),
					.key = pk_revivals_key(pk_get(request, "container")),
					.policy = policy ? strdup(policy) : NULL,
					.log_path = strdup(log),
					.log_root = pk_termination_log_root(
						(uint32_t)pk_get_count(request, "keeper"), log)};
	if (container->log_path && (container->policy || !policy))
		return 0;
	forget(container);
	return pk_fail(error, -ENOMEM, "out of memory");
}

static const struct pk_binding *binding_for(const struct pk_daemon *daemon, const cJSON *request)
{
	return pk_policy_set_find(&daemon->policies,
				  pk_get_text_or_null(request, "container.policy"))
		       ?: pk_policy_set_find(&daemon->policies, "default");
}

static int take(struct pk_daemon *daemon, const cJSON *request, struct pk_sandbox **sandbox,
		struct pk_error *error)
{
	__autofree char *identity = write_identity(pk_get(request, "container"));
	__autofree char *origin = cJSON_PrintUnformatted(request);
	const struct pk_binding *binding = binding_for(daemon, request);
	int r = pk_binding_require_hooks(binding, daemon->env, error);

	if (r < 0)
		return r;
	return pk_monitor_adopt(
		daemon->monitor,
		&(struct pk_adoption){.directory = pk_get_text(request, "cgroup"),
				      .cgroup_id = cgroup_id_of(request),
				      .name = pk_get_text(request, "container.name"),
				      .kind = kind_of(request),
				      .binding = binding,
				      .identity = identity,
				      .origin = origin},
		sandbox, error);
}

static void report_failure(struct pk_daemon *daemon, const char *fate, const char *container,
			   const char *cause)
{
	__autobuf struct pk_buf text = {};

	pk_buf_printf(&text, "the container %s %s: %s", container, fate, cause);
	pk_log("%s", pk_buf_str(&text));
	pk_sandbox_gap(daemon->env, NULL, 1, pk_buf_str(&text));
}

struct search {
	uint64_t cgroup_id;
	struct pk_buf *origin;
};

static bool make_origin(void *context, const struct pk_container_cgroup *found)
{
	struct search *search = context;
	struct pk_buf *out = search->origin;

	if (found->cgroup_id != search->cgroup_id)
		return false;
	pk_buf_printf(out, "{\"cgroup_id\":\"%" PRIu64 "\"", found->cgroup_id);
	pk_json_string(out, "cgroup", found->path);
	pk_json_object(out, "container");
	pk_json_string(out, "name", found->id);
	pk_json_string(out, "container_id", found->id);
	pk_buf_puts(out, "}}");
	return true;
}

/* If its origin is lost it stays gated, under the config's policy, until it is identified again. */
static void restore(struct pk_daemon *daemon, uint64_t cgroup_id)
{
	__cleanup(cJSON_Deletep) cJSON *request = NULL;
	__autobuf struct pk_buf origin = {};
	struct pk_sandbox *sandbox;
	struct pk_error error;
	char old[64];
	int r;

	snprintf(old, sizeof(old), OLD_FOLDER "/%" PRIu64, cgroup_id);
	pk_sandbox_saved_origin(daemon->env, cgroup_id, &origin);
	if (origin.len)
		unlinkat(daemon->state.dir, old, 0);
	else
		pk_fs_read(daemon->state.dir, old, 2 * PK_CONTROL_REQUEST_MAX, &origin);
	request = cJSON_Parse(pk_buf_str(&origin));
	if (cgroup_id_of(request) != cgroup_id) {
		pk_buf_reset(&origin);
		pk_tree_walk(daemon->config->containers.cgroup, "", make_origin,
			     &(struct search){cgroup_id, &origin});
		cJSON_Delete(PK_TAKE(request, cJSON_Parse(pk_buf_str(&origin))));
	}
	/* With no request, its cgroup has gone. If `create` has adopted it, it is there already. */
	sandbox = pk_monitor_find(daemon->monitor, cgroup_id);
	r = !request ? -ENOENT : sandbox ? 0 : take(daemon, request, &sandbox, &error);
	r = r ?: remember(daemon, sandbox, request, &error);
	if (r == 0 && !pk_requested_of(daemon, sandbox))
		pk_feeds_offer(daemon, sandbox, 0, NULL, 0);
	if (r < 0 && r != -ENOENT && r != -EEXIST)
		report_failure(daemon, "is NOT watched", pk_get_text(request, "container.name"),
			       error.text);
}

int pk_containers_open(struct pk_daemon *daemon, struct pk_error *error)
{
	struct pk_sensor *sensor = daemon->env->sensor;
	uint32_t slots = pk_sensor_slot_count(sensor);

	daemon->containers =
		calloc(1, sizeof(struct pk_containers) + slots * sizeof(struct container));
	if (daemon->containers)
		daemon->containers->revivals = pk_revivals_load(daemon->env, daemon->state.dir);
	if (!daemon->containers || !daemon->containers->revivals)
		return pk_fail(error, -ENOMEM, "out of memory");
	daemon->containers->slots = slots;
	for (uint32_t i = 0; i < pk_slots_used(sensor); i++) {
		const struct pk_slot *slot = pk_sensor_slot(sensor, i);

		if (slot->cgroup && slot->kind != PK_SLOT_PLAIN)
			restore(daemon, slot->cgroup);
	}
	return 0;
}

void pk_containers_free(struct pk_containers *containers)
{
	if (!containers)
		return;
	for (size_t i = 0; i < containers->slots; i++)
		forget(&containers->by_slot[i]);
	pk_revivals_free(containers->revivals);
	free(containers);
}

static void alert(struct pk_sandbox *sandbox, const char *rule, const struct pk_buf *reason)
{
	pk_sandbox_add_verdict(sandbox, PK_ACTION_ALERT, rule, pk_buf_str(reason));
}

/* gVisor's processes are there before its start, so only its interface shows: see interfaces.c. */
static bool was_running(const cJSON *request)
{
	const char *kernel = pk_get_text_or_null(request, "container.own_kernel");

	if (kernel)
		return !cJSON_IsTrue(pk_get(request, "held")) && !pk_streq(kernel, "gvisor");
	return !pk_get_count(request, "waiting") && !pk_get(request, "empty");
}

static void report_arrival(struct pk_daemon *daemon, struct pk_sandbox *sandbox,
			   const cJSON *request)
{
	const char *kernel = pk_get_text_or_null(request, "container.own_kernel");
	const char *policy = pk_get_text_or_null(request, "container.policy");
	__autobuf struct pk_buf text = {};

	if (kernel)
		pk_sandbox_report_unseen(sandbox, kernel);
	if (was_running(request))
		pk_sandbox_gap(daemon->env, sandbox, 0,
			       "the container was running before picket found it");
	if (!pk_policy_set_find(&daemon->policies, policy)) {
		pk_buf_reset(&text);
		pk_buf_printf(&text, "there is no policy called '%s', so it runs under default",
			      policy);
		alert(sandbox, "unknown-policy", &text);
	}
}

static void report_revival(struct pk_daemon *daemon, struct pk_sandbox *sandbox, uint64_t key)
{
	unsigned int count = pk_revivals_started(daemon->containers->revivals, key);
	__autobuf struct pk_buf text = {};

	if (!count)
		return;
	pk_buf_printf(&text,
		      "it was started again after a kill, %u time%s so far; a restart policy may "
		      "be reviving it",
		      count, count == 1 ? "" : "s");
	alert(sandbox, "revived", &text);
}

struct start {
	struct pk_daemon *daemon;
	uint64_t cgroup_id;
	uint32_t waiting;
	uint32_t shim;
	bool has_own_stack;
	bool can_be_stopped;
	bool has_resolver;
	struct pk_addr resolver; /* that its engine has given it */
	uint64_t ticket;
};

static void let_start(void *daemon, uint64_t ticket)
{
	pk_control_reply(((struct pk_daemon *)daemon)->control, ticket, "true", NULL);
}

static void on_gated(void *context, const char *cause)
{
	__autofree struct start *start = context;
	struct pk_daemon *daemon = start->daemon;
	struct pk_sandbox *sandbox =
		daemon->stopping ? NULL : pk_monitor_find(daemon->monitor, start->cgroup_id);

	if (sandbox && cause) {
		report_failure(daemon, start->can_be_stopped ? "may not start" : "is NOT gated",
			       pk_sandbox_info(sandbox).name, cause);
		pk_control_reply(daemon->control, start->ticket, "false", NULL);
	} else if (sandbox) {
		pk_feeds_offer(daemon, sandbox, start->waiting, let_start, start->ticket);
	} else {
		let_start(daemon, start->ticket);
	}
}

static void on_settled(void *context, uint64_t ticket)
{
	struct start *start = context;
	struct pk_daemon *daemon = start->daemon;
	struct pk_sandbox *sandbox = pk_monitor_find(daemon->monitor, start->cgroup_id);

	start->ticket = ticket;
	if (sandbox && start->has_resolver &&
	    pk_sandbox_add_resolver(sandbox, &start->resolver) < 0)
		pk_sandbox_gap(daemon->env, sandbox, 0,
			       "its new resolver is denied, as picket is out of memory");
	if (!sandbox || !start->has_own_stack || daemon->stopping)
		on_gated(start, NULL);
	else if (pk_daemon_gate_container(daemon, sandbox, start->shim, on_gated, start) < 0)
		on_gated(start, "out of memory");
}

static int identify(struct pk_daemon *daemon, struct pk_sandbox *sandbox, const cJSON *request,
		    struct pk_error *error)
{
	__autofree char *identity = write_identity(pk_get(request, "container"));
	__autofree char *origin = cJSON_PrintUnformatted(request);

	if (!identity || !origin ||
	    pk_sandbox_identify(sandbox, pk_get_text(request, "container.name"), identity, origin) <
		    0)
		return pk_fail(error, -ENOMEM, "out of memory");
	return remember(daemon, sandbox, request, error);
}

int pk_request_adopt(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
		     struct pk_error *error)
{
	struct pk_sandbox *sandbox = pk_monitor_find(daemon->monitor, cgroup_id_of(request));
	uint32_t waiting = (uint32_t)pk_get_count(request, "waiting");
	bool stopped = cJSON_IsTrue(pk_get(request, "held")) && !daemon->config->fail_open;
	__autofree struct start *start = NULL;
	bool is_new = !sandbox;
	uint64_t ticket;
	int r;

	if (!daemon->containers)
		return pk_fail(error, -EOPNOTSUPP, "the daemon is not watching containers");
	r = is_new ? take(daemon, request, &sandbox, error) : 0;
	/* It has ended already, is part of another sandbox, or has its policy from `create`. */
	if (r == -ENOENT || r == -EEXIST ||
	    (r == 0 && (!pk_sandbox_info(sandbox).gated || pk_requested_of(daemon, sandbox)))) {
		pk_json_bool(result, NULL, true);
		return 0;
	}
	if (r < 0 || identify(daemon, sandbox, request, error) < 0) {
		report_failure(daemon, stopped ? "may not start" : "is NOT watched",
			       pk_get_text(request, "container.name"), error->text);
		pk_json_bool(result, NULL, false);
		return 0;
	}

	if (pk_containers_binding(daemon, sandbox))
		pk_sandbox_set_policy(sandbox, pk_containers_binding(daemon, sandbox));
	/* A start may also find its cgroup still there from the last time. */
	if (is_new || waiting) {
		/* A process that will make no exec is the workload already, and gets no pardon. */
		pk_sandbox_start(sandbox, true,
				 pk_get(request, "container.in_process") ? 0 : waiting);
		if (is_new)
			report_arrival(daemon, sandbox, request);
		report_revival(daemon, sandbox, pk_revivals_key(pk_get(request, "container")));
	}
	r = pk_control_defer(daemon->control, &ticket);
	start = malloc(sizeof(*start));
	if (start)
		*start = (struct start){.daemon = daemon,
					.cgroup_id = cgroup_id_of(request),
					.waiting = waiting,
					.shim = (uint32_t)pk_get_count(request, "keeper"),
					.has_own_stack = pk_has_own_stack(pk_get_text_or_null(
						request, "container.own_kernel")),
					.can_be_stopped = stopped};
	if (start)
		start->has_resolver = pk_addr_parse(pk_get_text(request, "container.resolver"),
						    &start->resolver) == 0;
	if (!start || pk_monitor_when_settled(daemon->monitor, start->cgroup_id, on_settled, start,
					      ticket) < 0)
		return pk_fail(error, -ENOMEM, "out of memory");
	TAKE_PTR(start);
	return r;
}

int pk_request_unidentified(struct pk_daemon *daemon, const cJSON *request,
			    struct pk_buf *result __maybe_unused,
			    struct pk_error *error __maybe_unused)
{
	report_failure(daemon, "may be selected, but is NOT watched",
		       pk_get_text(request, "container_id"), pk_get_text(request, "cause"));
	return 0;
}

const struct pk_binding *pk_containers_binding(const struct pk_daemon *daemon,
					       const struct pk_sandbox *sandbox)
{
	const struct container *container = container_of(daemon, sandbox);

	return pk_policy_set_find(&daemon->policies, container ? container->policy : NULL);
}

void pk_containers_on_verdict(void *context, struct pk_sandbox *sandbox,
			      const struct pk_verdict *verdict)
{
	struct pk_daemon *daemon = context;
	const struct container *container = container_of(daemon, sandbox);

	if (!container || verdict->action != PK_ACTION_KILL || verdict->call_only)
		return;
	if (container->log_root >= 0)
		pk_termination_log_write(daemon->env, container->log_root, container->log_path,
					 verdict);
	pk_revivals_killed(daemon->containers->revivals, container->key);
}

void pk_containers_on_release(void *context, struct pk_sandbox *sandbox)
{
	forget(container_of(context, sandbox));
}
