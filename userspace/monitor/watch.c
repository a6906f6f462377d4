#include "monitor/watch.h"

#include <inttypes.h>
#include <utlist.h>

#include "base/fs.h"
#include "base/text.h"
#include "host/cgroup.h"
#include "monitor/registry.h"

/* A cgroup whose children are sandboxes. */
struct pk_watch {
	int dir;
	uint64_t id;
	struct pk_buf path; /* within the hierarchy */
	char *directory;
	struct pk_binding binding;
	struct pk_watch *next;
};

/* Killing any of these would take the host, or its guard, along. */
static int check_killable(int cgroup, const char *path, struct pk_error *error)
{
	if (pk_cgroup_holds(cgroup, 1))
		return pk_fail(error, -EINVAL, "refusing to watch %s: it holds the host's PID 1",
			       path);
	if (pk_cgroup_holds(cgroup, (uint32_t)getpid()))
		return pk_fail(error, -EINVAL, "refusing to watch %s: it holds picket itself",
			       path);
	return 0;
}

static int check_not_root(struct pk_monitor *monitor, int cgroup, const char *path,
			  struct pk_error *error)
{
	if (pk_slots_level(monitor->env.sensor, cgroup) > 0)
		return 0;
	return pk_fail(
		error, -EINVAL,
		"refusing to watch %s: it is the root cgroup; give the sandboxes a directory of their own",
		path);
}

static bool is_within(const char *path, const char *directory)
{
	const char *rest = pk_text_after(path, directory);

	return rest && (!*rest || *rest == '/');
}

/* Two gates would judge, and count, each packet twice. */
static int check_apart(struct pk_monitor *monitor, const char *path, struct pk_error *error)
{
	struct pk_watch *watch;

	LL_FOREACH(monitor->watches, watch)
		if (is_within(path, watch->path.data) || is_within(watch->path.data, path))
			return pk_fail(error, -EEXIST,
				       "cannot watch both %s and %s: one is within the other",
				       watch->path.data, path);
	return 0;
}

static int explain(struct pk_monitor *monitor, int r, const char *path, struct pk_error *error)
{
	if (r == -ENOSPC)
		return pk_fail(error, r, "%s is NOT watched: a daemon takes at most %u sandboxes",
			       path, pk_slots_capacity(monitor->env.sensor));
	if (r == -E2BIG)
		return pk_fail(
			error, r,
			"cannot watch %s: sandboxes may sit at no more than %d different depths",
			path, PK_LEVELS_MAX);
	if (r == -EEXIST)
		return pk_fail(error, r, "cannot watch %s: it is within a sandbox", path);
	return pk_fail_errno(error, r, "cannot watch %s", path);
}

static void free_watch(struct pk_watch *watch)
{
	pk_closep(&watch->dir);
	pk_buf_release(&watch->path);
	pk_binding_release(&watch->binding);
	free(watch->directory);
	free(watch);
}
PK_DEFINE_CLEANUP(struct pk_watch *, free_watch)

int pk_monitor_watch(struct pk_monitor *monitor, const char *path, const struct pk_binding *binding,
		     struct pk_error *error)
{
	__cleanup(free_watchp) struct pk_watch *watch = calloc(1, sizeof(*watch));
	struct pk_watch *same;
	int r;

	if (!watch)
		return pk_fail(error, -ENOMEM, "out of memory");
	pk_binding_set(&watch->binding, binding);
	watch->dir = pk_cgroup_open(AT_FDCWD, path);
	if (watch->dir == -EMEDIUMTYPE)
		return pk_fail(error, -EINVAL, "cannot watch %s: it is not a cgroup v2 directory",
			       path);
	r = watch->dir < 0 ? watch->dir : pk_cgroup_path(watch->dir, &watch->path);
	if (r == 0 && !(watch->directory = realpath(path, NULL)))
		r = -errno;
	if (r < 0)
		return explain(monitor, r, path, error);
	watch->id = pk_cgroup_id(watch->dir);
	LL_SEARCH_SCALAR(monitor->watches, same, id, watch->id);
	if (same)
		return 0;

	r = check_not_root(monitor, watch->dir, path, error);
	if (r == 0)
		r = check_killable(watch->dir, path, error);
	if (r == 0)
		r = check_apart(monitor, watch->path.data, error);
	if (r == 0)
		r = pk_sensor_gate(monitor->env.sensor, watch->dir, error);
	if (r < 0)
		return r;
	r = pk_slots_watch(monitor->env.sensor, watch->dir, pk_tables_number(binding->tables));
	if (r < 0)
		return explain(monitor, r, path, error);

	LL_APPEND(monitor->watches, watch);
	TAKE_PTR(watch);
	return 0;
}

