/* Where each program is attached. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "host/cgroup.h"
#include "sensor/async_close.h"
#include "sensor/internal.h"

enum place {
	TRACEPOINT, /* the one that its section names */
	IF_PRESENT, /* one that some kernels lack, or have only while a filesystem is loaded */
	GATE,	    /* each gated cgroup */
	ANCESTOR,   /* one above each watched directory */
};

static const struct hook {
	pk_program_ref program;
	enum place place;
	const char *tracepoint;
} hooks[] = {
	{PK_PROGRAM(cgroup_mkdir), TRACEPOINT, NULL},
	{PK_PROGRAM(cgroup_rmdir), TRACEPOINT, NULL},
	{PK_PROGRAM(task_fork), TRACEPOINT, NULL},
	{PK_PROGRAM(task_exec), TRACEPOINT, NULL},
	{PK_PROGRAM(reclaim_overdue), TRACEPOINT, NULL},
	{PK_PROGRAM(task_exit), TRACEPOINT, NULL},
	{PK_PROGRAM(task_move), TRACEPOINT, NULL},
	{PK_PROGRAM(signal_sent), TRACEPOINT, NULL},
	{PK_PROGRAM(socket_state), TRACEPOINT, NULL},
	{PK_PROGRAM(page_dirtied), TRACEPOINT, NULL},
	{PK_PROGRAM(page_dropped), TRACEPOINT, NULL},
	{PK_PROGRAM(inode_evict), IF_PRESENT, "ext4_evict_inode"},
	{PK_PROGRAM(inode_evict), IF_PRESENT, "btrfs_inode_evict"},
	{PK_PROGRAM(inode_evict), IF_PRESENT, "f2fs_evict_inode"},
	{PK_PROGRAM(xfs_inode_evict), IF_PRESENT, "xfs_destroy_inode"},
	{PK_PROGRAM(ring_submitted), IF_PRESENT, "io_uring_submit_req"},
	{PK_PROGRAM(ring_submitted), IF_PRESENT, "io_uring_submit_sqe"},
	{PK_PROGRAM(ring_completed), IF_PRESENT, "io_uring_complete"},
	{PK_PROGRAM(ring_overflowed), IF_PRESENT, "io_uring_cqe_overflow"},
	{PK_PROGRAM(gate_connect4), GATE, NULL},
	{PK_PROGRAM(gate_connect6), GATE, NULL},
	{PK_PROGRAM(gate_sendmsg4), GATE, NULL},
	{PK_PROGRAM(gate_sendmsg6), GATE, NULL},
	{PK_PROGRAM(gate_setsockopt), GATE, NULL},
	{PK_PROGRAM(gate_egress), GATE, NULL},
	{PK_PROGRAM(gate_ingress), GATE, NULL},
};
static const struct hook await_gate = {PK_PROGRAM(await_gate), ANCESTOR, NULL};
_Static_assert(ARRAY_SIZE(hooks) <= 64, "hooks_attached is too narrow");

/* What the names of their pins begin with. */
static const char *const groups[PK_LINK_GROUPS] = {"", "wide-", PK_NARROW_PIN};

#define LINK_NAME_MAX 64
#define LINGERING_MAX 4096

static const char *link_name(const struct pk_sensor *sensor, const struct hook *hook,
			     uint64_t cgroup, char name[LINK_NAME_MAX])
{
	snprintf(name, LINK_NAME_MAX, "%s-%" PRIu64,
		 hook->tracepoint ?: bpf_program__name(pk_program(sensor, hook->program)), cgroup);
	return name;
}

int pk_hooks_hold(struct pk_buf *fds, int fd)
{
	pk_buf_append(fds, &fd, sizeof(fd));
	if (!fds->failed)
		return 0;
	close(fd);
	return -ENOMEM;
}

/* The kernel cuts a cgroup's links once the cgroup and all its sockets are gone. */
static bool is_cut(int link)
{
	struct bpf_link_info info = {};
	uint32_t size = sizeof(info);

	return bpf_obj_get_info_by_fd(link, &info, &size) < 0 || !info.cgroup.cgroup_id;
}

static void let_go(struct pk_buf *fds, bool all)
{
	int *links = (int *)fds->data;
	size_t kept = 0;

	for (size_t i = 0; i < fds->len / sizeof(*links); i++) {
		if (all || is_cut(links[i]))
			close(links[i]);
		else
			links[kept++] = links[i];
	}
	pk_buf_truncate(fds, kept * sizeof(*links));
}

