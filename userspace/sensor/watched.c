#include "sensor/watched.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>

#include "base/text.h"
#include "host/cgroup.h"
#include "sensor/internal.h"
#include "sensor/slots.h"

/* A path that fills the buffer is too long: the kernel would have cut a longer one to the same. */
static int append_name(char *path, size_t size, const char *name)
{
	size_t len = strlen(path);

	return len + (size_t)snprintf(path + len, size - len, "/%s", name) < size - 1
		       ? 0
		       : -ENAMETOOLONG;
}

/* Finds both paths, and returns the depth. The last names may be those of missing directories. */
static int locate(struct pk_sensor *sensor, const char *path, /* NOLINT(misc-no-recursion) */
		  struct pk_watched *watched)
{
	__autoclose int cgroup = pk_cgroup_open(AT_FDCWD, path);
	char name[NAME_MAX + 1];
	int level, r = 0;

	if (cgroup == -ENOENT) {
		__autofree char *head = strdup(path), *tail = strdup(path);
		const char *last = basename(tail);

		level = head && tail ? locate(sensor, dirname(head), watched) : -ENOMEM;
		if (level < 0)
			return level == -EMEDIUMTYPE ? -ENOENT : level;
		return append_name(watched->path, sizeof(watched->path), last)
			       ?: append_name(watched->key.text, sizeof(watched->key), last)
					  ?: level + 1;
	}
	if (cgroup < 0)
		return cgroup;
	if (!realpath(path, watched->path))
		return -errno;

	level = pk_slots_level(sensor, cgroup);
	for (int i = 1; r == 0 && i <= level; i++)
		r = pk_slots_ancestor_name(sensor, cgroup, i, name)
			    ?: append_name(watched->key.text, sizeof(watched->key), name);
	return r ?: level;
}

/*
 * The higher it is, the less likely it is to be removed along with the directory. The root is
 * shared with the whole host, and so is taken only if there is no other.
 */
static void choose_ancestor(struct pk_watched *watched, int level)
{
	int highest = level > 1 ? 1 : 0;
	char path[PATH_MAX];

	pk_text_copy(path, sizeof(path), watched->path);
	watched->ancestor_len = strlen(path);
	for (; level > highest; level--) {
		__autoclose int parent = pk_cgroup_open(AT_FDCWD, dirname(path));

		/* Only a part of the hierarchy may be mounted. */
		if (parent == -EMEDIUMTYPE)
			break;
		watched->ancestor_len = strlen(path);
	}
	watched->wire.ancestor_level = (uint16_t)level;
}

int pk_watched_init(struct pk_sensor *sensor, const char *path, struct pk_watched *watched)
{
	__autoclose int cgroup = pk_cgroup_open(AT_FDCWD, path);
	struct pk_wire_watch earlier = {};
	int level;

	*watched = (struct pk_watched){};
	level = locate(sensor, path, watched);
	if (level < 0)
		return level;
	if (bpf_map_lookup_elem(sensor->maps.watched_paths, &watched->key, &earlier) == 0)
		watched->wire.id = earlier.id;
	else if (cgroup < 0)
		return cgroup;
	else
		watched->wire.id = pk_cgroup_id(cgroup);

	watched->was_closed = earlier.fail_closed;
	watched->wire.level = (uint16_t)(level + 1);
	choose_ancestor(watched, level);
	return 0;
}

/* If it fails, wire.ancestor is 0, and the hooks know to do without. */
static void attach_ancestor(struct pk_sensor *sensor, struct pk_watched *watched)
{
	__autofree char *path = strndup(watched->path, watched->ancestor_len);
	__autoclose int ancestor = path ? pk_cgroup_open(AT_FDCWD, path) : -ENOMEM;
	uint64_t id = pk_cgroup_id(ancestor);

	if (id == watched->wire.ancestor || (ancestor < 0 && ancestor != -ENOENT))
		return;
	pk_hooks_leave_ancestor(sensor, PK_TAKE(watched->wire.ancestor, 0));
	if (id && pk_hooks_attach_ancestor(sensor, ancestor) == 0)
		watched->wire.ancestor = id;
}

int pk_watched_attach(struct pk_sensor *sensor, struct pk_watched *watched, struct pk_error *error)
{
	__autoclose int cgroup = pk_cgroup_open(AT_FDCWD, watched->path);
	uint64_t id = pk_cgroup_id(cgroup);
	int r = pk_hooks_keep_syscalls(sensor, error);

	if (r < 0)
		return r;
	if (cgroup < 0 && cgroup != -ENOENT)
		return pk_fail_errno(error, cgroup, "cannot open %s", watched->path);
	attach_ancestor(sensor, watched);
	if (id == watched->directory)
		return 0;

	if (watched->directory) {
		bpf_map_delete_elem(sensor->maps.watched, &watched->directory);
		pk_sensor_ungate(sensor, PK_TAKE(watched->directory, 0), true);
	}
	r = id ? pk_sensor_gate(sensor, cgroup, error) : 0;
	if (r == 0)
		watched->directory = id;
	return r;
}

int pk_watched_read(struct pk_sensor *sensor, const struct pk_watched *watched,
		    struct pk_wire_watch *wire)
{
	return bpf_map_lookup_elem(sensor->maps.watched, &watched->directory, wire);
}

static int put(int map, const void *key, const struct pk_wire_watch *wire, uint64_t flags)
{
	int r = bpf_map_update_elem(map, key, wire, flags);

	return r == -EEXIST ? 0 : r == -E2BIG ? -ENOSPC : r;
}

static int publish(struct pk_sensor *sensor, const struct pk_watched *watched,
		   const struct pk_wire_watch *wire, uint64_t flags)
{
	int r = pk_slots_add_level(sensor, wire->level)
			?: put(sensor->maps.watched_paths, &watched->key, wire, flags);

	if (r < 0 || !watched->directory)
		return r;
	return put(sensor->maps.watched, &watched->directory, wire, flags);
}

int pk_watched_begin(struct pk_sensor *sensor, const struct pk_watched *watched)
{
	struct pk_wire_watch wire = watched->wire;

	wire.fail_closed &= watched->was_closed;
	return publish(sensor, watched, &wire, BPF_NOEXIST);
}

int pk_watched_enforce(struct pk_sensor *sensor, const struct pk_watched *watched)
{
	return publish(sensor, watched, &watched->wire, BPF_ANY);
}

static void keep_in(int map, const uint64_t *ids, size_t count)
{
	struct pk_cgroup_path key, kept; /* the larger kind of key */
	struct pk_wire_watch wire;
	bool any = false;

	while (bpf_map_get_next_key(map, any ? &kept : NULL, &key) == 0) {
		size_t i = 0;

		if (bpf_map_lookup_elem(map, &key, &wire) < 0)
			continue;
		while (i < count && ids[i] != wire.id)
			i++;
		if (i < count || bpf_map_delete_elem(map, &key) < 0) {
			kept = key;
			any = true;
		}
	}
}

/* The paths go first, or the hooks could add a directory behind us. */
void pk_watched_keep_only(struct pk_sensor *sensor, const uint64_t *ids, size_t count)
{
	keep_in(sensor->maps.watched_paths, ids, count);
	keep_in(sensor->maps.watched, ids, count);
}
