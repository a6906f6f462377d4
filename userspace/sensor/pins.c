/*
 * Links and maps are pinned on a bpffs, so that they outlive the daemon:
 *
 *   maps-LAYOUT/NAME          kept from one daemon to the next, while the layout is the same
 *   links-GENERATION/HOOK-ID  one daemon's links, removed once its successor's are in force
 */
#include "sensor/pins.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include "base/fs.h"
#include "base/hash.h"
#include "base/text.h"
#include "sensor/async_close.h"
#include "sensor/internal.h"

#define PIN_PATH_MAX 320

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

static uint64_t layout_of(const struct bpf_object *object)
{
	uint64_t key[2] = {PK_WIRE_VERSION};
	struct bpf_map *map;

	bpf_object__for_each_map(map, object) {
		if (!pk_pins_outlives_us(map))
			continue;
		key[1] = (uint64_t)bpf_map__type(map) << 48 |
			 (uint64_t)bpf_map__key_size(map) << 32 | bpf_map__value_size(map);
		key[0] = pk_hash_keyed(key, bpf_map__name(map), strlen(bpf_map__name(map)));
	}
	return key[0];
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

/* If `slow` is not NULL, it gets the narrow hooks, and closing them is up to the caller. */
static void unpin(int dir, const char *path, const char *prefix, struct pk_buf *slow)
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(dir, path);
	struct dirent *entry;

	while (listing && (entry = pk_fs_next(listing))) {
		__autoclose int fd = -1;

		if (!pk_text_after(entry->d_name, prefix))
			continue;
		fd = pk_pins_take_link(dirfd(listing), entry->d_name);
		/* Unpinning may take effect later. Only a cgroup's link can be cut at once. */
		bpf_link_detach(fd);
		if (slow && fd >= 0 && pk_text_after(entry->d_name, PK_NARROW_PIN))
			pk_hooks_hold(slow, TAKE_FD(fd));
	}
}

void pk_pins_drop_links(struct pk_sensor *sensor, const char *prefix, struct pk_buf *slow)
{
	unpin(sensor->pinned_links, ".", prefix, slow);
}

static int remove_directory(int pins, const char *name, struct pk_buf *slow)
{
	unpin(pins, name, "", slow);
	return unlinkat(pins, name, AT_REMOVEDIR) < 0 ? -errno : 0;
}

/* The filesystem may hold the kernel's own files too. */
static int remove_all_but(int pins, const char *maps, const char *links, struct pk_buf *slow)
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(pins, ".");
	struct dirent *entry;
	int r = listing ? 0 : -errno;

	while (listing && (entry = pk_fs_next(listing))) {
		const char *name = entry->d_name;

		if ((pk_text_after(name, "maps-") && !pk_streq(name, maps)) ||
		    (pk_text_after(name, "links-") && !pk_streq(name, links)))
			r = remove_directory(pins, name, slow) ?: r;
	}
	return r;
}

static int open_directory(int pins, const char *name)
{
	return openat(pins, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

int pk_pins_reuse(struct pk_sensor *sensor, struct pk_error *error)
{
	const char *root = sensor->config.pins;
	__autoclose int dir = -1;
	char path[PIN_PATH_MAX];
	struct bpf_map *map;

	if (mkdir(root, 0700) < 0 && errno != EEXIST)
		return pk_fail_errno(error, -errno, "cannot make %s", root);
	if (!is_bpffs(root) &&
	    mount("picket", root, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0700") < 0)
		return pk_fail_errno(error, -errno, "cannot mount a bpffs on %s", root);
	sensor->pins = open_directory(AT_FDCWD, root);
	if (sensor->pins < 0)
		return pk_fail_errno(error, -errno, "cannot open %s", root);

	snprintf(sensor->maps_name, sizeof(sensor->maps_name), "maps-%016" PRIx64,
		 layout_of(sensor->bpf->obj));
	snprintf(sensor->links_name, sizeof(sensor->links_name), "links-%08x", sensor->generation);
	dir = open_directory(sensor->pins, sensor->maps_name);
	if (dir < 0)
		return 0;

	bpf_object__for_each_map(map, sensor->bpf->obj) {
		__autoclose int fd = -1;
		int r;

		if (!pk_pins_outlives_us(map))
			continue;
		fd = bpf_obj_get(pin_path(dir, bpf_map__name(map), path));
		r = fd < 0 ? fd : bpf_map__reuse_fd(map, fd);
		if (r < 0)
			return pk_fail_errno(
				error, r, "cannot take over %s/%s ('picket detach' starts afresh)",
				root, sensor->maps_name);
	}
	sensor->inherited = true;
	return 0;
}

/* The directory gets its name only when it is whole. */
static int pin_maps(struct pk_sensor *sensor)
{
	const char *unfinished = "maps-new";
	__autoclose int dir = -1;
	char path[PIN_PATH_MAX];
	struct bpf_map *map;

	remove_directory(sensor->pins, unfinished, NULL);
	if (mkdirat(sensor->pins, unfinished, 0700) < 0)
		return -errno;
	dir = open_directory(sensor->pins, unfinished);

	bpf_object__for_each_map(map, sensor->bpf->obj)
		if (pk_pins_outlives_us(map) &&
		    bpf_obj_pin(bpf_map__fd(map), pin_path(dir, bpf_map__name(map), path)) < 0)
			return -errno;
	return renameat(sensor->pins, unfinished, sensor->pins, sensor->maps_name) < 0 ? -errno : 0;
}

/* Starts that were killed would otherwise pile up links until a cgroup took no more. */
static void remove_unused_links(struct pk_sensor *sensor)
{
	uint32_t in_force = PK_LOAD(sensor->shared->generation);
	char links[sizeof(sensor->links_name)];

	snprintf(links, sizeof(links), "links-%08x", in_force);
	if (in_force)
		remove_all_but(sensor->pins, sensor->maps_name, links, NULL);
}

int pk_pins_keep(struct pk_sensor *sensor, struct pk_error *error)
{
	int r = sensor->inherited ? 0 : pin_maps(sensor);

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

	if (sensor->pins >= 0)
		remove_all_but(sensor->pins, sensor->maps_name, sensor->links_name, &slow);
	pk_async_close(&slow);
}

int pk_pins_detach(const char *path, struct pk_error *error)
{
	__autoclose int pins = is_bpffs(path) ? open_directory(AT_FDCWD, path) : -1;
	int r = pins < 0 ? 0 : remove_all_but(pins, "", "", NULL);

	if (r < 0)
		return pk_fail_errno(error, r, "cannot empty %s", path);
	pk_closep(&pins);
	umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW);
	rmdir(path);
	return 0;
}
