#include "daemon/policies.h"

#include "base/fs.h"
#include "base/text.h"
#include "host/resolve.h"
#include "policy/shipped.h"

static size_t index_of(const struct pk_policy_set *set, const char *name)
{
	size_t i = 0;

	while (i < set->count && !pk_streq(set->items[i].policy->name, name))
		i++;
	return i;
}

static int add(struct pk_policy_set *set, const char *source, const char *dir,
	       struct pk_error *error)
{
	struct pk_binding *items;
	int r;

	if (index_of(set, source) < set->count)
		return 0;
	items = reallocarray(set->items, set->count + 1, sizeof(*items));
	if (!items)
		return pk_fail(error, -ENOMEM, "out of memory");
	set->items = items;
	items[set->count] = (struct pk_binding){};
	r = pk_policy_load(source, &(struct pk_policy_options){.dir = dir},
			   &items[set->count].policy, error);
	set->count += r == 0;
	return r ?: pk_resolve_here(&items[set->count - 1].policy, NULL, NULL, error);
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

void pk_policy_set_log_warnings(const struct pk_policy_set *set)
{
	for (size_t i = 0; i < set->count; i++)
		for (size_t j = 0; j < set->items[i].policy->warnings.count; j++)
			pk_log("warning: %s", set->items[i].policy->warnings.items[j]);
}

int pk_policy_set_bind(struct pk_policy_set *set, const struct pk_sandbox_env *env,
		       struct pk_error *error)
{
	int r = pk_binding_install(&set->items[0], env, error);

	for (size_t i = 1; r == 0 && i < set->count; i++)
		r = pk_binding_offer(&set->items[i], env, error);
	return r;
}

void pk_policy_set_release(struct pk_policy_set *set)
{
	while (set->count)
		pk_binding_release(&set->items[--set->count]);
	free(TAKE_PTR(set->items));
}

const struct pk_binding *pk_policy_set_find(const struct pk_policy_set *set, const char *name)
{
	size_t i = name ? index_of(set, name) : 0;

	return i < set->count ? &set->items[i] : NULL;
}
