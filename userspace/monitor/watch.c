#include "monitor/watch.h"

#include <inttypes.h>
#include <utlist.h>

#include "base/fs.h"
#include "base/text.h"
#include "host/cgroup.h"
#include "monitor/members.h"
#include "sandbox/records.h"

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
	if (pk_slots_level(monitor->sensor, cgroup) > 0)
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
			       path, pk_sensor_slot_count(monitor->sensor));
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
	free(watch);
}
PK_DEFINE_CLEANUP(struct pk_watch *, free_watch)

int pk_monitor_watch(struct pk_monitor *monitor, const char *path, struct pk_binding *binding,
		     struct pk_error *error)
{
	__cleanup(free_watchp) struct pk_watch *watch = calloc(1, sizeof(*watch));
	struct pk_watch *same;
	int r;

	if (!watch)
		return pk_fail(error, -ENOMEM, "out of memory");
	watch->binding = binding;
	watch->dir = pk_cgroup_open(AT_FDCWD, path);
	if (watch->dir == -EMEDIUMTYPE)
		return pk_fail(error, -EINVAL, "cannot watch %s: it is not a cgroup v2 directory",
			       path);
	r = watch->dir < 0 ? watch->dir : pk_cgroup_path(watch->dir, &watch->path);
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
		r = pk_sensor_gate(monitor->sensor, watch->dir, error);
	if (r < 0)
		return r;
	r = pk_slots_watch(monitor->sensor, watch->dir, binding->number);
	if (r < 0)
		return explain(monitor, r, path, error);

	LL_APPEND(monitor->watches, watch);
	TAKE_PTR(watch);
	return 0;
}

int pk_monitor_adopt(struct pk_monitor *monitor, int cgroup, const char *name,
		     enum pk_slot_kind kind, struct pk_binding *binding, struct pk_sandbox **result,
		     struct pk_error *error)
{
	__autobuf struct pk_buf path = {};
	struct pk_sandbox *sandbox;
	struct pk_slot *slot;
	int r = pk_cgroup_path(cgroup, &path);

	if (r < 0)
		return explain(monitor, r, name, error);
	r = check_not_root(monitor, cgroup, path.data, error);
	if (r == 0)
		r = check_killable(cgroup, path.data, error);
	if (r == 0)
		r = check_apart(monitor, path.data, error);
	if (r < 0)
		return r;

	r = pk_slots_adopt(monitor->sensor, cgroup, binding->number, 0, kind, &slot);
	if (r == 0 && monitor->by_slot[slot->index])
		r = -EALREADY;
	if (r == 0)
		r = pk_sandbox_new(monitor, slot, fcntl(cgroup, F_DUPFD_CLOEXEC, 0), name,
				   path.data, binding, &sandbox);
	if (r != 0)
		return explain(monitor, r, path.data, error);

	r = sandbox->cgroup < 0 ? explain(monitor, -EMFILE, path.data, error)
				: pk_sensor_gate(monitor->sensor, cgroup, error);
	if (r < 0) {
		pk_sandbox_release(sandbox, "released");
		return r;
	}
	sandbox->gated = true;
	*result = sandbox;
	return 0;
}

struct pk_sandbox *pk_watch_claim(struct pk_monitor *monitor, struct pk_slot *slot)
{
	struct pk_sandbox *sandbox = monitor->by_slot[slot->index];
	__autobuf struct pk_buf path = {};
	struct pk_watch *watch;
	int cgroup;

	if (sandbox || !PK_LOAD(slot->cgroup))
		return sandbox;
	LL_SEARCH_SCALAR(monitor->watches, watch, id, slot->watch);
	if (!watch)
		return NULL;

