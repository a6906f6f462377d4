#include "daemon/containers.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"
#include "daemon/obituary.h"
#include "host/cgroup.h"
#include "monitor/members.h"
#include "monitor/rebind.h"
#include "sandbox/records.h"

#define FOLDER "containers"
#define FILE_NAME_MAX 24
#define UNSEEN "execs, system calls, files, and traffic that passes no socket of the host"

struct pk_containers {
	int dir;
	struct pk_obituaries obituaries;
	struct pk_tenant {
		char *policy; /* the name that it asked for, or NULL */
		uint64_t key; /* the same for each of its restarts; 0 for no container */
		int termination_log;
	} by_slot[PK_SANDBOXES_MAX];
};

static struct pk_tenant *tenant_of(const struct pk_daemon *daemon, const struct pk_sandbox *sandbox)
{
	struct pk_containers *containers = daemon->containers;

	if (!containers || !containers->by_slot[sandbox->slot->index].key)
		return NULL;
	return &containers->by_slot[sandbox->slot->index];
}

static void forget(struct pk_tenant *tenant)
{
	if (tenant->key)
		pk_closep(&tenant->termination_log);
	free(tenant->policy);
	*tenant = (struct pk_tenant){};
}

static const char *text_or_null(const cJSON *json, const char *path)
{
	return cJSON_GetStringValue(pk_get(json, path));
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
		if (text_or_null(container, keys[i]))
			pk_json_string(&out, keys[i], text_or_null(container, keys[i]));
	if (text_or_null(container, "own_kernel"))
		pk_json_string(&out, "unseen", UNSEEN);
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

static void settle(struct pk_daemon *daemon, struct pk_sandbox *sandbox, const cJSON *request)
{
	struct pk_tenant *tenant = &daemon->containers->by_slot[sandbox->slot->index];
	const cJSON *container = pk_get(request, "container");
	const char *policy = text_or_null(container, "policy");

	forget(tenant);
	tenant->policy = policy ? strdup(policy) : NULL;
	tenant->key = pk_obituary_key(container);
	tenant->termination_log = pk_obituary_open_log((uint32_t)pk_get_count(request, "keeper"),
						       pk_get_text(container, "termination_log"));
	free(sandbox->identity);
	sandbox->identity = write_identity(container);
}

static struct pk_binding *binding_for(const struct pk_daemon *daemon, const cJSON *request)
{
	return pk_policy_set_find(&daemon->policies, text_or_null(request, "container.policy"))
		       ?: pk_policy_set_find(&daemon->policies, "default");
}

static int take(struct pk_daemon *daemon, const cJSON *request, struct pk_sandbox **sandbox,
		struct pk_error *error)
{
	__autoclose int cgroup = pk_cgroup_open(AT_FDCWD, pk_get_text(request, "cgroup"));

	if (cgroup < 0) {
		pk_fail_errno(error, cgroup, "cannot open its cgroup");
		return cgroup;
	}
	if (pk_cgroup_id(cgroup) != cgroup_id_of(request))
		return -ENOENT;
	return pk_monitor_adopt(daemon->monitor, cgroup, pk_get_text(request, "container.name"),
				kind_of(request), binding_for(daemon, request), sandbox, error);
}

/* One that ended while no daemon ran may still have a kill to its name. */
static int take_remains(struct pk_daemon *daemon, const cJSON *request, struct pk_sandbox **sandbox)
{
	struct pk_slot *slot = pk_slots_find(daemon->monitor->sensor, cgroup_id_of(request));
	const char *path = pk_get_text(request, "cgroup");
	char mount[PATH_MAX] = "";

	if (!slot || daemon->monitor->by_slot[slot->index])
		return -ENOENT;
	pk_cgroup_mount_point(mount);
	return pk_sandbox_new(daemon->monitor, slot, -1, pk_get_text(request, "container.name"),
			      pk_text_after(path, mount) ?: path, binding_for(daemon, request),
			      sandbox);
}

static bool restore(struct pk_daemon *daemon, const char *file)
{
	__cleanup(cJSON_Deletep) cJSON *request = NULL;
	__autobuf struct pk_buf text = {};
	struct pk_sandbox *sandbox = NULL;
	struct pk_error error;
	int r;

	pk_fs_read(daemon->containers->dir, file, 2 * PK_CONTROL_REQUEST_MAX, &text);
	request = cJSON_Parse(pk_buf_str(&text));
	r = take(daemon, request, &sandbox, &error);
	if (r == -ENOENT)
		r = take_remains(daemon, request, &sandbox);
	if (r < 0)
		return false;
	settle(daemon, sandbox, request);
	return true;
}

int pk_containers_open(struct pk_daemon *daemon, struct pk_error *error)
{
	__cleanup(closedirp) DIR *listing = NULL;
	struct dirent *entry;

	daemon->containers = calloc(1, sizeof(*daemon->containers));
	if (!daemon->containers)
		return pk_fail(error, -ENOMEM, "out of memory");
	mkdirat(daemon->state.dir, FOLDER, 0700);
	daemon->containers->dir = openat(daemon->state.dir, FOLDER, O_DIRECTORY | O_CLOEXEC);
	listing = pk_fs_list(daemon->state.dir, FOLDER);
	if (!listing)
		return pk_fail_errno(error, -errno, "cannot make %s/" FOLDER,
				     daemon->config->state_dir);
	while ((entry = pk_fs_next(listing)))
		if (!restore(daemon, entry->d_name))
			unlinkat(daemon->containers->dir, entry->d_name, 0);
	return 0;
}

void pk_containers_free(struct pk_containers *containers)
{
	if (!containers)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(containers->by_slot); i++)
		if (containers->by_slot[i].key)
			forget(&containers->by_slot[i]);
	pk_closep(&containers->dir);
	free(containers);
}

