#include "daemon/requested_open.h"

#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/feeds.h"
#include "daemon/remove.h"
#include "daemon/requested_file.h"
#include "host/cgroup.h"
#include "sandbox/sandbox.h"

/* What cannot be watched must not run on, and nobody else will end what picket made. */
static void restore(struct pk_daemon *daemon, const char *file)
{
	__cleanup(pk_binding_release) struct pk_binding binding = {};
	__cleanup(cJSON_Deletep) cJSON *terms = NULL;
	struct pk_requested *requested = NULL;
	__autobuf struct pk_buf text = {};
	struct pk_error error = {"out of memory"};
	int r = pk_terms_read(daemon, file, &terms, &binding, &error);

	if (r == 0 && !pk_slots_find(daemon->env->sensor, pk_terms_cgroup_id(terms)))
		r = pk_fail(&error, -ESRCH, "the hooks were not watching it");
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
	unlinkat(daemon->requested_dir, file, 0);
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

static int expire(struct pk_requested *requested)
{
	pk_log("the lease of %s has run out", requested->name);
	return pk_remove(requested, "expired");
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
	set->on_expiry = expire;
	/* A full disk is no reason not to enforce. Each request will say that it cannot be saved.
	 */
	mkdirat(daemon->state.dir, PK_REQUESTED_DIR, 0700);
	daemon->requested_dir =
		openat(daemon->state.dir, PK_REQUESTED_DIR, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (daemon->requested_dir < 0 && errno != ENOENT)
		return pk_fail_errno(error, -errno,
				     "cannot open " PK_REQUESTED_DIR " in the state directory");
	r = choose_parent(daemon, set->parent);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot find our own cgroup");

	listing = pk_fs_list(daemon->requested_dir, ".");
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
		pk_remove_from_memory(set->by_name);
	/* This fails unless it is empty. */
	rmdir(set->parent);
	free(set);
}
