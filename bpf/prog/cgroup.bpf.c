/* Sandboxes are born and removed here, so a watched directory needs no daemon to be covered. */
#include "bpf/lib/report.h"

/* From the id of a directory whose children are sandboxes, to their policy. */
PK_MAP(watches, HASH, __u64, __u32, SIZED_AT_LOAD, 0);

/* Userspace clears a slot, and puts it here, once it has seen the last of its sandbox. */
struct {
	__uint(type, BPF_MAP_TYPE_STACK);
	__uint(max_entries, SIZED_AT_LOAD);
	__type(value, __u32);
} free_slots SEC(".maps");

static __always_inline struct pk_slot *take_slot(void)
{
	struct pk_slot *slot;
	__u32 index;

	if (bpf_map_pop_elem(&free_slots, &index) == 0)
		return slot_at(index);
	if (shared.slots_used >= settings.slots)
		return NULL;
	index = __sync_fetch_and_add(&shared.slots_used, 1);
	slot = slot_at(index);
	if (slot)
		slot->index = index;
	return slot;
}

/* Returns the slot's index. */
static __always_inline int make_sandbox(struct cgroup *cgroup, __u32 policy, __u64 watch,
					__u32 kind)
{
	__u64 id = BPF_CORE_READ(cgroup, kn, id);
	struct pk_slot *slot = take_slot();
	__u32 index;

	if (!slot)
		return -ENOSPC;
	index = slot->index;
	bpf_probe_read_kernel_str(slot->name, sizeof(slot->name), BPF_CORE_READ(cgroup, kn, name));
	slot->watch = watch;
	slot->kind = kind;
	slot->policy = policy;
	slot->life = __sync_fetch_and_add(&shared.lives, 1) + 1;
	if (bpf_map_update_elem(&cgroups, &id, &index, BPF_NOEXIST) < 0) {
		bpf_map_push_elem(&free_slots, &index, 0);
		return -EEXIST;
	}
	slot->cgroup = id;
	return (int)index;
}

static __always_inline void announce(__u32 index, __u32 kind)
{
	struct pk_slot *slot = slot_at(index);

	if (!slot || !note(slot, kind, 0))
		__sync_fetch_and_add(&shared.missed_notes, 1);
}

/* This runs under cgroup_mutex, before the directory is visible: no task can be in it yet. */
SEC("tp_btf/cgroup_mkdir")
int BPF_PROG(cgroup_mkdir, struct cgroup *cgroup)
{
	__u32 *policy;
	__u64 parent;
	int index;

	if (!in_force() || !is_v2(cgroup))
		return 0;
	parent = ancestor_id((struct cgroup *)address_of(cgroup), cgroup->level - 1);
	policy = bpf_map_lookup_elem(&watches, &parent);
	if (!policy)
		return 0;

	index = make_sandbox(cgroup, *policy, parent, PK_SLOT_PLAIN);
	if (index == -ENOSPC)
		__sync_fetch_and_add(&shared.turned_away, 1);
	else
		announce((__u32)index, PK_NOTE_BORN);
	return 0;
}

SEC("tp_btf/cgroup_rmdir")
int BPF_PROG(cgroup_rmdir, struct cgroup *cgroup)
{
	__u64 id = cgroup->kn->id;
	struct pk_slot *slot;
	__u32 *index;

	if (!in_force() || !is_v2(cgroup))
		return 0;
	index = bpf_map_lookup_elem(&cgroups, &id);
	slot = index ? slot_at(*index) : NULL;
	if (!slot)
		return 0;
	slot->removed = true;
	announce(slot->index, PK_NOTE_REMOVED);
	return 0;
}

/* The rest are attached to nothing: userspace runs them, with a cgroup's descriptor. */

static __always_inline struct cgroup *cgroup_at(__u64 fd)
{
	struct file *file = current_file((__u32)fd);
	struct kernfs_node *node = BPF_CORE_READ(file, f_inode, i_private);

	return BPF_CORE_READ(node, priv);
}

/* A cgroup namespace can hide the true depth from userspace. */
SEC("raw_tp")
int ask_level(struct bpf_raw_tracepoint_args *call)
{
	struct cgroup *cgroup = cgroup_at(call->args[0]);

	return BPF_CORE_READ(cgroup, level);
}

/* Returns the slot of the sandbox that the cgroup is, or is within; else it makes one. */
SEC("raw_tp")
int ask_adopt(struct bpf_raw_tracepoint_args *call)
{
	struct cgroup *cgroup = cgroup_at(call->args[0]);
	int index = find_cgroup((kernel_ptr)cgroup);

	if (index != NO_SLOT)
		return index;
	return make_sandbox(cgroup, (__u32)call->args[1], call->args[2],
			    (__u32)(call->args[1] >> 32));
}

/* An accepted Unix socket was made by its peer's connect(), and so is in that task's cgroup. */
SEC("raw_tp")
int ask_inside(struct bpf_raw_tracepoint_args *call)
{
	struct sock *sk = socket_of(current_file((__u32)call->args[0]));

	return find_cgroup((kernel_ptr)PEEK(sk, sk_cgrp_data.cgroup)) != NO_SLOT;
}
