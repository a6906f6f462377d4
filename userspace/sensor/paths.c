#include "sensor/paths.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/text.h"
#include "sensor/lpm.h"
#include "sensor/marks.h"

#define READ_WRITE (PK_ACCESS_READ | PK_ACCESS_WRITE)

/* A final "*" stands for any rest. Those with a directory serve when an open fails. */
static const struct {
	uint16_t table;
	uint8_t door; /* enum pk_door */
	uint8_t access;
	const char *names[12];
} doors[] = {
	{PK_PATHS_OF_SOCKETS,
	 PK_DOOR_RUNTIME_SOCKET,
	 READ_WRITE,
	 {"docker.sock", "containerd.sock", "containerd.sock.ttrpc", "crio.sock", "podman.sock",
	  "cri-dockerd.sock", "dockershim.sock", "buildkitd.sock"}},
	{PK_PATHS_OF_KERNEL,
	 PK_DOOR_KERNEL_HELPER,
	 PK_ACCESS_WRITE,
	 {"core_pattern", "/proc/sys/kernel/core_pattern", "modprobe", "/proc/sys/kernel/modprobe",
	  "uevent_helper", "/sys/kernel/uevent_helper", "release_agent"}},
	{PK_PATHS_OF_KERNEL,
	 PK_DOOR_SYSRQ,
	 PK_ACCESS_WRITE,
	 {"sysrq-trigger", "/proc/sysrq-trigger"}},
	{PK_PATHS_OF_KERNEL,
	 PK_DOOR_BLOCK_DEVICE,
	 READ_WRITE,
	 {"/dev/sd*", "/dev/vd*", "/dev/xvd*", "/dev/nvme*", "/dev/mmcblk*", "/dev/loop*",
	  "/dev/dm-*", "/dev/md*", "/dev/disk/*"}},
	{PK_PATHS_OF_PROCESS, PK_DOOR_PROCESS_ROOT, READ_WRITE, {"root", "root/*"}},
	{PK_PATHS_OF_PROCESS, PK_DOOR_PROCESS_MEMORY, READ_WRITE, {"mem"}},
	{PK_PATHS_OF_PROCESS, PK_DOOR_PROCESS_ENVIRONMENT, READ_WRITE, {"environ"}},
};

static int add_key(struct pk_sensor *sensor, uint32_t table, const char *text, size_t len,
		   struct pk_path_rule rule)
{
	struct pk_text_key key = pk_text_key(table, text, len);

	return bpf_map_update_elem(sensor->maps.paths, &key, &rule, BPF_ANY);
}

int pk_paths_install_built_in(struct pk_sensor *sensor)
{
	__autoclose int root = open("/", O_PATH | O_CLOEXEC);
	int r = root < 0 ? -errno : pk_marks_identify(sensor, root, &sensor->shared->root);

	for (size_t i = 0; i < ARRAY_SIZE(doors); i++) {
		struct pk_path_rule rule = {.forbids = doors[i].access, .door = doors[i].door};

		for (const char *const *name = doors[i].names; r == 0 && *name; name++)
			r = add_key(sensor, doors[i].table, *name,
				    strchr(*name, '*') ? strlen(*name) - 1 : strlen(*name) + 1,
				    rule);
	}
	return r;
}

int pk_paths_add(struct pk_sensor *sensor, uint32_t table, const char *path,
		 struct pk_path_rule rule)
{
	char below[sizeof((struct pk_text_key){}.text)];
	size_t len = strlen(path) + 1;

	if (len >= sizeof(below))
		return -ENAMETOOLONG;
	snprintf(below, sizeof(below), "%s/", path);
	return add_key(sensor, table, path, len, rule) ?: add_key(sensor, table, below, len, rule);
}

static struct pk_path_rule rule_of(const struct pk_files *files, const struct pk_file_entry *entry)
{
	return (struct pk_path_rule){.first = (uint16_t)(entry - files->entries + 1),
				     .last = (uint16_t)(entry->last + 1),
				     .forbids = (uint8_t)entry->forbids,
				     .named = (uint8_t)entry->named};
}

/*
 * To rename a directory above a denied path would be to write that path, or to bring it out. Those
 * that it shares with the denied path before it are done already.
 */
