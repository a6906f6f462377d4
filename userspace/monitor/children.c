#include "monitor/children.h"

#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "base/fs.h"
#include "base/text.h"
#include "host/cgroup.h"
#include "monitor/registry.h"
#include "sensor/ring.h"

/* The loop gives one listing no more time than this. Another finds the children that are left. */
#define TURN_MAX (5 * PK_MSEC)
#define DRAIN_BATCH 256

struct child {
	uint64_t id;
	const struct pk_watch *watch;
	size_t name; /* an offset in listing.names */
};

static void report(struct pk_monitor *monitor, uint64_t count, const struct pk_buf *text)
{
	pk_log("%s", pk_buf_str(text));
	pk_sandbox_gap(&monitor->env, NULL, count, pk_buf_str(text));
}

/* What fails here is tried again and again, so `last` keeps it from being said each time. */
static void report_result(struct pk_monitor *monitor, int *last, int r, const char *what)
{
	__autobuf struct pk_buf text = {};

	monitor->env.totals.failures += r < 0;
	if (PK_TAKE(*last, r) == r || r == 0)
		return;
	pk_buf_printf(&text, "%s: %s", what, strerror(-r));
	report(monitor, 0, &text);
}

static int add(struct pk_monitor *monitor, const struct pk_watch *watch, uint64_t id,
	       const char *name, struct pk_slot *slot, struct pk_entry **entry)
{
	__autobuf struct pk_buf directory = {};

	pk_buf_printf(&directory, "%s/%s", watch->watched.path, name);
	if (directory.failed)
		return -ENOMEM;
	return pk_registry_add(monitor,
			       &(struct pk_sandbox_spec){.slot = slot,
							 .cgroup_id = id,
							 .directory = directory.data,
							 .name = name,
							 .binding = &watch->binding},
			       entry);
}

/* -ENOENT also if the name has passed to another cgroup. */
static int open_child(const struct pk_watch *watch, const char *name, uint64_t id)
{
	__autobuf struct pk_buf directory = {};
	__autoclose int cgroup = -1;

	pk_buf_printf(&directory, "%s/%s", watch->watched.path, name);
	cgroup = directory.failed ? -ENOMEM : pk_cgroup_open(AT_FDCWD, directory.data);
	return cgroup >= 0 && pk_cgroup_id(cgroup) != id ? -ENOENT : TAKE_FD(cgroup);
}

struct pk_entry *pk_children_claim(struct pk_monitor *monitor, uint32_t index)
{
	struct pk_slot *slot = pk_sensor_slot(monitor->env.sensor, index);
	struct pk_entry *entry = pk_registry_at(monitor, index);
	uint64_t id = slot ? PK_LOAD(slot->cgroup) : 0;
	struct pk_watch *watch;
	int r;

	if (entry || !id)
		return entry;
	LL_SEARCH_SCALAR(monitor->watches, watch, watched.wire.id, slot->watch);
	if (!watch || !pk_slots_claim(monitor->env.sensor, slot, id))
		return NULL;
	slot->level = watch->watched.wire.level;
	r = add(monitor, watch, id, slot->name, slot, &entry);
	/* This has the next tick try again. */
	if (r < 0)
		PK_ADD(monitor->env.shared->missed_notes, 1);
	report_result(
		monitor, &monitor->claim_result, r,
		"for now a sandbox has only the gate and the tripwires, as it cannot be taken up");
	return entry;
}

void pk_children_claim_all(struct pk_monitor *monitor)
{
	for (uint32_t i = 0; i < pk_slots_used(monitor->env.sensor); i++)
		if (!pk_registry_at(monitor, i) && pk_children_claim(monitor, i) &&
		    monitor->env.started)
			pk_ring_drain(monitor->env.sensor, DRAIN_BATCH);
}

/* An earlier daemon may have known it by another route, as a container. */
static bool is_child(const struct pk_monitor *monitor, struct pk_slot *slot)
{
	const struct pk_watch *watch;

	LL_SEARCH_SCALAR(monitor->watches, watch, watched.wire.id, slot->watch);
	if (watch)
		return true;
	LL_FOREACH(monitor->watches, watch) {
		__autoclose int cgroup = open_child(watch, slot->name, slot->cgroup);

		if (cgroup >= 0) {
			slot->watch = watch->watched.wire.id;
			return true;
		}
	}
	return false;
}

