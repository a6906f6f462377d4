#include "monitor/watch.h"

#include <fcntl.h>
#include <utlist.h>

#include "base/json.h"
#include "base/text.h"
#include "host/cgroup.h"
#include "monitor/children.h"
#include "monitor/registry.h"
#include "monitor/traces.h"

/* For watch->reported, beside the id of a directory, and 0 for a missing one. */
#define UNREPORTED UINT64_MAX
#define FAILED (UINT64_MAX - 1)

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
		if (is_within(path, watch->path) || is_within(watch->path, path))
			return pk_fail(error, -EEXIST,
				       "cannot watch both %s and %s: one is within the other",
				       watch->path, path);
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
	pk_binding_release(&watch->binding);
	free(watch);
}
PK_DEFINE_CLEANUP(struct pk_watch *, free_watch)

/* The hooks may still be looking for an earlier daemon's sandboxes, so they are no guide to this.
 */
static int check_count(struct pk_monitor *monitor, const struct pk_watch *new,
		       struct pk_error *error)
{
	const struct pk_watch *watch, *first;
	size_t count = 1, depths = 1;

	LL_FOREACH(monitor->watches, watch) {
		LL_SEARCH_SCALAR(monitor->watches, first, watched.wire.level,
				 watch->watched.wire.level);
		depths += first == watch && watch->watched.wire.level != new->watched.wire.level;
		count++;
	}
	if (count > PK_WATCHES_MAX)
		return pk_fail(error, -E2BIG,
			       "cannot watch %s: a daemon takes at most %d directories",
			       new->watched.path, PK_WATCHES_MAX);
	return depths > PK_LEVELS_MAX ? explain(monitor, -E2BIG, new->watched.path, error) : 0;
}

static void set_policy(struct pk_monitor *monitor, struct pk_watch *watch,
		       const struct pk_binding *binding)
{
	pk_binding_set(&watch->binding, binding);
	if (binding->policy->limits.of[PK_RES_MEMORY] != PK_UNLIMITED)
		pk_cgroup_count_memory_below(watch->watched.path);
	watch->watched.wire.policy = pk_tables_number(binding->tables);
	watch->watched.wire.fail_closed = pk_watch_fails_closed(monitor, binding);
	watch->enforced = false;
}

int pk_monitor_watch(struct pk_monitor *monitor, const char *path, const struct pk_binding *binding,
		     struct pk_error *error)
{
	__cleanup(free_watchp) struct pk_watch *watch = calloc(1, sizeof(*watch));
	__autoclose int cgroup = pk_cgroup_open(AT_FDCWD, path);
	struct pk_sensor *sensor = monitor->env.sensor;
	int r = watch ? pk_watched_init(sensor, path, &watch->watched) : -ENOMEM;
	struct pk_watch *same;

	if (r == -EMEDIUMTYPE)
		return pk_fail(error, -EINVAL, "cannot watch %s: it is not a cgroup v2 directory",
			       path);
	if (r != 0)
		return explain(monitor, r, path, error);
	LL_SEARCH_SCALAR(monitor->watches, same, watched.wire.id, watch->watched.wire.id);
	if (same)
		return 0;
	watch->path = pk_text_after(watch->watched.path, monitor->env.cgroup_mount);
	if (!watch->path || *watch->path != '/')
		watch->path = watch->watched.path;

	if (cgroup >= 0)
		r = check_not_root(monitor, cgroup, path, error)
			    ?: check_killable(cgroup, path, error);
	r = r ?: check_apart(monitor, watch->path, error);
	r = r ?: check_count(monitor, watch, error);
	r = r ?: pk_watched_attach(sensor, &watch->watched, error);
	if (r < 0)
		return r;
	set_policy(monitor, watch, binding);
	/* If the hooks have no room for it yet, the start makes some and tries again. */
	pk_watched_begin(sensor, &watch->watched);

	LL_APPEND(monitor->watches, watch);
	TAKE_PTR(watch);
	return 0;
}

/* What became of the sandboxes in a directory that had no gate. */
static void describe_wait(struct pk_buf *text, const struct pk_wire_watch *held)
{
	if (!held->fail_closed)
		pk_buf_puts(text, "nothing was denied to its sandboxes");
	else if (held->gate == PK_GATE_AWAITED)
		pk_buf_printf(text, "its sandboxes were refused %u sockets", held->refused);
	else
		pk_buf_puts(text,
			    "any sandbox that opened a network socket was killed for it, as no "
			    "parent was left to refuse one");
}

/* Tells of a change since the last time. `held` is what the hooks had before we gated it. */
static void report(struct pk_monitor *monitor, struct pk_watch *watch,
		   const struct pk_wire_watch *held, const char *failure)
{
	uint64_t now = failure ? FAILED : watch->watched.directory;
	uint64_t before = PK_TAKE(watch->reported, now);
	__autobuf struct pk_buf text = {};

	if (now == before)
		return;
	pk_buf_printf(&text, "the watched directory %s ", watch->path);
	if (failure) {
		pk_buf_printf(&text, "cannot be followed for now: %s", failure);
	} else if (!now) {
		pk_buf_puts(&text, "is missing; it will be watched when it is made again");
	} else if (held->gate != PK_GATE_ATTACHED) {
		pk_buf_puts(&text, "was made anew, and has the gate again; until now ");
		describe_wait(&text, held);
	} else {
		return;
	}
	pk_log("%s", pk_buf_str(&text));
	pk_sandbox_gap(&monitor->env, NULL, 0, pk_buf_str(&text));
}

