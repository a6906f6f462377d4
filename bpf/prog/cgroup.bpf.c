/* Sandboxes are born and removed here, so a watched directory needs no daemon to be covered. */
#include "bpf/lib/report.h"
#include "bpf/lib/watch.h"

_Static_assert(PK_SLOT_PAGES *PK_SLOT_PAGE <= 1 << 16, "a hint has no room for the slot");

/* A daemon that is running reclaims what a sandbox has left well within this. */
#define RECLAIM_PATIENCE (4 * SECOND)

/* The sandboxes that have a slot and have not been removed. Its size is the limit on them. */
PK_MAP(occupants, HASH, __u64, __u8, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);
PK_MAP(new_path, PERCPU_ARRAY, __u32, struct pk_cgroup_path, 1, 0);

/* The first may be shared with an earlier daemon that had fewer slots. The second has room for all.
 */
struct {
	__uint(type, BPF_MAP_TYPE_STACK);
	__uint(max_entries, SIZED_AT_LOAD);
	__type(value, __u32);
} free_slots SEC(".maps"), more_free_slots SEC(".maps");

/* From the first word to the last. The compiler has no memset() for what is this large. */
static __always_inline void clear_words(void *object, __u32 size)
{
	for (__u32 i = 0; i < size / sizeof(__u64); i++)
		((volatile __u64 *)object)[i] = 0;
}

/* Forgets the sandbox of a slot that the caller has to itself. */
__global int clear_slot(struct pk_slot *slot)
{
	__u8 yes = true;
	__u64 id, life;

	if (!slot)
		return 0;
	id = slot->cgroup;
	life = slot->life;
	if (slot->contained)
		bpf_map_update_elem(&killed_lives, &life, &yes, BPF_ANY);
	__sync_val_compare_and_swap(hint_for(id), hint_of(id, slot->index), 0);
	bpf_map_delete_elem(&cgroups, &id);
	bpf_map_delete_elem(&occupants, &id);
	if (__sync_lock_test_and_set(&slot->contained, false))
		__sync_fetch_and_sub(&shared.contained, 1);
	/* All but the index. `cgroup` goes before `claim`, so that no claim succeeds in between. */
	clear_words(slot, offsetof(struct pk_slot, index));
	slot->policy = 0;
	clear_words(&slot->contained, sizeof(*slot) - offsetof(struct pk_slot, contained));
	return 0;
}

/* What is lost with the slot of a removed sandbox. */
enum loss {
	LOSS_UNSEEN, /* a sandbox that no daemon knows of */
	LOSS_END,    /* the end of one whose start may be in the journal */
	LOSS_KILL,
	LOSS_TOO_GREAT,
};

struct search {
	__u64 claim;
	__u32 index;
	__u32 loss;
};

static long consider_slot(__u32 step, struct search *best)
{
	__u32 index = (shared.next_to_take + step) % shared.slots_ready;
	struct pk_slot *slot = slot_at(index);
	__u64 claim = slot ? slot->claim : 0;
	__u32 loss;

	/* The claim is read first: a daemon makes itself known before it makes one. */
	barrier();
	if (!claim || claim == PK_CLAIM_TAKEN || claim == shared.its_claim || !slot->removed)
		return 0;
	loss = slot->cause.time ? LOSS_KILL : claim & PK_CLAIM_DAEMON ? LOSS_END : LOSS_UNSEEN;
	if (loss < best->loss)
		*best = (struct search){claim, index, loss};
	return loss == LOSS_UNSEEN;
}

/* Returns the index of a removed sandbox's slot, cleared; -EAGAIN if a daemon claimed it first. */
__global int take_removed_slot(void)
{
	struct search best = {.loss = LOSS_TOO_GREAT};
	struct pk_slot *slot;

	bpf_loop(shared.slots_ready, consider_slot, &best, 0);
	slot = slot_at(best.index);
	if (!slot || !best.claim)
		return -ENOSPC;
	if (__sync_val_compare_and_swap(&slot->claim, best.claim, PK_CLAIM_TAKEN) != best.claim)
		return -EAGAIN;

	shared.next_to_take = best.index + 1;
	__sync_fetch_and_add(&shared.causes_lost, slot->cause.time != 0);
	__sync_fetch_and_add(&shared.slots_taken, 1);
	clear_slot(slot);
	return (int)best.index;
}