int pk_hooks_keep(struct pk_sensor *sensor, enum pk_link_group group, const char *name, int fd)
{
	__autoclose int link = fd;
	char pin[LINK_NAME_MAX];

	if (link < 0)
		return link;
	if (sensor->pinned_links < 0)
		return pk_hooks_hold(&sensor->links[group], TAKE_FD(link));
	snprintf(pin, sizeof(pin), "%s%s", groups[group], name);
	return pk_pins_add_link(sensor, pin, link);
}

void pk_hooks_drop(struct pk_sensor *sensor, enum pk_link_group group)
{
	if (sensor->pinned_links >= 0)
		pk_pins_drop_links(sensor, groups[group], &sensor->links[group]);
	pk_async_close(&sensor->links[group]);
}

/* `cgroup` and `id` matter only to those that go on a cgroup. */
static int attach(struct pk_sensor *sensor, const struct hook *hook, int cgroup, uint64_t id)
{
	struct bpf_program *program = pk_program(sensor, hook->program);
	bool on_cgroup = hook->place == GATE || hook->place == ANCESTOR;
	char name[LINK_NAME_MAX];
	int fd;

	if (!bpf_program__autoload(program))
		return 0;
	/* With no link, the gate belongs to the cgroup, and lasts as long as its last socket does.
	 */
	if (on_cgroup && sensor->pinned_links < 0)
		return bpf_prog_attach(bpf_program__fd(program), cgroup,
				       bpf_program__expected_attach_type(program),
				       BPF_F_ALLOW_MULTI);
	if (on_cgroup)
		fd = bpf_link_create(bpf_program__fd(program), cgroup,
				     bpf_program__expected_attach_type(program), NULL);
	else
		fd = bpf_raw_tracepoint_open(hook->tracepoint, bpf_program__fd(program));
	return pk_hooks_keep(sensor, PK_LINKS_LASTING, link_name(sensor, hook, id, name), fd);
}

/* A monitor of one sandbox has no use for these, and starts sooner without. */
void pk_hooks_select(struct pk_sensor *sensor)
{
	bool files = sensor->bpf->rodata->settings.files;

	bpf_program__set_autoload(sensor->bpf->progs.ask_sockets,
				  sensor->bpf->rodata->settings.sequences);
	bpf_program__set_autoload(sensor->bpf->progs.ask_call_begin, sensor->config.fleet);
	bpf_program__set_autoload(sensor->bpf->progs.ask_call_kill, sensor->config.fleet);
	bpf_program__set_autoload(sensor->bpf->progs.await_gate, sensor->config.fleet);
	bpf_program__set_autoload(sensor->bpf->progs.reclaim_overdue, sensor->config.fleet);
	bpf_program__set_autoload(sensor->bpf->progs.ring_submitted, files);
	bpf_program__set_autoload(sensor->bpf->progs.ring_overflowed, files);
	/* interfaces.c loads these. */
	bpf_program__set_autoload(sensor->bpf->progs.from_sandbox, false);
	bpf_program__set_autoload(sensor->bpf->progs.to_sandbox, false);
}

int pk_hooks_attach_one(struct pk_sensor *sensor, pk_program_ref program)
{
	return attach(sensor, &(struct hook){.program = program, .place = TRACEPOINT}, -1, 0);
}

void pk_sensor_tend(struct pk_sensor *sensor)
{
	PK_STORE(sensor->shared->clock_offset, pk_clock_offset());
	let_go(&sensor->lingering, false);
	pk_narrow_tend(sensor);
	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++)
		if (hooks[i].place == IF_PRESENT && !(sensor->hooks_attached >> i & 1) &&
		    attach(sensor, &hooks[i], -1, 0) == 0)
			sensor->hooks_attached |= UINT64_C(1) << i;
}

/* Not the hooks that an interrupt can run inside themselves, which the kernel counts alike. */
uint64_t pk_sensor_skipped(const struct pk_sensor *sensor)
{
	static const pk_program_ref watched[] = {PK_PROGRAM(cgroup_mkdir), PK_PROGRAM(cgroup_rmdir),
						 PK_PROGRAM(task_fork),	   PK_PROGRAM(task_exec),
						 PK_PROGRAM(task_exit),	   PK_PROGRAM(task_move),
						 PK_PROGRAM(syscall_exit)};
	uint64_t skipped = 0;

	for (size_t i = 0; i < ARRAY_SIZE(watched); i++) {
		int program = bpf_program__fd(pk_program(sensor, watched[i]));
		struct bpf_prog_info info = {};

		bpf_obj_get_info_by_fd(program, &info, &(uint32_t){sizeof(info)});
		skipped += info.recursion_misses;
	}
	return skipped;
}

