/*
 * Links and maps are pinned on a bpffs, so that they outlive the daemon:
 *
 *   maps-LAYOUT/NAME          kept from one daemon to the next; see upgrade.c for another layout
 *   links-GENERATION/HOOK-ID  one daemon's links, removed once its successor's are in force
 *   interface-NETNS-INDEX/    kept for as long as that interface is gated; see tc.h
 */
#include "sensor/pins.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include "base/fs.h"
#include "base/text.h"
#include "sensor/async_close.h"
#include "sensor/internal.h"
#include "sensor/layout.h"
#include "sensor/tc.h"

#define PIN_PATH_MAX 320
#define UNFINISHED "maps-new"

/* Before Linux 6.5, bpf() takes no directory descriptor. A bpffs allows no dot in a name. */
static const char *pin_path(int dir, const char *name, char path[PIN_PATH_MAX])
{
	const char *dot = strrchr(name, '.');

	snprintf(path, PIN_PATH_MAX, "/proc/self/fd/%d/%s", dir, dot ? dot + 1 : name);
	return path;
}

/* The settings belong to one load, and scratch space to one call. */
bool pk_pins_outlives_us(const struct bpf_map *map)
{
	return !strstr(bpf_map__name(map), ".rodata") &&
	       bpf_map__type(map) != BPF_MAP_TYPE_PERCPU_ARRAY;
}

/* A map's size is fixed, so other limits make another layout, which is upgraded to like any. */
static uint64_t layout_of(const struct pk_sensor *sensor)
{
	const struct bpf_object *object = sensor->bpf->obj;
	const struct btf *btf = bpf_object__btf(object);
	uint64_t layout = pk_layout_of_type(btf, pk_layout_struct(btf, "pk_shared")) +
			  pk_layout_of_enums(btf);
	struct bpf_map *map;

	bpf_object__for_each_map(map, object)
		if (pk_pins_outlives_us(map))
			layout += pk_layout_of_map(btf, bpf_map__name(map));
	return layout + ((uint64_t)sensor->config.sandboxes << 32 | sensor->config.processes);
}

int pk_pins_open_map(int dir, const struct bpf_map *map)
{
	char path[PIN_PATH_MAX];

	return bpf_obj_get(pin_path(dir, bpf_map__name(map), path));
}

static bool is_bpffs(const char *path)
{
	struct statfs fs;

	return statfs(path, &fs) == 0 && fs.f_type == BPF_FS_MAGIC;
}

int pk_pins_take_link(int dir, const char *name)
{
	char path[PIN_PATH_MAX];
	int fd = bpf_obj_get(pin_path(dir, name, path));

	unlinkat(dir, name, 0);
	return fd;
}

/*
 * The kernel removes an unpinned link a little later, and nobody waits. If `slow` is not NULL, it
 * gets the narrow hooks, which would hold up the kernel's other work. If it is NULL, the caller
 * can wait, and a cgroup's links are cut at once.
 */
static void unpin(int dir, const char *path, const char *prefix, struct pk_buf *slow)
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(dir, path);
	struct dirent *entry;

	while (listing && (entry = pk_fs_next(listing))) {
		__autoclose int fd = -1;

		if (!pk_text_after(entry->d_name, prefix))
			continue;
		if (slow && !pk_text_after(entry->d_name, PK_NARROW_PIN))
			unlinkat(dirfd(listing), entry->d_name, 0);
		else
			fd = pk_pins_take_link(dirfd(listing), entry->d_name);
		if (fd >= 0 && slow)
			pk_hooks_hold(slow, TAKE_FD(fd));
		else if (fd >= 0)
			bpf_link_detach(fd);
	}
}

void pk_pins_drop_links(struct pk_sensor *sensor, const char *prefix, struct pk_buf *slow)
{
	unpin(sensor->pinned_links, ".", prefix, slow);
}

