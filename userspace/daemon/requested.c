#include "daemon/requested.h"

#include "base/text.h"
#include "daemon/requested_file.h"
#include "monitor/watch.h"
#include "sandbox/sandbox.h"

/* For one sandbox. */
#define HIDDEN_MAX 512
#define HIDDEN_BYTES_MAX (64 << 10)

static void renew(struct pk_requested *requested)
{
	double seconds = pk_get_number(requested->terms, "lease");

	if (requested->lease && seconds > 0)
		pk_loop_after(requested->lease, (uint64_t)(seconds * (double)PK_SEC));
}

struct pk_requested *pk_requested_add(struct pk_daemon *daemon, cJSON *terms)
{
	struct pk_requested *requested = calloc(1, sizeof(*requested));

	if (requested) {
		*requested = (struct pk_requested){.daemon = daemon,
						   .terms = terms,
						   .name = pk_get_text(terms, "name"),
						   .owner = (uid_t)pk_get_count(terms, "owner")};
		HASH_ADD_KEYPTR(by_name, daemon->requested->by_name, requested->name,
				strlen(requested->name), requested);
	}
	if (requested && PK_HASH_ADDED(requested->by_name))
		return requested;
	cJSON_Delete(terms);
	free(requested);
	return NULL;
}

void pk_requested_free(struct pk_requested *requested)
{
	struct pk_requested_set *set = requested->daemon->requested;

	HASH_DELETE(by_name, set->by_name, requested);
	if (requested->cgroup_id)
		HASH_DELETE(by_cgroup, set->by_cgroup, requested);
	event_freep(&requested->lease);
	cJSON_Delete(requested->terms);
	free(requested);
}

static void on_expiry(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_requested *requested = context;

	if (requested->daemon->requested->on_expiry(requested) < 0)
		renew(requested);
}

int pk_requested_attach(struct pk_requested *requested, struct pk_sandbox *sandbox,
			struct pk_error *error)
{
	struct pk_daemon *daemon = requested->daemon;

	requested->cgroup_id = pk_sandbox_info(sandbox).cgroup_id;
	HASH_ADD(by_cgroup, daemon->requested->by_cgroup, cgroup_id, sizeof(requested->cgroup_id),
		 requested);
	if (!PK_HASH_ADDED(requested->by_cgroup))
		requested->cgroup_id = 0;
	requested->lease = evtimer_new(daemon->env->loop, on_expiry, requested);
	if (!requested->cgroup_id || !requested->lease)
		return pk_fail(error, -ENOMEM, "out of memory");
	requested->sandbox = sandbox;
	pk_sandbox_keep_dead(sandbox);
	renew(requested);
	return 0;
}

static enum pk_slot_kind kind_of(const cJSON *terms)
{
	if (pk_get(terms, "own_kernel"))
		return PK_SLOT_OPAQUE;
	return pk_get(terms, "container") ? PK_SLOT_CONTAINER : PK_SLOT_PLAIN;
}

int pk_requested_adopt(struct pk_requested *requested, const struct pk_binding *binding,
		       struct pk_error *error)
{
	struct pk_daemon *daemon = requested->daemon;
	const cJSON *terms = requested->terms;
	__autobuf struct pk_buf origin = {};
	struct pk_sandbox *sandbox;
	int r;

	if (!daemon->env->started)
		pk_sandbox_saved_origin(daemon->env, pk_terms_cgroup_id(terms), &origin);
	r = pk_monitor_adopt(daemon->monitor,
			     &(struct pk_adoption){.directory = pk_get_text(terms, "directory"),
						   .cgroup_id = pk_terms_cgroup_id(terms),
						   .name = requested->name,
						   .kind = kind_of(terms),
						   .binding = binding,
						   .identity = pk_get_text(terms, "identity"),
						   .origin = origin.data},
			     &sandbox, error);
	return r ?: pk_requested_attach(requested, sandbox, error);
}

struct pk_requested *pk_requested_named(const struct pk_daemon *daemon, const char *name)
{
	struct pk_requested *requested;

