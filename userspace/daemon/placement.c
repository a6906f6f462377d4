#include "daemon/placement.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/text.h"
#include "container/shim.h"
#include "container/tree.h"
#include "daemon/requested.h"
#include "daemon/requested_file.h"
#include "host/cgroup.h"
#include "sandbox/sandbox.h"

#define SHORT_ID 12

struct search {
	const char *id;
	cJSON *terms;
	unsigned int found;
};

static bool consider_container(void *context, const struct pk_container_cgroup *cgroup)
{
	struct search *search = context;

	if (!pk_text_after(cgroup->id, search->id) ||
	    (search->found && pk_streq(cgroup->id, pk_get_text(search->terms, "container"))))
		return false;
	pk_terms_set_text(search->terms, "directory", cgroup->path);
	pk_terms_set_text(search->terms, "container", cgroup->id);
	return ++search->found > 1;
}

static int find_container(cJSON *terms, const char *id, struct pk_error *error)
{
	struct search search = {id, terms, 0};

	if (strlen(id) >= SHORT_ID)
		pk_tree_walk(NULL, NULL, consider_container, &search);
	if (search.found == 1)
		return 0;
	return pk_fail(
		error, -EINVAL,
		"%s running container has an id that starts with '%s': give at least %d digits",
		search.found ? "more than one" : "no", id, SHORT_ID);
}

static int make_cgroup(const char *path, struct pk_error *error)
{
	if (mkdir(path, 0755) < 0 && errno != EEXIST)
		return pk_fail_errno(error, -EIO, "cannot make the cgroup %s (%s)", path,
				     strerror(errno));
	return 0;
}

static bool note_own_kernel(cJSON *terms, int cgroup, uint32_t *shim_pid)
{
	const char *id = pk_get_text_or_null(terms, "container");
	struct pk_shim shim = {};

	if (!id || pk_shim_find(cgroup, id, &shim) < 0)
		return true;
	*shim_pid = shim.uid ? 0 : shim.pid;
	return pk_terms_set_text(terms, "own_kernel", pk_shim_own_kernel(&shim, true));
}

int pk_placement_find(const struct pk_daemon *daemon, const cJSON *request, cJSON *terms,
		      uint32_t *shim, struct pk_error *error)
{
	const char *parent = daemon->requested->parent;
	const char *container = pk_get_text_or_null(request, "container");
	const char *home = pk_get_text(terms, "home");
	char path[PATH_MAX + 16], id[24];
	__autofree char *directory = NULL;
	__autoclose int cgroup = -1;
	int r = 0;

	if (container && !pk_get(terms, "directory"))
		r = find_container(terms, container, error);
	r = r ?: make_cgroup(parent, error) ?: make_cgroup(home, error);
	pk_cgroup_count_memory_below(parent);
	pk_cgroup_count_memory_below(home);
	snprintf(path, sizeof(path), "%s/sandbox", home);
	if (r == 0 && !pk_get(terms, "directory"))
		r = make_cgroup(path, error);
	else
		pk_text_copy(path, sizeof(path), pk_get_text(terms, "directory"));
	if (r < 0)
		return r;

	directory = realpath(path, NULL);
	cgroup = directory ? pk_cgroup_open(AT_FDCWD, directory) : -errno;
	if (cgroup < 0)
		return pk_fail(error, -EINVAL, "cannot adopt %s: %s", path,
			       cgroup == -EMEDIUMTYPE ? "it is not a cgroup v2 directory"
						      : strerror(-cgroup));
	snprintf(id, sizeof(id), "%" PRIu64, pk_cgroup_id(cgroup));
	if (!pk_terms_set_text(terms, "directory", directory) ||
	    !pk_terms_set_text(terms, "cgroup_id", id) || !note_own_kernel(terms, cgroup, shim))
		return pk_fail(error, -ENOMEM, "out of memory");
	return 0;
}

struct overlap {
	const char *path;
	const char *found;
};

static void find_within(void *context, struct pk_sandbox *sandbox)
{
	struct pk_sandbox_info info = pk_sandbox_info(sandbox);
	struct overlap *overlap = context;
	const char *rest = pk_text_after(info.path, overlap->path);

	if (rest && *rest == '/' && !info.removed)
		overlap->found = info.name;
}

static int check_adoptable(struct pk_daemon *daemon, const cJSON *terms,
			   const struct pk_sandbox *known, struct pk_error *error)
{
	const char *directory = pk_get_text(terms, "directory");
	struct overlap overlap = {pk_text_after(directory, daemon->env->cgroup_mount) ?: directory,
				  NULL};
	const struct pk_requested *other;

	for (other = daemon->requested->by_name; other; other = other->by_name.next)
		if (pk_terms_cgroup_id(other->terms) == pk_terms_cgroup_id(terms))
			return pk_fail(error, -EEXIST, "%s is the sandbox %s already", directory,
				       other->name);
	if (known && pk_sandbox_info(known).slot == PK_NO_SLOT)
		return pk_fail(error, -EDQUOT, "the daemon has no room to watch %s", directory);
	pk_monitor_for_each(daemon->monitor, find_within, &overlap);
	return overlap.found ? pk_fail(error, -EINVAL, "cannot adopt %s: it holds %s", directory,
				       overlap.found)
			     : 0;
}

/* Its records go on saying which container it is. */
static bool write_identity(cJSON *terms, const struct pk_sandbox *known)
{
	__cleanup(cJSON_Deletep) cJSON *identity = NULL;
	__autobuf struct pk_buf before = {};
	__autofree char *text = NULL;
	const cJSON *label;
	cJSON *labels;

	pk_buf_printf(&before, "{%s}", (known ? pk_sandbox_info(known).identity : NULL) ?: "");
	identity = cJSON_Parse(pk_buf_str(&before));
	pk_terms_copy(identity, "owner", pk_get(terms, "owner"));
	pk_terms_set_text(identity, "container_id", pk_get_text_or_null(terms, "container"));
	pk_terms_set_text(identity, "own_kernel", pk_get_text_or_null(terms, "own_kernel"));
	labels = cJSON_GetObjectItemCaseSensitive(identity, "labels")
			 ?: cJSON_AddObjectToObject(identity, "labels");
	cJSON_ArrayForEach(label, pk_get(terms, "labels"))
		pk_terms_copy(labels, label->string, label);
	text = cJSON_PrintUnformatted(identity);
	if (text)
		text[strlen(text) - 1] = '\0';
	return text && pk_terms_set_text(terms, "identity", text + 1);
}

int pk_placement_check(struct pk_daemon *daemon, const cJSON *request, cJSON *terms,
		       struct pk_error *error)
{
	struct pk_sandbox *known;
	int r = 0;

	pk_monitor_catch_up(daemon->monitor);
	known = pk_monitor_find(daemon->monitor, pk_terms_cgroup_id(terms));
	if (pk_get(request, "cgroup") || pk_get(request, "container"))
		r = check_adoptable(daemon, terms, known, error);
	if (r < 0)
		return r;
	if (known && pk_sandbox_info(known).is_container && !pk_get(terms, "container"))
		cJSON_AddTrueToObject(terms, "container");
	if (!write_identity(terms, known))
		return pk_fail(error, -ENOMEM, "out of memory");
	return 0;
}
