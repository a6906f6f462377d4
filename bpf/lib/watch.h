/*
 * Watched directories, and failing closed below them. A child has no network while it has no slot,
 * or while its directory, made anew, has no gate.
 */
#pragma once

#include "bpf/lib/sandbox.h"

/* From the path of each directory, whether it exists or not, and from the id of each that does. */
PK_MAP(watched_paths, HASH, struct pk_cgroup_path, struct pk_wire_watch, SIZED_AT_LOAD,
       BPF_F_NO_PREALLOC);
PK_MAP(watched, HASH, __u64, struct pk_wire_watch, SIZED_AT_LOAD, 0);

static __always_inline struct pk_wire_watch *watch_of(__u64 id)
{
	return id ? bpf_map_lookup_elem(&watched, &id) : NULL;
}

/* That of the directory whose child the cgroup is, or is within. */
static __always_inline struct pk_wire_watch *watch_over(struct cgroup *cgroup)
{
	return FIND_BY_LEVEL(
		watch_of(level > PEEK(cgroup, level) ? 0 : ancestor_id(cgroup, level - 1)), NULL);
}

static __always_inline struct cgroup *current_cgroup(void)
{
	return PEEK(PEEK((struct task_struct *)bpf_get_current_task(), cgroups), dfl_cgrp);
}

/* For a cgroup that has no slot: whether it should have had one, and so gets no network. */
__global int is_blocked(kernel_ptr cgroup)
{
	struct pk_wire_watch *watch = watch_over((struct cgroup *)cgroup);

	return watch && watch->fail_closed;
}

/*
 * The current task has made a socket, or an io_uring, which can make them unseen. If no hook could
 * have refused that, and none would judge what it sends, the task must die.
 */
__global int kill_if_ungated(struct pk_slot *slot, __u32 below_ip)
{
	struct pk_wire_watch *watch = watch_over(current_cgroup());

	if (!watch || !watch->fail_closed)
		return 0;
	/* With a slot, the policy has a rule for what goes below the IP layer. */
	if (below_ip ? slot != NULL : watch->gate != PK_GATE_NONE)
		return 0;
	if (!slot) {
		__sync_fetch_and_add(&shared.killed_slotless, 1);
		bpf_send_signal(SIGKILL);
	} else if (contain(slot)) {
		__builtin_memcpy(slot->cause.rule, PK_RULE_NO_GATE, sizeof(PK_RULE_NO_GATE));
		slot->cause.program[0] = '\0';
		slot->cause.life = slot->life;
		slot->cause.pid = current_pid();
		slot->cause.time = bpf_ktime_get_ns();
	}
	return 0;
}