/* The global data goes first, since maps without it are never taken over. */
static int remove_directory(int pins, const char *name, struct pk_buf *slow)
{
	unpin(pins, name, "bss", slow);
	unpin(pins, name, "", slow);
	return unlinkat(pins, name, AT_REMOVEDIR) < 0 ? -errno : 0;
}

/* Of those whose names begin so: the filesystem may hold the kernel's own files too. */
static int remove_all_but(int pins, const char *prefix, const char *kept, struct pk_buf *slow)
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(pins, ".");
	struct dirent *entry;
	int r = listing ? 0 : -errno;

	while (listing && (entry = pk_fs_next(listing)))
		if (pk_text_after(entry->d_name, prefix) && !pk_streq(entry->d_name, kept))
			r = remove_directory(pins, entry->d_name, slow) ?: r;
	return r;
}

static int open_directory(int pins, const char *name)
{
	return openat(pins, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* That of the hooks in force on a directory's maps, or 0. In every layout it comes first. */
static int read_generation(const struct pk_sensor *sensor, int dir, uint32_t *generation)
{
	__autoclose int fd = dir < 0 ? -errno : pk_pins_open_map(dir, sensor->bpf->maps.bss);
	uint32_t *first = mmap(NULL, sizeof(*first), PROT_READ, MAP_SHARED, fd, 0);

	_Static_assert(offsetof(struct pk_shared, generation) == 0, "earlier builds look there");
	if (first == MAP_FAILED)
		return fd < 0 ? fd : -errno;
	*generation = PK_LOAD(*first);
	munmap(first, sizeof(*first));
	return 0;
}

static int reuse_own_layout(struct pk_sensor *sensor)
{
	__autoclose int dir = open_directory(sensor->pins, sensor->maps_name);
	int r = read_generation(sensor, dir, &sensor->predecessor);
	struct bpf_map *map;

	if (!sensor->predecessor)
		return r == -ENOENT ? 0 : r;
	bpf_object__for_each_map(map, sensor->bpf->obj) {
		__autoclose int fd = -1;

		if (!pk_pins_outlives_us(map))
			continue;
		fd = pk_pins_open_map(dir, map);
		r = r ?: fd < 0 ? fd : bpf_map__reuse_fd(map, fd);
	}
	sensor->inherited = true;
	return r;
}

/* If our own layout is in force, the other is what an upgrade had yet to read and remove. */
static int take_over_other_layout(struct pk_sensor *sensor)
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(sensor->pins, ".");
	bool upgraded = sensor->predecessor;
	struct dirent *entry;

	while (listing && (entry = pk_fs_next(listing))) {
		__autoclose int dir = -1;
		uint32_t generation = 0;
		int r;

		if (!pk_text_after(entry->d_name, "maps-") || pk_streq(entry->d_name, UNFINISHED) ||
		    pk_streq(entry->d_name, sensor->maps_name))
			continue;
		dir = open_directory(sensor->pins, entry->d_name);
		r = read_generation(sensor, dir, &generation);
		if (r == -ENOENT || (r == 0 && !generation && !upgraded))
			continue;
		sensor->predecessor = sensor->predecessor ?: generation;
		return r ?: pk_upgrade_open(sensor, dir, !upgraded);
	}
	return listing ? 0 : -errno;
}

int pk_pins_reuse(struct pk_sensor *sensor, struct pk_error *error)
{
	const char *root = sensor->config.pins;
	int r;

	if (mkdir(root, 0700) < 0 && errno != EEXIST)
		return pk_fail_errno(error, -errno, "cannot make %s", root);
	if (!is_bpffs(root) &&
	    mount("picket", root, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0700") < 0)
		return pk_fail_errno(error, -errno, "cannot mount a bpffs on %s", root);
	sensor->pins = open_directory(AT_FDCWD, root);
	if (sensor->pins < 0)
		return pk_fail_errno(error, -errno, "cannot open %s", root);

	snprintf(sensor->maps_name, sizeof(sensor->maps_name), "maps-%016" PRIx64,
		 layout_of(sensor));
	snprintf(sensor->links_name, sizeof(sensor->links_name), "links-%08x", sensor->generation);
	r = reuse_own_layout(sensor);
	sensor->pinned = sensor->inherited;
	r = r ?: take_over_other_layout(sensor);
	return r < 0 ? pk_fail_errno(error, r, PK_CANNOT_TAKE_OVER, root) : 0;
}

/* The directory gets its name only when it is whole. An earlier one was not in force. */
static int pin_maps(struct pk_sensor *sensor)
{
	__autoclose int dir = -1;
	char path[PIN_PATH_MAX];
	struct bpf_map *map;

	remove_directory(sensor->pins, sensor->maps_name, NULL);
	remove_directory(sensor->pins, UNFINISHED, NULL);
	if (mkdirat(sensor->pins, UNFINISHED, 0700) < 0)
		return -errno;
	dir = open_directory(sensor->pins, UNFINISHED);

	bpf_object__for_each_map(map, sensor->bpf->obj)
		if (pk_pins_outlives_us(map) &&
		    bpf_obj_pin(bpf_map__fd(map), pin_path(dir, bpf_map__name(map), path)) < 0)
			return -errno;
	return renameat(sensor->pins, UNFINISHED, sensor->pins, sensor->maps_name) < 0 ? -errno : 0;
}

/* Starts that were killed would otherwise pile up links until a cgroup took no more. */
static void remove_unused_links(struct pk_sensor *sensor)
{
	char links[sizeof(sensor->links_name)];

	snprintf(links, sizeof(links), "links-%08x", sensor->predecessor);
	remove_all_but(sensor->pins, "links-", links, NULL);
}

int pk_pins_keep(struct pk_sensor *sensor, struct pk_error *error)
{
	int r = sensor->pinned ? 0 : pin_maps(sensor);

	remove_unused_links(sensor);
	if (r == 0 && mkdirat(sensor->pins, sensor->links_name, 0700) == 0)
		sensor->pinned_links = open_directory(sensor->pins, sensor->links_name);
	if (sensor->pinned_links < 0)
		return pk_fail_errno(error, r ?: -errno, "cannot pin in %s", sensor->config.pins);
	return 0;
}

void pk_pins_close(struct pk_sensor *sensor)
{
	if (sensor->pinned_links >= 0 && PK_LOAD(sensor->shared->generation) != sensor->generation)
		remove_directory(sensor->pins, sensor->links_name, NULL);
	pk_closep(&sensor->pinned_links);
	pk_closep(&sensor->pins);
}

int pk_pins_add_link(struct pk_sensor *sensor, const char *name, int fd)
{
	char path[PIN_PATH_MAX];

	return bpf_obj_pin(fd, pin_path(sensor->pinned_links, name, path));
}

void pk_sensor_retire_others(struct pk_sensor *sensor)
{
	struct pk_buf slow = {};

	if (sensor->pins < 0)
		return;
	remove_all_but(sensor->pins, "links-", sensor->links_name, &slow);
	if (!sensor->old_ring)
		remove_all_but(sensor->pins, "maps-", sensor->maps_name, &slow);
	pk_async_close(&slow);
}

static int detach_interfaces(int pins)
{
	__autobuf struct pk_buf keys = {};
	int r = pk_tc_list(pins, &keys);

	for (size_t at = 0; at < keys.len; at += sizeof(struct pk_interface_key))
		r = pk_tc_detach(pins, (const void *)(keys.data + at)) ?: r;
	return r;
}

int pk_pins_detach(const char *path, struct pk_error *error)
{
	__autoclose int pins = is_bpffs(path) ? open_directory(AT_FDCWD, path) : -1;
	int r = 0;

	if (pins >= 0)
		r = detach_interfaces(pins) ?: remove_all_but(pins, "links-", "", NULL)
			    ?: remove_all_but(pins, "maps-", "", NULL);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot empty %s", path);
	pk_closep(&pins);
	umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW);
	rmdir(path);
	return 0;
}