/* Brings the hooks up to date with the directory that is at the path now. */
static void follow(struct pk_monitor *monitor, struct pk_watch *watch)
{
	struct pk_sensor *sensor = monitor->env.sensor;
	struct pk_watched *watched = &watch->watched;
	uint64_t directory = watched->directory, ancestor = watched->wire.ancestor;
	struct pk_wire_watch held = {.gate = PK_GATE_NONE};
	struct pk_error error;
	int r = pk_watched_attach(sensor, watched, &error);

	if (watched->directory != directory || watched->wire.ancestor != ancestor)
		watch->enforced = false;
	pk_watched_read(sensor, watched, &held);
	if (!watch->enforced) {
		int refused = pk_watched_enforce(sensor, watched);

		watch->enforced = refused == 0;
		r = refused < 0 ? explain(monitor, refused, watch->path, &error) : r;
	}
	report(monitor, watch, &held, r < 0 ? error.text : NULL);
}

static void follow_all(struct pk_monitor *monitor)
{
	struct pk_watch *watch;

	LL_FOREACH(monitor->watches, watch)
		follow(monitor, watch);
}

void pk_monitor_rebind_watches(struct pk_monitor *monitor, const struct pk_binding *binding)
{
	struct pk_watch *watch;

	LL_FOREACH(monitor->watches, watch)
		set_policy(monitor, watch, binding);
	follow_all(monitor);
}

void pk_monitor_write_room(const struct pk_monitor *monitor, struct pk_buf *out)
{
	const struct pk_watch *watch;

	pk_json_uint(out, "sandboxes", HASH_COUNT(monitor->entries) - monitor->waiting_count);
	pk_json_uint(out, "sandboxes_max", pk_slots_capacity(monitor->env.sensor));
	pk_json_uint(out, "sandboxes_unwatched", monitor->waiting_count);
	pk_json_array(out, "watches_missing");
	LL_FOREACH(monitor->watches, watch)
		if (!watch->watched.directory)
			pk_json_string(out, NULL, watch->path);
	pk_json_array_end(out);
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
	const struct pk_watch *watch = NULL;
	bool is_new = !spec.slot;
	struct pk_entry *entry;
	int r;

	if (pk_registry_find(monitor, adoption->cgroup_id))
		return explain(monitor, -EALREADY, adoption->directory, error);
	if (spec.slot && !monitor->env.started)
		LL_SEARCH_SCALAR(monitor->watches, watch, watched.wire.id, spec.slot->watch);
	if (watch && !pk_slots_claim(monitor->env.sensor, spec.slot, adoption->cgroup_id))
		return explain(monitor, -ENOENT, adoption->directory, error);
	r = watch ? 0 : take_slot(monitor, adoption, &spec.slot, error);
	if (r < 0)
		return r;
	r = pk_registry_add(monitor, &spec, &entry);
	if (r < 0) {
		pk_slots_free(monitor->env.sensor, spec.slot);
		return explain(monitor, r, adoption->directory, error);
	}
	r = watch ? 0 : pk_sandbox_gate(entry->sandbox, error);
	if (r < 0) {
		pk_registry_release(monitor, entry, "released");
		return r;
	}
	entry->is_new = is_new;
	pk_traces_offer(monitor, entry->sandbox);
	*result = entry->sandbox;
	return 0;
}

void pk_monitor_release(struct pk_monitor *monitor, uint64_t cgroup_id)
{
	struct pk_entry *entry = pk_registry_find(monitor, cgroup_id);

	if (entry)
		pk_registry_release(monitor, entry, "released");
	monitor->listing.wanted |= monitor->watches != NULL;
}

void pk_watch_attend(struct pk_monitor *monitor, bool has_room)
{
	struct pk_shared *shared = monitor->env.shared;
	uint64_t missed = PK_LOAD(shared->missed_notes);

	if (PK_LOAD(shared->watch_changes)) {
		PK_STORE(shared->watch_changes, 0);
		follow_all(monitor);
		monitor->listing.wanted = true;
	}
	if (PK_TAKE(monitor->missed_notes, missed) != missed)
		pk_children_claim_all(monitor);
	monitor->listing.wanted |= has_room && monitor->waiting_count;
	pk_children_list_if_due(monitor);
}

void pk_watch_tick(struct pk_monitor *monitor, bool is_second)
{
	pk_watch_attend(monitor, is_second);
	if (!is_second)
		return;
	follow_all(monitor);
	pk_children_report(monitor);
	pk_slots_release_levels(monitor->env.sensor);
}

int pk_watch_start(struct pk_monitor *monitor, struct pk_error *error)
{
	struct pk_sensor *sensor = monitor->env.sensor;
	uint64_t ids[PK_WATCHES_MAX];
	struct pk_watch *watch;
	size_t count = 0;

	monitor->missed_notes = PK_LOAD(monitor->env.shared->missed_notes);
	LL_FOREACH(monitor->watches, watch)
		ids[count++] = watch->watched.wire.id;
	pk_watched_keep_only(sensor, ids, count);
	pk_children_free_others(monitor);

	LL_FOREACH(monitor->watches, watch) {
		int r = pk_watched_begin(sensor, &watch->watched);

		if (r < 0)
			return explain(monitor, r, watch->path, error);
		if (watch->watched.directory && !watch->watched.wire.ancestor)
			pk_log("warning: no parent of %s takes picket's hook, so if it is made anew, "
			       "a sandbox that opens a socket before it has the gate is killed",
			       watch->path);
		watch->reported = UNREPORTED;
	}
	/* No child is blocked before it has had the chance of a slot. */
	pk_children_list_now(monitor);
	follow_all(monitor);
	pk_children_report(monitor);
	return 0;
}

void pk_watch_free_all(struct pk_monitor *monitor)
{
	struct pk_watch *watch, *next;

	LL_FOREACH_SAFE(monitor->watches, watch, next)
		free_watch(watch);
	monitor->watches = NULL;
}