void pk_monitor_rebind_watches(struct pk_monitor *monitor, const struct pk_binding *binding)
{
	struct pk_watch *watch;

	LL_FOREACH(monitor->watches, watch)
		if (pk_slots_watch(monitor->env.sensor, watch->dir,
				   pk_tables_number(binding->tables)) == 0)
			pk_binding_set(&watch->binding, binding);
}

size_t pk_monitor_unwatched(const struct pk_monitor *monitor)
{
	return monitor->unadopted;
}

static int take_slot(struct pk_monitor *monitor, const struct pk_adoption *adoption,
		     struct pk_slot **slot, struct pk_error *error)
{
	__autoclose int cgroup = pk_cgroup_open(AT_FDCWD, adoption->directory);
	struct pk_sensor *sensor = monitor->env.sensor;
	__autobuf struct pk_buf path = {};
	int r;

	/* One that ended while no daemon ran may still have a kill to its name. */
	if (cgroup == -ENOENT || (cgroup >= 0 && pk_cgroup_id(cgroup) != adoption->cgroup_id))
		return *slot && pk_slots_claim(sensor, *slot, adoption->cgroup_id)
			       ? 0
			       : explain(monitor, -ENOENT, adoption->directory, error);
	r = cgroup < 0 ? cgroup : pk_cgroup_path(cgroup, &path);
	if (r < 0)
		return explain(monitor, r, adoption->directory, error);
	r = check_not_root(monitor, cgroup, path.data, error);
	r = r ?: check_killable(cgroup, path.data, error);
	r = r ?: check_apart(monitor, path.data, error);
	if (r < 0)
		return r;
	r = pk_slots_adopt(sensor, cgroup, pk_tables_number(adoption->binding->tables), 0,
			   adoption->kind, slot);
	return r < 0 ? explain(monitor, r, path.data, error) : 0;
}

int pk_monitor_adopt(struct pk_monitor *monitor, const struct pk_adoption *adoption,
		     struct pk_sandbox **result, struct pk_error *error)
{
	struct pk_sandbox_spec spec = {
		.slot = pk_slots_find(monitor->env.sensor, adoption->cgroup_id),
		.cgroup_id = adoption->cgroup_id,
		.directory = adoption->directory,
		.name = adoption->name,
		.binding = adoption->binding,
		.identity = adoption->identity,
		.origin = adoption->origin};
	bool is_new = !spec.slot;
	struct pk_entry *entry;
	int r;

	if (pk_registry_find(monitor, adoption->cgroup_id))
		return explain(monitor, -EALREADY, adoption->directory, error);
	r = take_slot(monitor, adoption, &spec.slot, error);
	if (r < 0)
		return r;
	r = pk_registry_add(monitor, &spec, &entry);
	if (r < 0) {
		pk_slots_free(monitor->env.sensor, spec.slot);
		return explain(monitor, r, adoption->directory, error);
	}
	r = pk_sandbox_gate(entry->sandbox, error);
	if (r < 0) {
		pk_registry_release(monitor, entry, "released");
		return r;
	}
	entry->is_new = is_new;
	*result = entry->sandbox;
	return 0;
}

struct pk_entry *pk_watch_claim(struct pk_monitor *monitor, uint32_t index)
{
	struct pk_slot *slot = pk_sensor_slot(monitor->env.sensor, index);
	struct pk_entry *entry = pk_registry_at(monitor, index);
	uint64_t id = slot ? PK_LOAD(slot->cgroup) : 0;
	__autobuf struct pk_buf directory = {};
	struct pk_watch *watch;

	if (entry || !id)
		return entry;
	LL_SEARCH_SCALAR(monitor->watches, watch, id, slot->watch);
	if (!watch || !pk_slots_claim(monitor->env.sensor, slot, id))
		return NULL;
	pk_buf_printf(&directory, "%s/%s", watch->directory, slot->name);
	pk_registry_add(monitor,
			&(struct pk_sandbox_spec){.slot = slot,
						  .cgroup_id = id,
						  .directory = pk_buf_str(&directory),
						  .name = slot->name,
						  .binding = &watch->binding},
			&entry);
	return entry;
}

void pk_watch_claim_all(struct pk_monitor *monitor)
{
	for (uint32_t i = 0; i < pk_slots_used(monitor->env.sensor); i++)
		pk_watch_claim(monitor, i);
}