static const char *file_of(const struct pk_sandbox *sandbox, char name[FILE_NAME_MAX])
{
	snprintf(name, FILE_NAME_MAX, "%" PRIu64, (uint64_t)sandbox->slot->cgroup);
	return name;
}

/* It need not reach the disk: no container outlives the page cache. */
static void save(const struct pk_containers *containers, const struct pk_sandbox *sandbox,
		 const cJSON *request)
{
	__autofree char *text = cJSON_PrintUnformatted(request);
	__autoclose int fd =
		openat(containers->dir, "new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	char name[FILE_NAME_MAX];

	if (!text || fd < 0 || pk_fs_write_all(fd, text, strlen(text)) < 0 ||
	    renameat(containers->dir, "new", containers->dir, file_of(sandbox, name)) < 0)
		pk_log("cannot save the identity of %s, so a restart will have to find it again: %s",
		       sandbox->name, strerror(errno));
}

static void alert(struct pk_sandbox *sandbox, const char *rule, const struct pk_buf *reason)
{
	if (pk_sandbox_begin(sandbox) == 0)
		pk_engine_impose(sandbox->life.engine, PK_ACTION_ALERT, rule, pk_buf_str(reason),
				 NULL);
}

static void report_arrival(struct pk_daemon *daemon, struct pk_sandbox *sandbox,
			   const cJSON *request)
{
	const char *kernel = text_or_null(request, "container.own_kernel");
	const char *policy = text_or_null(request, "container.policy");
	__autobuf struct pk_buf text = {};

	if (kernel) {
		pk_buf_printf(&text,
			      "it has a kernel of its own (%s), so picket cannot see its " UNSEEN
			      "; its limits and the kill hold",
			      kernel);
		pk_records_gap(daemon->monitor, sandbox, 0, pk_buf_str(&text));
	} else if (!pk_get_count(request, "waiting")) {
		pk_records_gap(daemon->monitor, sandbox, 0,
			       "the container was running before picket found it");
	}
	if (!pk_policy_set_find(&daemon->policies, policy)) {
		pk_buf_reset(&text);
		pk_buf_printf(&text, "there is no policy called '%s', so it runs under default",
			      policy);
		alert(sandbox, "unknown-policy", &text);
	}
}

static void report_revival(struct pk_daemon *daemon, struct pk_sandbox *sandbox)
{
	unsigned int count = pk_obituary_revive(&daemon->containers->obituaries,
						tenant_of(daemon, sandbox)->key);
	__autobuf struct pk_buf text = {};

	if (!count)
		return;
	pk_buf_printf(&text,
		      "it was started again after a kill, %u time%s so far; a restart policy may "
		      "be reviving it",
		      count, count == 1 ? "" : "s");
	alert(sandbox, "revived", &text);
}

static void report_failure(struct pk_daemon *daemon, const char *fate, const char *container,
			   const char *cause)
{
	__autobuf struct pk_buf text = {};

	pk_buf_printf(&text, "the container %s %s: %s", container, fate, cause);
	pk_log("%s", pk_buf_str(&text));
	pk_records_gap(daemon->monitor, NULL, 1, pk_buf_str(&text));
}

int pk_order_adopt(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
		   struct pk_error *error)
{
	struct pk_monitor *monitor = daemon->monitor;
	struct pk_slot *slot = pk_slots_find(monitor->sensor, cgroup_id_of(request));
	struct pk_sandbox *sandbox = slot ? monitor->by_slot[slot->index] : NULL;
	bool held = cJSON_IsTrue(pk_get(request, "held"));
	bool is_new = !sandbox;
	int r = 0;

	if (!daemon->containers)
		return pk_fail(error, -EOPNOTSUPP, "the daemon is not watching containers");
	if (is_new)
		r = take(daemon, request, &sandbox, error);
	/* It has ended already, or is part of another sandbox. */
	pk_json_bool(result, NULL, r == 0 || r == -ENOENT || r == -EEXIST);
	if (r < 0 && r != -ENOENT && r != -EEXIST)
		report_failure(daemon, held ? "may not start" : "is NOT watched",
			       pk_get_text(request, "container.name"), error->text);
	if (r < 0 || !sandbox->gated)
		return 0;

	settle(daemon, sandbox, request);
	save(daemon->containers, sandbox, request);
	pk_rebind(sandbox, pk_containers_binding(daemon, sandbox) ?: sandbox->binding);
	/* A start may also find its cgroup still there from the last time. */
	if (!is_new && !pk_get_count(request, "waiting"))
		return 0;
	pk_members_adopt(sandbox);
	pk_slots_mark_runtime(monitor->sensor, (uint32_t)pk_get_count(request, "waiting"));
	if (is_new)
		report_arrival(daemon, sandbox, request);
	report_revival(daemon, sandbox);
	return 0;
}

int pk_order_unidentified(struct pk_daemon *daemon, const cJSON *request,
			  struct pk_buf *result __maybe_unused,
			  struct pk_error *error __maybe_unused)
{
	report_failure(daemon, "may be selected, but is NOT watched",
		       pk_get_text(request, "container_id"), pk_get_text(request, "cause"));
	return 0;
}

struct pk_binding *pk_containers_binding(const struct pk_daemon *daemon,
					 const struct pk_sandbox *sandbox)
{
	const struct pk_tenant *tenant = tenant_of(daemon, sandbox);

	return pk_policy_set_find(&daemon->policies, tenant ? tenant->policy : NULL);
}

void pk_containers_on_verdict(void *context, struct pk_sandbox *sandbox,
			      const struct pk_verdict *verdict)
{
	struct pk_daemon *daemon = context;
	const struct pk_tenant *tenant = tenant_of(daemon, sandbox);

	if (!tenant || verdict->action != PK_ACTION_KILL)
		return;
	pk_obituary_note(&daemon->containers->obituaries, tenant->key);
	pk_obituary_write_log(tenant->termination_log, verdict);
}

void pk_containers_on_release(void *context, struct pk_sandbox *sandbox)
{
	struct pk_daemon *daemon = context;
	struct pk_tenant *tenant = tenant_of(daemon, sandbox);
	char name[FILE_NAME_MAX];

	if (!tenant)
		return;
	unlinkat(daemon->containers->dir, file_of(sandbox, name), 0);
	forget(tenant);
}