	HASH_FIND(by_name, daemon->requested->by_name, name, strlen(name), requested);
	return requested;
}

struct pk_requested *pk_requested_of(const struct pk_daemon *daemon,
				     const struct pk_sandbox *sandbox)
{
	uint64_t id = pk_sandbox_info(sandbox).cgroup_id;
	struct pk_requested *requested = NULL;

	if (daemon->requested)
		HASH_FIND(by_cgroup, daemon->requested->by_cgroup, &id, sizeof(id), requested);
	return requested && requested->sandbox == sandbox ? requested : NULL;
}

uid_t pk_request_user(const cJSON *request)
{
	return (uid_t)pk_get_count(request, "as");
}

int pk_requested_find(struct pk_daemon *daemon, const cJSON *request, struct pk_requested **result,
		      struct pk_error *error)
{
	const char *name = pk_get_text(request, "name");
	struct pk_requested *requested = pk_requested_named(daemon, name);
	uid_t user = pk_request_user(request);

	/* A later step of a call must not reach another sandbox that has been given the name. */
	if (!requested ||
	    (pk_get(request, "cgroup_id") && pk_terms_cgroup_id(request) != requested->cgroup_id))
		return pk_fail(
			error, -ESRCH,
			"no sandbox that 'picket create' made is called '%s'; see 'picket ps'",
			name);
	if (user && user != requested->owner)
		return pk_fail(error, -EPERM, "permission denied: the sandbox %s is another user's",
			       name);
	if (!requested->sandbox)
		return pk_fail(error, -EAGAIN, "%s is being made or removed", name);
	renew(requested);
	*result = requested;
	return 0;
}

bool pk_requested_hide(cJSON *terms, const char *path)
{
	cJSON *list = cJSON_GetObjectItemCaseSensitive(terms, "hide")
			      ?: cJSON_AddArrayToObject(terms, "hide");
	size_t bytes = strlen(path);
	const cJSON *item;
	int count = 0;

	cJSON_ArrayForEach(item, list) {
		if (pk_streq(pk_get_text(item, ""), path))
			return false;
		bytes += strlen(pk_get_text(item, ""));
		count++;
	}
	/* What it was created with comes first, and fits in the first half. */
	for (; count >= HIDDEN_MAX || bytes > HIDDEN_BYTES_MAX; count--) {
		int index = MIN(count - 1, HIDDEN_MAX / 2);

		bytes -= strlen(pk_get_text(cJSON_GetArrayItem(list, index), ""));
		cJSON_DeleteItemFromArray(list, index);
	}
	return cJSON_AddItemToArray(list, cJSON_CreateString(path));
}

struct save {
	struct pk_job job;
	struct pk_requested *requested;
	cJSON *terms;
	struct pk_policy *policy;
};

static void write_file(struct pk_job *job)
{
	struct save *save = (struct save *)job;
	struct pk_error error;

	if (pk_terms_write(save->requested->daemon, save->terms, save->policy, &error) < 0)
		pk_log("warning: %s", error.text);
}

static void on_written(struct pk_job *job)
{
	struct save *save = (struct save *)job;

	pk_requested_rest(save->requested);
	pk_policy_unref(save->policy);
	cJSON_Delete(save->terms);
	free(save);
}

void pk_requested_save_soon(struct pk_requested *requested)
{
	static const struct pk_job_type type = {.work = write_file, .done = on_written};
	struct save *save = requested->is_busy || !requested->sandbox || requested->removal
				    ? NULL
				    : malloc(sizeof(*save));

	requested->is_unsaved = !save;
	if (!save)
		return;
	*save = (struct save){
		.requested = requested,
		.terms = cJSON_Duplicate(requested->terms, true),
		.policy = pk_policy_ref(
			(struct pk_policy *)pk_sandbox_info(requested->sandbox).policy)};
	requested->is_busy = true;
	pk_workers_submit(requested->daemon->env->workers, &save->job, &type);
}

void pk_requested_rest(struct pk_requested *requested)
{
	requested->is_busy = false;
	if (requested->is_unsaved)
		pk_requested_save_soon(requested);
}