static int adopt_child(struct pk_monitor *monitor, struct pk_watch *watch,
		       const struct dirent *child)
{
	struct pk_sensor *sensor = monitor->env.sensor;
	__autoclose int cgroup = -1;
	struct pk_entry *entry;
	struct pk_slot *slot;
	bool had_slot;
	int r;

	if (pk_registry_find(monitor, child->d_ino))
		return 0;
	cgroup = pk_cgroup_open(watch->dir, child->d_name);
	if (cgroup < 0)
		return cgroup == -ENOENT ? 0 : cgroup;
	had_slot = pk_slots_find(sensor, child->d_ino);
	r = pk_slots_adopt(sensor, cgroup, pk_tables_number(watch->binding.tables), watch->id,
			   PK_SLOT_PLAIN, &slot);
	if (r < 0 || pk_registry_at(monitor, slot->index))
		return r;

	/* An earlier daemon may have known it by another route. */
	slot->watch = watch->id;
	entry = pk_watch_claim(monitor, slot->index);
	if (!entry)
		return -ENOMEM;
	/* One that has had to wait for room has also had the time to arrange its view. */
	if (monitor->env.started)
		pk_sandbox_start(entry->sandbox, false, 0);
	else
		entry->is_new = !had_slot;
	return 0;
}

/* `example` is empty if none of them is unwatched any more. */
static void report_unwatched(struct pk_monitor *monitor, uint64_t count, const char *example)
{
	__autobuf struct pk_buf text = {};

	pk_buf_printf(&text, "a daemon takes at most %u sandboxes, and %" PRIu64 " more came: ",
		      pk_slots_capacity(monitor->env.sensor), count);
	if (*example)
		pk_buf_printf(&text, "%zu NOT watched until others end, such as %s",
			      monitor->unadopted, example);
	else
		pk_buf_puts(&text, "NOT watched at first, or at all");
	pk_log("%s", pk_buf_str(&text));
	pk_sandbox_gap(&monitor->env, NULL, count, pk_buf_str(&text));
}

static void scan(struct pk_monitor *monitor)
{
	uint64_t came = __atomic_exchange_n(&monitor->env.shared->turned_away, 0, __ATOMIC_SEQ_CST);
	size_t before = PK_TAKE(monitor->unadopted, 0);
	__autobuf struct pk_buf newest = {};
	uint64_t newest_id = 0;
	struct pk_watch *watch;

	LL_FOREACH(monitor->watches, watch) {
		__cleanup(closedirp) DIR *listing = pk_fs_list(watch->dir, ".");
		struct dirent *entry;

		while (listing && (entry = pk_fs_next(listing))) {
			if (entry->d_type != DT_DIR || adopt_child(monitor, watch, entry) == 0)
				continue;
			monitor->unadopted++;
			if (entry->d_ino < newest_id)
				continue;
			newest_id = entry->d_ino;
			pk_buf_reset(&newest);
			pk_buf_printf(&newest, "%s/%s", watch->path.data, entry->d_name);
		}
	}
	/* Some came and went unheard. */
	pk_watch_claim_all(monitor);

	/* The hooks count no cgroup that is older than the watch. One born just now, they have. */
	if (!PK_LOAD(monitor->env.shared->turned_away) || !monitor->env.started)
		came = MAX(came, monitor->unadopted - MIN(before, monitor->unadopted));
	if (came)
		report_unwatched(monitor, came, pk_buf_str(&newest));
}

void pk_watch_tick(struct pk_monitor *monitor, bool is_second)
{
	uint64_t missed = PK_LOAD(monitor->env.shared->missed_notes);

	if (PK_TAKE(monitor->missed_notes, missed) != missed ||
	    PK_LOAD(monitor->env.shared->turned_away) || (is_second && monitor->unadopted))
		scan(monitor);
}

void pk_watch_start(struct pk_monitor *monitor)
{
	__autobuf struct pk_buf ids = {};
	struct pk_watch *watch;

	monitor->missed_notes = PK_LOAD(monitor->env.shared->missed_notes);
	scan(monitor);
	LL_FOREACH(monitor->watches, watch)
		pk_buf_append(&ids, &watch->id, sizeof(watch->id));
	if (!ids.failed)
		pk_slots_keep_watches(monitor->env.sensor, (const uint64_t *)ids.data,
				      ids.len / sizeof(uint64_t));

	for (uint32_t i = 0; i < pk_slots_used(monitor->env.sensor); i++) {
		struct pk_slot *slot = pk_sensor_slot(monitor->env.sensor, i);

		if (!pk_watch_claim(monitor, i) && PK_LOAD(slot->cgroup) &&
		    pk_slots_claim(monitor->env.sensor, slot, slot->cgroup))
			pk_slots_free(monitor->env.sensor, slot);
	}
}

void pk_watch_free_all(struct pk_monitor *monitor)
{
	struct pk_watch *watch, *next;

	LL_FOREACH_SAFE(monitor->watches, watch, next)
		free_watch(watch);
	monitor->watches = NULL;
}
