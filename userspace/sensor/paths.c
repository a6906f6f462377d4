#include "sensor/paths.h"

#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/fs.h"
#include "base/text.h"
#include "sensor/lpm.h"

/* How much of the denied directories is searched for files that have other names too. */
#define SEARCH_ENTRIES 4096
#define SEARCH_DEPTH 16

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

static int install_doors(struct pk_sensor *sensor)
{
	int r = 0;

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
				     .forbids = (uint8_t)entry->forbids};
}

/* To rename a directory above a denied path would be to write that path, or to bring it out. */
static int pin_directories(struct pk_sensor *sensor, uint32_t number, const struct pk_files *files,
			   const struct pk_file_entry *entry)
{
	char path[PK_FILE_PATH_MAX + 1];
	int r = 0;

	pk_text_copy(path, sizeof(path), entry->path);
	for (; r == 0 && *path; *strrchr(path, '/') = '\0') {
		struct pk_path_rule rule = rule_of(files, pk_files_find(files, path));

		rule.forbids |= PK_ACCESS_MOVE;
		r = add_key(sensor, number, path, strlen(path) + 1, rule);
	}
	return r;
}

int pk_paths_mark_file(struct pk_sensor *sensor, int fd, uint64_t set, struct pk_path_rule rule,
		       uint32_t slot)
{
	uint64_t args[] = {(uint64_t)fd, set, 0, slot};
	LIBBPF_OPTS(bpf_test_run_opts, call, .ctx_in = args, .ctx_size_in = sizeof(args));
	struct bpf_program *program = sensor->bpf->progs.ask_mark;

	memcpy(&args[2], &rule, sizeof(rule));
	return bpf_prog_test_run_opts(bpf_program__fd(program), &call) ?: (int)call.retval;
}

void pk_paths_unmark(struct pk_sensor *sensor, uint64_t set, uint16_t kept)
{
	int map = sensor->maps.file_marks;
	struct pk_mark_key last, key;
	void *previous = NULL;
	struct pk_mark mark;

	while (bpf_map_get_next_key(map, previous, &key) == 0) {
		if (key.set == set && bpf_map_lookup_elem(map, &key, &mark) == 0 &&
		    mark.rule.first != kept && bpf_map_delete_elem(map, &key) == 0)
			continue;
		last = key;
		previous = &last;
	}
}

struct marker {
	struct pk_sensor *sensor;
	const struct pk_files *files;
	uint64_t set;
	uint32_t slot;
	int entries_left;
	int failures;
};

static void mark(struct marker *marker, int fd, const struct pk_file_entry *entry)
{
	marker->failures += pk_paths_mark_file(marker->sensor, fd, marker->set,
					       rule_of(marker->files, entry), marker->slot) < 0;
}

/* A hard link does not lead up to the directory, nor does a filesystem that is mounted in it. */
static void search(struct marker *marker, const struct pk_file_entry *entry, int dir,
		   struct pk_buf *path, int depth)
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(dir, ".");
	size_t len = path->len;
	struct dirent *child;

	while (listing && marker->entries_left-- > 0 && (child = pk_fs_next(listing))) {
		__autoclose int fd = openat(dir, child->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		struct statx info;

		pk_buf_truncate(path, len);
		pk_buf_printf(path, "/%s", child->d_name);
		if (pk_files_find(marker->files, pk_buf_str(path)) != entry ||
		    statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_NLINK,
			  &info) < 0)
			continue;
		if (S_ISREG(info.stx_mode) ? info.stx_nlink > 1
					   : info.stx_attributes & STATX_ATTR_MOUNT_ROOT)
			mark(marker, fd, entry);
		/* Another filesystem could be one that never answers. */
		if (S_ISDIR(info.stx_mode) && depth < SEARCH_DEPTH &&
		    !(info.stx_attributes & STATX_ATTR_MOUNT_ROOT))
			search(marker, entry, fd, path, depth + 1);
	}
}

static int open_within(int root, const char *path)
{
	struct open_how how = {.flags = O_PATH | O_CLOEXEC,
			       .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};

	return (int)syscall(SYS_openat2, root, *path ? path : "/", &how, sizeof(how));
}

/* Where two entries lead to one file, the later mark stands: so those that deny go last. */
static void mark_all(struct marker *marker, int root)
{
	const struct pk_files *files = marker->files;

	marker->entries_left = SEARCH_ENTRIES;
	for (int denying = false; denying <= true; denying++) {
		for (size_t i = 1; i < files->count; i++) {
			const struct pk_file_entry *entry = &files->entries[i];
			__autobuf struct pk_buf path = {};
			__autoclose int fd = -1;

			if (!!entry->denies == denying)
				fd = open_within(root, entry->path);
			if (fd < 0)
				continue;
			mark(marker, fd, entry);
			pk_buf_puts(&path, entry->path);
			if (denying)
				search(marker, entry, fd, &path, 0);
		}
	}
}

void pk_paths_mark(struct pk_sensor *sensor, struct pk_slot *slot, const struct pk_files *files,
		   int root)
{
	struct marker marker = {sensor, files, PK_ADD(sensor->shared->lives, 1), slot->index, 0, 0};

	mark_all(&marker, root);
	PK_STORE(slot->marks, marker.set);
	PK_ADD(slot->lost, (uint64_t)marker.failures);
}

int pk_paths_install(struct pk_sensor *sensor, uint32_t number, const struct pk_files *files)
{
	__autoclose int root = open("/", O_PATH | O_CLOEXEC);
	struct marker marker = {sensor, files, number, PK_NO_SLOT, 0, 0};
	int r = pk_paths_mark_file(sensor, root, PK_MARKS_ROOT, (struct pk_path_rule){},
				   PK_NO_SLOT);

	r = r ?: install_doors(sensor);
	for (size_t i = 0; r == 0 && i < files->count; i++)
		r = pk_paths_add(sensor, number, files->entries[i].path,
				 rule_of(files, &files->entries[i]));
	for (size_t i = 0; r == 0 && i < files->count; i++)
		if (files->entries[i].denies & READ_WRITE)
			r = pin_directories(sensor, number, files, &files->entries[i]);

	pk_paths_unmark(sensor, number, 0);
	mark_all(&marker, root);
	return r ?: marker.failures ? -ENOSPC : 0;
}