void pk_children_free_others(struct pk_monitor *monitor)
{
	struct pk_sensor *sensor = monitor->env.sensor;

	for (uint32_t i = 0; i < pk_slots_used(sensor); i++) {
		struct pk_slot *slot = pk_sensor_slot(sensor, i);

		if (pk_registry_at(monitor, i) ||
		    !pk_slots_claim(sensor, slot, PK_LOAD(slot->cgroup)))
			continue;
		if (is_child(monitor, slot))
			pk_children_claim(monitor, i);
		else
			pk_slots_free(sensor, slot);
	}
}

/* A watch's path, and the list of watches, never change once the loop runs. */
static void list(struct pk_job *job)
{
	struct pk_listing *listing = (struct pk_listing *)job;
	const struct pk_watch *watch;

	listing->result = 0;
	LL_FOREACH(listing->monitor->watches, watch) {
		__cleanup(closedirp) DIR *directory = pk_fs_list(AT_FDCWD, watch->watched.path);
		struct dirent *entry;

		if (!directory && errno != ENOENT)
			listing->result = -errno;
		while (directory && (entry = pk_fs_next(directory))) {
			struct child child = {entry->d_ino, watch, listing->names.len};

			if (entry->d_type != DT_DIR)
				continue;
			pk_buf_append(&listing->children, &child, sizeof(child));
			pk_buf_append(&listing->names, entry->d_name, strlen(entry->d_name) + 1);
		}
	}
	if (listing->children.failed || listing->names.failed)
		listing->result = -ENOMEM;
}

/* `newest` is NULL if none of them waits any more. */
static void report_waiting(struct pk_monitor *monitor, uint64_t count,
			   const struct pk_entry *newest)
{
	uint32_t capacity = pk_slots_capacity(monitor->env.sensor);
	__autobuf struct pk_buf text = {};

	pk_buf_printf(&text, "a daemon takes at most %u sandboxes, ", capacity);
	if (capacity > PK_SLOTS_AHEAD)
		pk_buf_printf(&text, "%d at a time, ", PK_SLOTS_AHEAD);
	pk_buf_printf(&text, "and %" PRIu64 " more came: ", count);
	if (newest)
		pk_buf_printf(&text, "%zu NOT watched until others end, such as %s",
			      monitor->waiting_count, pk_sandbox_info(newest->sandbox).path);
	else
		pk_buf_puts(&text, "NOT watched at first, or at all");
	pk_buf_puts(&text, pk_watch_fails_closed(monitor, &monitor->watches->binding)
				   ? "; with no room, a sandbox has no network"
				   : "; with no room, nothing is denied to a sandbox");
	report(monitor, count, &text);
}

/* `entry` is what it has had while it waited, or NULL. */
static int give_slot(struct pk_monitor *monitor, const struct child *child, int cgroup,
		     struct pk_entry *entry)
{
	struct pk_sensor *sensor = monitor->env.sensor;
	const struct pk_wire_watch *watch = &child->watch->watched.wire;
	bool had_slot = pk_slots_find(sensor, child->id);
	struct pk_slot *slot;
	int r;

	/* At a start any number may be there. If this fails, the rest wait for the next try. */
	if (!monitor->env.started)
		pk_slots_grow(sensor);
	r = pk_slots_adopt(sensor, cgroup, watch->policy, watch->id, PK_SLOT_PLAIN, &slot);
	if (r < 0)
		return r;
	if (entry)
		pk_registry_release(monitor, entry, "released");
	entry = pk_children_claim(monitor, slot->index);
	/* One that has had to wait has also had the time to arrange its view. */
	if (entry && !had_slot && monitor->env.started)
		pk_sandbox_start(entry->sandbox, false, 0);
	else if (entry)
		entry->is_new = !had_slot;
	return 0;
}

/* Returns whether it has to wait, or an error. */
static int take_child(struct pk_monitor *monitor, const struct child *child, struct pk_entry *entry)
{
	const char *name = monitor->listing.names.data + child->name;
	__autoclose int cgroup = open_child(child->watch, name, child->id);
	int r;

	if (cgroup == -ENOENT || (cgroup >= 0 && give_slot(monitor, child, cgroup, entry) == 0))
		return false;
	r = entry ? 0 : add(monitor, child->watch, child->id, name, NULL, &entry);
	if (r < 0)
		return r;
	entry->listed = monitor->listing.serial;
	return true;
}