static int attach_all(struct pk_sensor *sensor, enum place place, int cgroup, uint64_t id,
		      struct pk_error *error)
{
	for (const struct hook *hook = hooks; hook < hooks + ARRAY_SIZE(hooks); hook++) {
		int r = hook->place == place ? attach(sensor, hook, cgroup, id) : 0;

		if (r < 0)
			return pk_fail_errno(error, r, "cannot attach the hook %s",
					     bpf_program__name(pk_program(sensor, hook->program)));
	}
	return 0;
}

/* It costs the whole host. Without pins, there is something to watch for as long as we run. */
int pk_hooks_attach_wide(struct pk_sensor *sensor)
{
	struct bpf_program *program = sensor->bpf->progs.syscall_exit;

	if (sensor->pinned_links >= 0 && !sensor->gated)
		return 0;
	return pk_hooks_keep(sensor, PK_LINKS_WIDE, bpf_program__name(program),
			     bpf_raw_tracepoint_open(NULL, bpf_program__fd(program)));
}

static int hook_syscalls(struct pk_sensor *sensor, struct pk_error *error)
{
	int r = sensor->narrow.attached ? 0 : pk_hooks_attach_wide(sensor);

	return r < 0 ? pk_fail_errno(error, r, "cannot attach the hook syscall_exit") : 0;
}

int pk_hooks_attach(struct pk_sensor *sensor, struct pk_error *error)
{
	struct stat netns;

	if (stat("/proc/self/ns/net", &netns) < 0)
		return pk_fail_errno(error, -errno, "cannot find our network namespace");
	sensor->shared->netns = (uint32_t)netns.st_ino;
	pk_sensor_tend(sensor);
	return hook_syscalls(sensor, error) ?: attach_all(sensor, TRACEPOINT, -1, 0, error);
}

static int count_gate(struct pk_sensor *sensor, struct pk_error *error)
{
	return sensor->pinned_links >= 0 && sensor->gated++ == 0 ? hook_syscalls(sensor, error) : 0;
}

int pk_hooks_keep_syscalls(struct pk_sensor *sensor, struct pk_error *error)
{
	return PK_TAKE(sensor->keeps_syscalls, true) ? 0 : count_gate(sensor, error);
}

int pk_hooks_attach_ancestor(struct pk_sensor *sensor, int cgroup)
{
	int r = attach(sensor, &await_gate, cgroup, pk_cgroup_id(cgroup));

	return r == -EEXIST ? 0 : r;
}

void pk_hooks_leave_ancestor(struct pk_sensor *sensor, uint64_t cgroup_id)
{
	char name[LINK_NAME_MAX];

	unlinkat(sensor->pinned_links, link_name(sensor, &await_gate, cgroup_id, name), 0);
}

int pk_sensor_gate(struct pk_sensor *sensor, int cgroup, struct pk_error *error)
{
	uint64_t id = pk_cgroup_id(cgroup);
	int r = count_gate(sensor, error);

	if (r == 0)
		r = attach_all(sensor, GATE, cgroup, id, error);
	if (r < 0)
		pk_sensor_ungate(sensor, id, false);
	return r;
}

void pk_sensor_ungate(struct pk_sensor *sensor, uint64_t cgroup_id, bool removed)
{
	char name[LINK_NAME_MAX];

	for (const struct hook *hook = hooks; hook < hooks + ARRAY_SIZE(hooks); hook++) {
		int link;

		if (hook->place != GATE || sensor->pinned_links < 0)
			continue;
		link_name(sensor, hook, cgroup_id, name);
		/* Closed sockets go on sending what they hold, which may have been refused. */
		if (!removed || hook->program != PK_PROGRAM(gate_egress) ||
		    sensor->lingering.len >= LINGERING_MAX * sizeof(link))
			unlinkat(sensor->pinned_links, name, 0);
		else if ((link = pk_pins_take_link(sensor->pinned_links, name)) >= 0)
			pk_hooks_hold(&sensor->lingering, link);
	}
	if (sensor->pinned_links >= 0 && --sensor->gated == 0)
		pk_hooks_drop(sensor, PK_LINKS_WIDE);
}

void pk_hooks_close(struct pk_sensor *sensor)
{
	for (size_t i = 0; i < PK_LINK_GROUPS; i++) {
		let_go(&sensor->links[i], true);
		pk_buf_release(&sensor->links[i]);
	}
	let_go(&sensor->lingering, true);
	pk_buf_release(&sensor->lingering);
}