static __always_inline int take_slot(void)
{
	int index = -EAGAIN;

	for (int tries = 0; tries < 3 && index == -EAGAIN; tries++) {
		if (bpf_map_pop_elem(&free_slots, &index) == 0 ||
		    bpf_map_pop_elem(&more_free_slots, &index) == 0)
			break;
		index = shared.slots_used < shared.slots_ready
				? (int)__sync_fetch_and_add(&shared.slots_used, 1)
				: take_removed_slot();
	}
	return index;
}

/* Returns the slot's index. */
static __always_inline int make_sandbox(struct cgroup *cgroup, __u32 policy, __u64 watch,
					__u32 kind)
{
	__u64 id = BPF_CORE_READ(cgroup, kn, id);
	struct pk_slot *slot;
	__u8 yes = true;
	__u32 index;
	int r = (int)bpf_map_update_elem(&occupants, &id, &yes, BPF_NOEXIST);

	if (r < 0)
		return r == -EEXIST ? -EEXIST : -ENOSPC;
	index = (__u32)take_slot();
	/* Two may have raced for the last. */
	slot = index < shared.slots_ready ? slot_at(index) : NULL;
	if (!slot) {
		bpf_map_delete_elem(&occupants, &id);
		return -ENOSPC;
	}

	bpf_probe_read_kernel_str(slot->name, sizeof(slot->name), BPF_CORE_READ(cgroup, kn, name));
	slot->index = index;
	slot->removed = false;
	slot->watch = watch;
	slot->kind = kind;
	slot->level = (__u32)BPF_CORE_READ(cgroup, level);
	slot->policy = policy;
	slot->life = __sync_fetch_and_add(&shared.lives, 1) + 1;
	slot->claim = id;
	/* This cannot fail: the map has an entry ready for each slot. */
	bpf_map_update_elem(&cgroups, &id, &index, BPF_ANY);
	*hint_for(id) = hint_of(id, index);
	slot->cgroup = id;
	return (int)index;
}

/*
 * Userspace can find these out without being told. So they leave half of the ring to events,
 * however many sandboxes come and go while nobody reads it.
 */
static __always_inline bool has_room_for_notes(void)
{
	return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) <
	       bpf_ringbuf_query(&ring, BPF_RB_RING_SIZE) / 2;
}

static __always_inline void announce(struct pk_slot *slot, __u32 kind)
{
	if (!slot || !has_room_for_notes() || !note(slot, kind))
		__sync_fetch_and_add(&shared.missed_notes, 1);
}

static __always_inline void announce_watch_change(void)
{
	struct pk_wire_record *record;

	if (__sync_fetch_and_add(&shared.watch_changes, 1))
		return;
	record = bpf_ringbuf_reserve(&ring, sizeof(*record), 0);
	if (!record)
		return;
	*record = (struct pk_wire_record){.fact.kind = PK_NOTE_WATCH, .slot = (__u32)NO_SLOT};
	bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
}

static __always_inline struct pk_wire_watch *watch_of_parent(struct cgroup *cgroup)
{
	return watch_of(ancestor_id((struct cgroup *)address_of(cgroup), cgroup->level - 1));
}

/* If the new cgroup is at a watched path, it is watched from now on. Only a daemon can gate it. */
static __always_inline void follow_path(struct cgroup *cgroup, const char *path)
{
	struct pk_cgroup_path *key = bpf_map_lookup_elem(&new_path, &(__u32){0});
	struct pk_wire_watch *found, watch;
	__u64 id = cgroup->kn->id;

	if (!key)
		return;
	clear_words(key, sizeof(*key));
	bpf_probe_read_kernel_str(key->text, sizeof(key->text), path);
	found = bpf_map_lookup_elem(&watched_paths, key);
	if (!found)
		return;

	watch = *found;
	watch.gate = PK_GATE_NONE;
	if (ancestor_id((struct cgroup *)address_of(cgroup), watch.ancestor_level) ==
	    watch.ancestor)
		watch.gate = PK_GATE_AWAITED;
	bpf_map_update_elem(&watched, &id, &watch, BPF_ANY);
	announce_watch_change();
}

