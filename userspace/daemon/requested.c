#include "daemon/requested.h"

#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/feeds.h"
#include "daemon/remove.h"
#include "daemon/requested_file.h"
#include "daemon/spool.h"
#include "host/cgroup.h"
#include "monitor/watch.h"
#include "sandbox/sandbox.h"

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
	pk_spool_stop(requested);
	pk_removal_free(requested->removal);
	event_freep(&requested->lease);
	cJSON_Delete(requested->terms);
	free(requested);
}

static void on_expiry(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct pk_requested *requested = context;

	pk_log("the lease of %s has run out", requested->name);
	if (pk_remove(requested, "expired") < 0)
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
						   .kind = pk_get(terms, "container")
								   ? PK_SLOT_CONTAINER
								   : PK_SLOT_PLAIN,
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

static bool has_text(const cJSON *list, const char *text)
{
	const cJSON *item;

	cJSON_ArrayForEach(item, list)
		if (pk_streq(pk_get_text(item, ""), text))
			return true;
	return false;
}

bool pk_requested_hide(cJSON *terms, const char *path)
{
	cJSON *list = cJSON_GetObjectItemCaseSensitive(terms, "hide")
			      ?: cJSON_AddArrayToObject(terms, "hide");

	if (has_text(list, path))
		return false;
	/* What it was created with comes first. */
	if (cJSON_GetArraySize(list) >= PK_HIDDEN_MAX)
		cJSON_DeleteItemFromArray(list, PK_HIDDEN_MAX / 2);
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

/* What cannot be watched must not run on, and nobody else will end what picket made. */
static void restore(struct pk_daemon *daemon, const char *file)
{
	__cleanup(pk_binding_release) struct pk_binding binding = {};
	__cleanup(cJSON_Deletep) cJSON *terms = NULL;
	struct pk_requested *requested = NULL;
	__autobuf struct pk_buf text = {};
	struct pk_error error = {"out of memory"};
	int r = pk_terms_read(daemon, file, &terms, &binding, &error);

	if (r == 0) {
		requested = pk_requested_add(daemon, cJSON_Duplicate(terms, true));
		r = requested ? pk_requested_adopt(requested, &binding, &error) : -ENOMEM;
	}
	if (r == 0 && pk_get(terms, "container"))
		pk_feeds_offer(daemon, requested->sandbox, 0, NULL, 0);
	else if (r == 0)
		pk_feeds_give(daemon, requested->sandbox, &text);
	if (r == 0)
		return;

	if (requested)
		pk_requested_free(requested);
	unlinkat(daemon->requested->dir, file, 0);
	pk_terms_remove(daemon, terms);
	if (r == -ESTALE || r == -ENOENT)
		return;
	pk_buf_printf(
		&text,
		"the sandbox on request %s cannot be taken up, and is ended if picket made it: %s",
		terms ? pk_get_text(terms, "name") : file, error.text);
	pk_log("%s", pk_buf_str(&text));
	pk_sandbox_gap(daemon->env, NULL, 1, pk_buf_str(&text));
}

/* Those that a daemon was making or removing as it died, or whose file is lost. */
static void remove_unknown_cgroups(struct pk_daemon *daemon)
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(AT_FDCWD, daemon->requested->parent);
	struct dirent *entry;

	while (listing && (entry = pk_fs_next(listing))) {
		char *suffix = strrchr(entry->d_name, '.');
		__autoclose int cgroup = -1;
		bool is_known;

		if (entry->d_type != DT_DIR || !suffix || !pk_streq(suffix, PK_HOME_SUFFIX))
			continue;
		*suffix = '\0';
		is_known = pk_requested_named(daemon, entry->d_name);
		*suffix = '.';
		cgroup = is_known ? -1 : pk_cgroup_open(dirfd(listing), entry->d_name);
		if (cgroup >= 0 && pk_cgroup_kill_and_wait(cgroup))
			pk_cgroup_remove(dirfd(listing), entry->d_name);
	}
}

/* Beside our own cgroup, as a service manager kills all that is within that. */
static int choose_parent(struct pk_daemon *daemon, char parent[PATH_MAX])
{
	const char *above = daemon->config->cgroup_parent;
	char own[PATH_MAX];
	struct stat state;
	int r = above ? 0 : pk_cgroup_own(own);

	if (r < 0 || fstat(daemon->state.dir, &state) < 0)
		return r ?: -errno;
	if (!above)
		above = strlen(own) <= strlen(daemon->env->cgroup_mount) + 1 ? own : dirname(own);
	r = snprintf(parent, PATH_MAX, "%s/picket-%jx-%jx", above, (uintmax_t)state.st_dev,
		     (uintmax_t)state.st_ino);
	return r < PATH_MAX ? 0 : -ENAMETOOLONG;
}

int pk_requested_open(struct pk_daemon *daemon, struct pk_error *error)
{
	struct pk_requested_set *set = daemon->requested = calloc(1, sizeof(*set));
	__cleanup(closedirp) DIR *listing = NULL;
	struct dirent *entry;
	uint64_t id;
	int r;

	if (!set)
		return pk_fail(error, -ENOMEM, "out of memory");
	/* A full disk is no reason not to enforce. Each request will say that it cannot be saved.
	 */
	mkdirat(daemon->state.dir, PK_REQUESTED_DIR, 0700);
	set->dir =
		openat(daemon->state.dir, PK_REQUESTED_DIR, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (set->dir < 0 && errno != ENOENT)
		return pk_fail_errno(error, -errno,
				     "cannot open " PK_REQUESTED_DIR " in the state directory");
	r = choose_parent(daemon, set->parent);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot find our own cgroup");

	listing = pk_fs_list(set->dir, ".");
	while (listing && (entry = pk_fs_next(listing)))
		if (pk_units_parse_count(entry->d_name, UINT64_MAX, &id) == 0)
			restore(daemon, entry->d_name);
	remove_unknown_cgroups(daemon);
	return 0;
}

void pk_requested_close(struct pk_requested_set *set)
{
	if (!set)
		return;
	while (set->by_name)
		pk_requested_free(set->by_name);
	/* This fails unless it is empty. */
	rmdir(set->parent);
	pk_closep(&set->dir);
	free(set);
}
