#include "daemon/policies.h"

#include <utlist.h>

#include "base/fs.h"
#include "base/text.h"
#include "monitor/sandbox.h"
#include "policy/shipped.h"

static size_t index_of(const struct pk_policy_set *set, const char *name)
{
	size_t i = 0;

	while (i < set->count && !pk_streq(set->policies[i]->name, name))
		i++;
	return i;
}

static int add(struct pk_policy_set *set, const char *source, const char *dir,
	       struct pk_error *error)
{
	struct pk_policy *policy;
	int r;

	if (index_of(set, source) < set->count)
		return 0;
	if (set->count == PK_POLICY_SET_MAX)
		return pk_fail(error, -E2BIG, "%s has too many policies: a daemon takes at most %d",
			       dir, PK_POLICY_SET_MAX);
	r = pk_policy_load(source, &(struct pk_policy_options){.dir = dir}, &policy, error);
	if (r < 0)
		return r;
	for (size_t i = 0; i < policy->warnings.count; i++)
		pk_log("warning: %s", policy->warnings.items[i]);
	set->policies[set->count++] = policy;
	return 0;
}

/* Editors and Kubernetes keep their own files there, under names that start with a dot. */
static int add_directory(struct pk_policy_set *set, const char *dir, struct pk_error *error)
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(AT_FDCWD, dir);
	struct dirent *entry;
	int r = 0;

	if (!listing)
		return pk_fail_errno(error, -errno, "cannot read the policy directory %s", dir);
	while (r == 0 && (entry = pk_fs_next(listing))) {
		char *dot = strrchr(entry->d_name, '.');

		if (entry->d_name[0] == '.' || !dot || !pk_streq(dot, ".json"))
			continue;
		*dot = '\0';
		r = add(set, entry->d_name, dir, error);
	}
	return r;
}

int pk_policy_set_load(const struct pk_daemon_config *config, struct pk_policy_set *set,
		       struct pk_error *error)
{
	const struct pk_selectors *select = &config->containers.select;
	int r = add(set, config->policy, config->policy_dir, error);

	if (r < 0 || !config->containers.enabled)
		return r;
	if (config->policy_dir)
		r = add_directory(set, config->policy_dir, error);
	for (const struct pk_shipped *shipped = pk_shipped; r == 0 && shipped->name; shipped++)
		r = add(set, shipped->name, config->policy_dir, error);

	for (size_t i = 0; r == 0 && i < select->count; i++)
		if (select->items[i].policy && index_of(set, select->items[i].policy) == set->count)
			r = pk_fail(error, -ENOENT,
				    "containers.select names the policy \"%s\", which is neither "
				    "shipped nor in the policy directory",
				    select->items[i].policy);
	return r;
}

static struct pk_binding *find_equal(struct pk_monitor *monitor, const struct pk_policy *policy)
{
	for (size_t i = 0; i < ARRAY_SIZE(monitor->bindings); i++) {
		const struct pk_policy *bound = monitor->bindings[i].policy;

		if (bound && pk_streq(bound->name, policy->name) &&
		    pk_streq(bound->json, policy->json))
			return &monitor->bindings[i];
	}
	return NULL;
}

int pk_policy_set_bind(struct pk_policy_set *set, struct pk_monitor *monitor,
		       struct pk_error *error)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < set->count; i++) {
		set->bindings[i] = find_equal(monitor, set->policies[i]);
		if (!set->bindings[i])
			r = pk_monitor_bind(monitor, set->policies[i], &set->bindings[i], error);
	}
	return r;
}

void pk_policy_set_prune(const struct pk_policy_set *set, struct pk_monitor *monitor)
{
	bool used[PK_POLICIES_MAX] = {};
	struct pk_sandbox *sandbox;
	struct pk_watch *watch;

	for (size_t i = 0; i < set->count; i++)
		used[set->bindings[i]->number] = true;
	DL_FOREACH(monitor->sandboxes, sandbox)
		used[sandbox->binding->number] = true;
	LL_FOREACH(monitor->watches, watch)
		used[watch->binding->number] = true;
	for (size_t i = 0; i < PK_POLICIES_MAX; i++)
		if (!used[i])
			pk_monitor_unbind(&monitor->bindings[i]);
}

void pk_policy_set_release(struct pk_policy_set *set)
{
	while (set->count)
		pk_policy_unref(set->policies[--set->count]);
}

struct pk_binding *pk_policy_set_find(const struct pk_policy_set *set, const char *name)
{
	size_t i = name ? index_of(set, name) : 0;

	return i < set->count ? set->bindings[i] : NULL;
}