/* This runs under cgroup_mutex, before the directory is visible: no task can be in it yet. */
SEC("tp_btf/cgroup_mkdir")
int BPF_PROG(cgroup_mkdir, struct cgroup *cgroup, const char *path)
{
	struct pk_wire_watch *watch;
	int index;

	if (!in_force() || !is_v2(cgroup))
		return 0;
	watch = watch_of_parent(cgroup);
	if (!watch) {
		follow_path(cgroup, path);
		return 0;
	}

	index = make_sandbox(cgroup, watch->policy, watch->id, PK_SLOT_PLAIN);
	if (index == -ENOSPC) {
		__sync_fetch_and_add(&shared.turned_away, 1);
		announce_watch_change();
	} else {
		announce(slot_at((__u32)index), PK_NOTE_BORN);
	}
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
	if (bpf_map_delete_elem(&watched, &id) == 0 || (!slot && watch_of_parent(cgroup)))
		announce_watch_change();
	if (!slot)
		return 0;

	if ((slot->ledger_entries || slot->grants) && !shared.reclaim_by)
		shared.reclaim_by = bpf_ktime_get_ns() + RECLAIM_PATIENCE;
	bpf_map_delete_elem(&occupants, &id);
	slot->removed = true;
	announce(slot, PK_NOTE_REMOVED);
	return 0;
}

/* On an ancestor of the watched directories, so that it is there when one is made anew. */
SEC("cgroup/sock_create")
int await_gate(struct bpf_sock *sk)
{
	struct pk_wire_watch *watch = in_force() ? watch_over(current_cgroup()) : NULL;

	if (!watch || !watch->fail_closed || watch->gate == PK_GATE_ATTACHED)
		return true;
	__sync_fetch_and_add(&watch->refused, 1);
	return false;
}

/* The rest are attached to nothing: userspace runs them. */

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

/* And the true path. This is one byte of the name of the cgroup's ancestor at some depth. */
SEC("raw_tp")
int ask_name(struct bpf_raw_tracepoint_args *call)
{
	struct cgroup *ancestor = ancestor_at(cgroup_at(call->args[0]), (int)call->args[1]);
	__u8 byte = 0;

	bpf_probe_read_kernel(&byte, 1, BPF_CORE_READ(ancestor, kn, name) + call->args[2]);
	return byte;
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

/* In one step, so that a daemon that is killed cannot lose the slot. */
SEC("raw_tp")
int ask_free(struct bpf_raw_tracepoint_args *call)
{
	__u32 index = (__u32)call->args[0];

	clear_slot(slot_at(index));
	if (bpf_map_push_elem(&free_slots, &index, 0) == 0)
		return 0;
	return (int)bpf_map_push_elem(&more_free_slots, &index, 0);
}

/* The kernel takes no more programs for one hook of one cgroup. */
#define CGROUP_PROGRAMS_MAX 64
#define GATE_NAME "gate_egress"

/* Whether any picket's gate covers the cgroup: that of a `picket run`, or of another daemon. */
static __always_inline bool is_behind_a_gate(struct cgroup *cgroup)
{
	char *lists = (char *)cgroup + bpf_core_field_offset(struct cgroup, bpf.effective);
	char *item = (char *)pointer_at(
		lists, bpf_core_enum_value(enum cgroup_bpf_attach_type, CGROUP_INET_EGRESS));

	item += bpf_core_field_offset(struct bpf_prog_array, items);
	for (int i = 0; i < CGROUP_PROGRAMS_MAX; i++) {
		struct bpf_prog *program = BPF_CORE_READ((struct bpf_prog_array_item *)item, prog);
		char name[sizeof(GATE_NAME) + 1] = {};

		if (!program)
			break;
		BPF_CORE_READ_STR_INTO(&name, program, aux, name);
		if (bpf_strncmp(name, sizeof(GATE_NAME), GATE_NAME) == 0)
			return true;
		item += bpf_core_type_size(struct bpf_prog_array_item);
	}
	return false;
}

/* An accepted Unix socket was made by its peer's connect(), and so is in that task's cgroup. */
SEC("raw_tp")
int ask_inside(struct bpf_raw_tracepoint_args *call)
{
	struct sock *sk = socket_of(current_file((__u32)call->args[0]));
	struct cgroup *cgroup = PEEK(sk, sk_cgrp_data.cgroup);

	return find_cgroup((kernel_ptr)cgroup) != NO_SLOT || watch_over(cgroup) ||
	       (call->args[1] && is_behind_a_gate(cgroup));
}
