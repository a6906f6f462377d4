#include "sensor/own.h"

#include <limits.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/text.h"
#include "sensor/layout.h"
#include "sensor/lpm.h"
#include "sensor/marks.h"
#include "sensor/paths.h"
#include "sensor/trie.h"

/* In `guarded`. A map within a map is ours for as long as it exists. */
enum {
	OF_ONE_DAEMON = 1,
	OF_ALL_DAEMONS,
};

/* Tells the present claim's entries from earlier ones, and the last daemon's. It is never 0. */
static uint16_t stamp(const struct pk_sensor *sensor)
{
	return (uint16_t)((sensor->generation + sensor->own_files.rounds) % UINT16_MAX + 1);
}

int pk_own_file(struct pk_sensor *sensor, int dir, const char *path)
{
	struct pk_path_rule rule = {.forbids = PK_ACCESS_WRITE};
	__autoclose int fd = openat(dir, path, O_PATH | O_CLOEXEC);
	char link[32], real[PATH_MAX] = "";
	struct pk_file_id file;
	int r;

	if (fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
		return -errno;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (fd < 0 || readlink(link, real, sizeof(real) - 1) < 0 || *real != '/')
		return 0;
	r = pk_marks_identify(sensor, fd, &file);
	pthread_mutex_lock(&sensor->own_files.lock);
	rule.first = stamp(sensor);
	r = r ?: pk_marks_add(sensor, PK_MARKS_OWN, PK_NO_SLOT, &file, rule);
	r = r ?: pk_paths_add(sensor, PK_PATHS_OWN, real, rule);
	pthread_mutex_unlock(&sensor->own_files.lock);
	PK_STORE(sensor->shared->owns_files, true);
	/* The mark is enough for all but the calls that leave only a name. */
	return r == -ENAMETOOLONG ? 0 : r;
}

struct owning {
	struct pk_sensor *sensor;
	int result;
};

static void own_source(void *context, const char *path)
{
	struct owning *owning = context;

	owning->result = owning->result ?: pk_own_file(owning->sensor, AT_FDCWD, path);
}

int pk_own_policy(struct pk_sensor *sensor, const struct pk_policy *policy)
{
	struct owning owning = {.sensor = sensor};

	pk_policy_for_each_file(policy, own_source, &owning);
	return owning.result;
}

int pk_own_shown(struct pk_sensor *sensor, int dir, const char *path)
{
	__autoclose int fd = openat(dir, path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct pk_file_id file;
	int r;

	if (fd < 0)
		return errno == ENOENT || errno == ENOTDIR ? 0 : -errno;
	r = pk_marks_identify(sensor, fd, &file);
	pthread_mutex_lock(&sensor->own_files.lock);
	r = r
		    ?: pk_marks_add(sensor, PK_MARKS_OWN, PK_NO_SLOT, &file,
				    (struct pk_path_rule){.first = stamp(sensor)});
	pthread_mutex_unlock(&sensor->own_files.lock);
	return r;
}

void pk_own_anew(struct pk_sensor *sensor)
{
	pthread_mutex_lock(&sensor->own_files.lock);
	sensor->own_files.rounds++;
	pthread_mutex_unlock(&sensor->own_files.lock);
}

int pk_own_no_others(struct pk_sensor *sensor)
{
	struct pk_text_key paths = pk_text_key(PK_PATHS_OWN, "", 0);
	int r;

	pthread_mutex_lock(&sensor->own_files.lock);
	r = pk_marks_erase(sensor, PK_MARKS_OWN, stamp(sensor));
	r = pk_trie_erase(sensor->maps.paths, &paths, stamp(sensor)) ?: r;
	pthread_mutex_unlock(&sensor->own_files.lock);
	return r;
}

static bool is_own_object(const struct pk_sensor *sensor, const struct pk_guarded *object)
{
	for (size_t at = 0; at < sensor->own_objects.len; at += sizeof(*object))
		if (memcmp(sensor->own_objects.data + at, object, sizeof(*object)) == 0)
			return true;
	return false;
}

static void give_up_objects(struct pk_sensor *sensor)
{
	struct pk_guarded last, key;
	void *previous = NULL;
	uint8_t whose;

	while (bpf_map_get_next_key(sensor->maps.guarded, previous, &key) == 0) {
		if (key.kind != PK_GUARDED_PROCESS && !is_own_object(sensor, &key) &&
		    bpf_map_lookup_elem(sensor->maps.guarded, &key, &whose) == 0 &&
		    whose == OF_ONE_DAEMON && bpf_map_delete_elem(sensor->maps.guarded, &key) == 0)
			continue;
		last = key;
		previous = &last;
	}
}

/* The description of a map and that of a program both begin with a type and an id. */
static int id_of(int fd, uint32_t *id)
{
	uint32_t info[2] = {};
	int r = bpf_obj_get_info_by_fd(fd, info, &(uint32_t){sizeof(info)});

	*id = info[1];
	return r;
}

int pk_own_object(struct pk_sensor *sensor, enum pk_guarded_kind kind, int fd)
{
	struct pk_guarded object = {.kind = kind};
	int r = id_of(fd, &object.id);

	if (r < 0)
		return r;
	pk_buf_append(&sensor->own_objects, &object, sizeof(object));
	return sensor->own_objects.failed ? -ENOMEM : 0;
}

/* Linux 6.1 takes it for the model's like only if it has the same types. */
int pk_own_new_map(struct pk_sensor *sensor, const struct bpf_map *model, uint32_t entries)
{
	const struct btf *btf = bpf_object__btf(sensor->bpf->obj);
	const char *name = bpf_map__name(model);
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = bpf_map__map_flags(model),
		    .btf_fd = (uint32_t)bpf_object__btf_fd(sensor->bpf->obj),
		    .btf_key_type_id = pk_layout_map_part(btf, name, "key"),
		    .btf_value_type_id = pk_layout_map_part(btf, name, "value"));
	struct pk_guarded map = {.kind = PK_GUARDED_MAP};
	__autoclose int fd = bpf_map_create(bpf_map__type(model), name, bpf_map__key_size(model),
					    bpf_map__value_size(model), entries, &options);
	int r = fd < 0 ? fd : id_of(fd, &map.id);

	r = r
		    ?: bpf_map_update_elem(sensor->maps.guarded, &map, &(uint8_t){OF_ALL_DAEMONS},
					   BPF_ANY);
	return r ?: TAKE_FD(fd);
}

void pk_own_disown_map(struct pk_sensor *sensor, uint32_t id)
{
	bpf_map_delete_elem(sensor->maps.guarded, &(struct pk_guarded){PK_GUARDED_MAP, id});
}

void pk_own_settle(struct pk_sensor *sensor)
{
	struct bpf_program *program;
	struct bpf_map *map;

	bpf_object__for_each_map(map, sensor->bpf->obj)
		if (pk_pins_outlives_us(map))
			pk_own_object(sensor, PK_GUARDED_MAP, bpf_map__fd(map));
	bpf_object__for_each_program(program, sensor->bpf->obj)
		if (bpf_program__autoload(program))
			pk_own_object(sensor, PK_GUARDED_PROGRAM, bpf_program__fd(program));

	if (sensor->inherited)
		give_up_objects(sensor);
	for (size_t at = 0; at < sensor->own_objects.len; at += sizeof(struct pk_guarded))
		bpf_map_update_elem(sensor->maps.guarded, sensor->own_objects.data + at,
				    &(uint8_t){OF_ONE_DAEMON}, BPF_ANY);
}