/* Releases those that waited and are gone, and returns the newest of the rest. */
static struct pk_entry *drop_unlisted(struct pk_monitor *monitor)
{
	struct pk_entry *entry, *next, *newest = NULL;

	HASH_ITER(hh, monitor->entries, entry, next) {
		if (!entry->waits)
			continue;
		if (entry->listed != monitor->listing.serial &&
		    !pk_sandbox_info(entry->sandbox).dying)
			pk_registry_release(monitor, entry, "exited");
		else if (!newest || entry->cgroup_id > newest->cgroup_id)
			newest = entry;
	}
	return newest;
}

/* -EAGAIN: the time ran out. */
static int take_children(struct pk_monitor *monitor)
{
	const struct pk_listing *listing = &monitor->listing;
	const struct child *children = (const struct child *)listing->children.data;
	uint64_t deadline = pk_clock_now() + TURN_MAX;
	bool full = false;

	for (size_t i = 0; i < listing->children.len / sizeof(*children); i++) {
		struct pk_entry *entry = pk_registry_find(monitor, children[i].id);
		int r;

		if (entry)
			entry->listed = listing->serial;
		if (entry && (!entry->waits || full || pk_sandbox_info(entry->sandbox).dying))
			continue;
		if (monitor->env.started && pk_clock_now() > deadline)
			return -EAGAIN;
		r = take_child(monitor, &children[i], entry);
		if (r < 0)
			return r;
		full |= r;
	}
	return 0;
}

static void on_listed(struct pk_job *job)
{
	struct pk_listing *listing = (struct pk_listing *)job;
	struct pk_monitor *monitor = TAKE_PTR(listing->monitor);
	int r = listing->result ?: take_children(monitor);

	pk_buf_release(&listing->children);
	pk_buf_release(&listing->names);
	listing->wanted |= r < 0;
	if (r == -EAGAIN) {
		pk_children_list_if_due(monitor);
		return;
	}
	listing->not_before = pk_clock_now() + (r < 0 ? PK_SEC : PK_TICK);
	if (r == 0) {
		const struct pk_entry *newest = drop_unlisted(monitor);
		/* The hooks count no cgroup that is older than the watch. */
		uint64_t came = MAX(listing->turned_away,
				    monitor->env.started ? 0 : monitor->waiting_count);

		PK_ADD(monitor->env.shared->turned_away, -listing->turned_away);
		if (came)
			report_waiting(monitor, came, newest);
	}
	report_result(monitor, &listing->reported, r, "cannot list the watched directories");
}

static struct pk_job *prepare(struct pk_monitor *monitor)
{
	struct pk_listing *listing = &monitor->listing;

	listing->monitor = monitor;
	listing->wanted = false;
	listing->serial++;
	listing->turned_away = PK_LOAD(monitor->env.shared->turned_away);
	return &listing->job;
}

void pk_children_list_now(struct pk_monitor *monitor)
{
	list(prepare(monitor));
	on_listed(&monitor->listing.job);
}

void pk_children_list_if_due(struct pk_monitor *monitor)
{
	static const struct pk_job_type type = {.work = list, .done = on_listed};
	const struct pk_listing *listing = &monitor->listing;

	if (listing->wanted && !listing->monitor && pk_clock_now() >= listing->not_before)
		pk_workers_submit(monitor->env.workers, prepare(monitor), &type);
}

static uint64_t take_count(__u64 *count)
{
	return __atomic_exchange_n(count, 0, __ATOMIC_SEQ_CST);
}

void pk_children_report(struct pk_monitor *monitor)
{
	struct pk_shared *shared = monitor->env.shared;
	uint64_t count = take_count(&shared->slots_taken);
	__autobuf struct pk_buf text = {};

	if (count) {
		pk_buf_printf(&text,
			      "%" PRIu64
			      " removed sandboxes gave up their room before a daemon was done "
			      "with them, so their records may be missing; %" PRIu64
			      " of them had been killed",
			      count, take_count(&shared->causes_lost));
		report(monitor, count, &text);
	}
	count = take_count(&shared->killed_slotless);
	if (count) {
		pk_buf_reset(&text);
		pk_buf_printf(&text,
			      "%" PRIu64
			      " processes were killed, in sandboxes with no room, for making "
			      "a socket that nothing could have gated",
			      count);
		report(monitor, count, &text);
	}
}