static int pin_directories(struct pk_sensor *sensor, uint32_t number, const struct pk_files *files,
			   const struct pk_file_entry *denied, const char *before)
{
	char path[PK_FILE_PATH_MAX + 1];
	int r = 0;

	pk_text_copy(path, sizeof(path), denied->path);
	if (denied->is_prefix)
		*strrchr(path, '/') = '\0';
	for (; r == 0 && !pk_path_covers(path, before); *strrchr(path, '/') = '\0') {
		struct pk_path_rule rule = rule_of(files, pk_files_find(files, path));

		rule.forbids |= PK_ACCESS_MOVE;
		r = add_key(sensor, number, path, strlen(path) + 1, rule);
	}
	return r;
}

int pk_paths_identify(struct pk_sensor *sensor, const struct pk_files *files, int root,
		      const struct pk_buf *known, struct pk_buf *identities)
{
	return pk_identities_resolve(files, root, known, identities, pk_marks_identify, sensor);
}

int pk_paths_identify_fd(const struct pk_sensor *sensor)
{
	return bpf_program__fd(sensor->bpf->progs.ask_identity);
}

struct marker {
	struct pk_sensor *sensor;
	const struct pk_files *files;
	struct pk_mark_set set;
};

/* Where two entries lead to one file, the later mark stands. */
static int mark(void *context, const struct pk_file_entry *entry, const struct pk_file_id *file,
		bool linked)
{
	const struct marker *marker = context;
	struct pk_path_rule rule = rule_of(marker->files, entry);

	if (linked) {
		rule.forbids = rule.named;
		rule.adds = true;
	}
	return pk_marks_add(marker->sensor, marker->set.number, marker->set.slot, file, rule);
}

int pk_paths_mark(struct pk_sensor *sensor, uint32_t slot_index, const struct pk_files *files,
		  const struct pk_buf *identities, uint64_t *set)
{
	const struct pk_slot *slot = pk_sensor_slot(sensor, slot_index);
	struct marker marker = {sensor, files, {.slot = slot_index}};
	int r;

	if (!slot)
		return -EINVAL;
	marker.set.number = PK_ADD(sensor->shared->lives, 1);
	marker.set.cgroup = PK_LOAD(slot->cgroup);
	r = pk_identities_for_each(identities, files, mark, &marker);
	r = r ?: pk_marks_track(sensor, &marker.set);
	if (r < 0)
		pk_marks_erase(sensor, marker.set.number, 0);
	else
		*set = marker.set.number;
	return r;
}

/* What could not be reached or searched on the host is still known by its path. */
static int mark_from_our_root(struct pk_sensor *sensor, uint32_t number,
			      const struct pk_files *files)
{
	struct marker marker = {sensor, files, {.number = number, .slot = PK_NO_SLOT}};
	__autoclose int root = open("/", O_PATH | O_CLOEXEC);
	__autobuf struct pk_buf identities = {};
	int r;

	if (root < 0)
		return -errno;
	r = pk_paths_identify(sensor, files, root, &(struct pk_buf){}, &identities);
	if (r == -ENOMEM || r == -EMFILE || r == -ENFILE)
		return r;
	return pk_identities_for_each(&identities, files, mark, &marker);
}

int pk_paths_install(struct pk_sensor *sensor, uint32_t number, const struct pk_files *files)
{
	const struct pk_file_entry *end = files->entries + files->count;
	const char *before = "";
	int r = 0;

	for (const struct pk_file_entry *entry = files->entries; r == 0 && entry < end; entry++)
		r = entry->is_prefix
			    ? add_key(sensor, number, entry->path, strlen(entry->path),
				      rule_of(files, entry))
			    : pk_paths_add(sensor, number, entry->path, rule_of(files, entry));
	for (const struct pk_file_entry *entry = files->entries; r == 0 && entry < end; entry++) {
		if (!(entry->denies & READ_WRITE))
			continue;
		r = pin_directories(sensor, number, files, entry, before);
		before = entry->is_prefix ? "" : entry->path;
	}
	return r ?: mark_from_our_root(sensor, number, files);
}
