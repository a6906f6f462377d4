/* Where each program is attached. */
#include <inttypes.h>
#include <stdio.h>

#include "sandbox/cgroup.h"
#include "sensor/internal.h"

enum place {
	TRACEPOINT, /* the one that its section names */
	FILESYSTEM, /* a tracepoint that exists only while its filesystem is loaded */
	GATE,	    /* each gated cgroup */
};

static const struct hook {
	const char *program;
	enum place place;
	const char *tracepoint;
} hooks[] = {
	{"cgroup_mkdir", TRACEPOINT, NULL},
	{"cgroup_rmdir", TRACEPOINT, NULL},
	{"task_fork", TRACEPOINT, NULL},
	{"task_exec", TRACEPOINT, NULL},
	{"task_exit", TRACEPOINT, NULL},
	{"task_move", TRACEPOINT, NULL},
	{"syscall_exit", TRACEPOINT, NULL},
	{"socket_state", TRACEPOINT, NULL},
	{"page_dirtied", TRACEPOINT, NULL},
	{"page_dropped", TRACEPOINT, NULL},
	{"inode_evict", FILESYSTEM, "ext4_evict_inode"},
	{"inode_evict", FILESYSTEM, "btrfs_inode_evict"},
	{"inode_evict", FILESYSTEM, "f2fs_evict_inode"},
	{"xfs_inode_evict", FILESYSTEM, "xfs_destroy_inode"},
	{"gate_connect4", GATE, NULL},
	{"gate_connect6", GATE, NULL},
	{"gate_sendmsg4", GATE, NULL},
	{"gate_sendmsg6", GATE, NULL},
	{"gate_setsockopt", GATE, NULL},
	{"gate_egress", GATE, NULL},
	{"gate_ingress", GATE, NULL},
};
_Static_assert(ARRAY_SIZE(hooks) <= 64, "hooks_attached is too narrow");

#define LINK_NAME_MAX 64

static const char *link_name(const struct hook *hook, uint64_t cgroup, char name[LINK_NAME_MAX])
{
	snprintf(name, LINK_NAME_MAX, "%s-%" PRIu64, hook->tracepoint ?: hook->program, cgroup);
	return name;
}

/* `cgroup` and `id` matter only to the gate. */
static int attach(struct pk_sensor *sensor, const struct hook *hook, int cgroup, uint64_t id)
{
	struct bpf_program *program =
		bpf_object__find_program_by_name(sensor->object, hook->program);
	char name[LINK_NAME_MAX];
	__autoclose int fd = -1;

	if (hook->place == GATE)
		fd = bpf_link_create(bpf_program__fd(program), cgroup,
				     bpf_program__expected_attach_type(program), NULL);
	else
		fd = bpf_raw_tracepoint_open(hook->tracepoint, bpf_program__fd(program));
	if (fd < 0)
		return fd;
	if (sensor->pinned_links >= 0)
		return pk_pins_add_link(sensor, link_name(hook, id, name), fd);

	pk_buf_append(&sensor->links, &(struct pk_link){fd, id}, sizeof(struct pk_link));
	if (sensor->links.failed)
		return -ENOMEM;
	TAKE_FD(fd);
	return 0;
}

void pk_sensor_attach_late(struct pk_sensor *sensor)
{
	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++)
		if (hooks[i].place == FILESYSTEM && !(sensor->hooks_attached >> i & 1) &&
		    attach(sensor, &hooks[i], -1, 0) == 0)
			sensor->hooks_attached |= UINT64_C(1) << i;
}

static int attach_all(struct pk_sensor *sensor, enum place place, int cgroup, uint64_t id,
		      struct pk_error *error)
{
	for (const struct hook *hook = hooks; hook < hooks + ARRAY_SIZE(hooks); hook++) {
		int r = hook->place == place ? attach(sensor, hook, cgroup, id) : 0;

		if (r < 0)
			return pk_fail_errno(error, r, "cannot attach the hook %s", hook->program);
	}
	return 0;
}

int pk_hooks_attach(struct pk_sensor *sensor, struct pk_error *error)
{
	pk_sensor_attach_late(sensor);
	return attach_all(sensor, TRACEPOINT, -1, 0, error);
}

int pk_sensor_gate(struct pk_sensor *sensor, int cgroup, struct pk_error *error)
{
	uint64_t id = pk_cgroup_id(cgroup);
	int r = attach_all(sensor, GATE, cgroup, id, error);

	if (r < 0)
		pk_sensor_ungate(sensor, id);
	return r;
}

static void close_links(struct pk_sensor *sensor, bool all, uint64_t cgroup)
{
	struct pk_link *links = (struct pk_link *)sensor->links.data;
	size_t kept = 0;

	for (size_t i = 0; i < sensor->links.len / sizeof(*links); i++) {
		if (all || links[i].cgroup == cgroup)
			close(links[i].fd);
		else
			links[kept++] = links[i];
	}
	pk_buf_truncate(&sensor->links, kept * sizeof(*links));
}

void pk_sensor_ungate(struct pk_sensor *sensor, uint64_t cgroup_id)
{
	char name[LINK_NAME_MAX];

	close_links(sensor, false, cgroup_id);
	for (const struct hook *hook = hooks; hook < hooks + ARRAY_SIZE(hooks); hook++)
		if (hook->place == GATE && sensor->pinned_links >= 0)
			pk_pins_remove_link(sensor->pinned_links, link_name(hook, cgroup_id, name));
}

void pk_hooks_close(struct pk_sensor *sensor)
{
	close_links(sensor, true, 0);
	pk_buf_release(&sensor->links);
}