	/* The name may already be another cgroup's. */
	cgroup = pk_cgroup_open(watch->dir, slot->name);
	if (cgroup == -EMFILE || cgroup == -ENFILE || cgroup == -ENOMEM)
		return NULL;
	if (pk_cgroup_id(cgroup) != slot->cgroup)
		pk_closep(&cgroup);
	pk_buf_printf(&path, "%s/%s", watch->path.data, slot->name);
	pk_sandbox_new(monitor, slot, cgroup, slot->name, pk_buf_str(&path), watch->binding,
		       &sandbox);
	return sandbox;
}

static int adopt_child(struct pk_monitor *monitor, struct pk_watch *watch,
		       const struct dirent *entry)
{
	struct pk_slot *slot = pk_slots_find(monitor->sensor, entry->d_ino);
	__autoclose int cgroup = -1;
	struct pk_sandbox *sandbox;
	int r;

	if (slot && monitor->by_slot[slot->index])
		return 0;
	cgroup = pk_cgroup_open(watch->dir, entry->d_name);
	if (cgroup < 0)
		return cgroup == -ENOENT ? 0 : cgroup;
	r = pk_slots_adopt(monitor->sensor, cgroup, watch->binding->number, watch->id,
			   PK_SLOT_PLAIN, &slot);
	if (r < 0 || monitor->by_slot[slot->index])
		return r;

	/* An earlier daemon may have known it by another route. */
	slot->watch = watch->id;
	sandbox = pk_watch_claim(monitor, slot);
	if (sandbox && monitor->started)
		pk_members_adopt(sandbox);
	return sandbox ? 0 : -ENOMEM;
}

/* `example` is empty if none of them is unwatched any more. */
static void report_unwatched(struct pk_monitor *monitor, uint64_t count, const char *example)
{
	__autobuf struct pk_buf text = {};

	pk_buf_printf(&text, "a daemon takes at most %u sandboxes, and %" PRIu64 " more came: ",
		      pk_sensor_slot_count(monitor->sensor), count);
	if (*example)
		pk_buf_printf(&text, "%zu NOT watched until others end, such as %s",
			      monitor->unadopted, example);
	else
		pk_buf_puts(&text, "NOT watched at first, or at all");
	pk_log("%s", pk_buf_str(&text));
	pk_records_gap(monitor, NULL, count, pk_buf_str(&text));
}

void pk_watch_scan(struct pk_monitor *monitor)
{
	uint64_t came = __atomic_exchange_n(&monitor->shared->turned_away, 0, __ATOMIC_SEQ_CST);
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
	for (uint32_t i = 0; i < pk_slots_used(monitor->sensor); i++)
		pk_watch_claim(monitor, pk_sensor_slot(monitor->sensor, i));

	/* The hooks count no cgroup that is older than the watch. One born just now, they have. */
	if (!PK_LOAD(monitor->shared->turned_away) || !monitor->started)
		came = MAX(came, monitor->unadopted - MIN(before, monitor->unadopted));
	if (came)
		report_unwatched(monitor, came, pk_buf_str(&newest));
}

void pk_watch_drop_others(struct pk_monitor *monitor)
{
	__autobuf struct pk_buf ids = {};
	struct pk_watch *watch;

	LL_FOREACH(monitor->watches, watch)
		pk_buf_append(&ids, &watch->id, sizeof(watch->id));
	if (!ids.failed)
		pk_slots_keep_watches(monitor->sensor, (const uint64_t *)ids.data,
				      ids.len / sizeof(uint64_t));

	for (uint32_t i = 0; i < pk_slots_used(monitor->sensor); i++) {
		struct pk_slot *slot = pk_sensor_slot(monitor->sensor, i);

		if (PK_LOAD(slot->cgroup) && !pk_watch_claim(monitor, slot))
			pk_slots_free(monitor->sensor, slot);
	}
}

void pk_watch_free_all(struct pk_monitor *monitor)
{
	struct pk_watch *watch, *next;

	LL_FOREACH_SAFE(monitor->watches, watch, next)
		free_watch(watch);
	monitor->watches = NULL;
}
