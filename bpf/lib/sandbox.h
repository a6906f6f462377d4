/*
 * Which sandbox a task or a socket belongs to. That is a function of its cgroup alone, so it holds
 * from the first instruction, at any depth, and with no table that a sandbox could fill.
 */
#pragma once

#include "bpf/lib/common.h"

/* The first page of slots. Userspace adds others, so that memory follows use. */
struct slot_page {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, PK_SLOT_PAGE);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct pk_slot);
} slots __weak SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, PK_SLOT_PAGES);
	__type(key, __u32);
	__array(values, struct slot_page);
} slot_pages __weak SEC(".maps");

/* From the id of a sandbox's top cgroup to its slot. */
PK_MAP(cgroups, HASH, __u64, __u32, SIZED_AT_LOAD, 0);
/* A closed socket can outlive its sandbox, so the incarnations that ended in a kill are listed. */
PK_MAP(killed_lives, LRU_HASH, __u64, __u8, SIZED_AT_LOAD, 0);
PK_MAP(processes, HASH, __u32, struct pk_wire_process, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);

/* The same for policies. */
struct policy_page {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, PK_POLICY_PAGE);
	__type(key, __u32);
	__type(value, struct pk_wire_policy);
} policies __weak SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, PK_POLICY_PAGES);
	__type(key, __u32);
	__array(values, struct policy_page);
} policy_pages __weak SEC(".maps");

#define NO_SLOT (-1)

/*
 * The first result that is not `none`. It asks only about the depths at which some sandbox sits:
 * usually there is one.
 */
#define FIND_BY_LEVEL(at_level, none)                                              \
	({                                                                         \
		typeof(none) found_ = (none);                                      \
		for (__u32 i_ = 0; i_ < PK_LEVELS_MAX && found_ == (none); i_++) { \
			int level = (int)shared.levels[i_];                        \
			if (i_ >= shared.level_count)                              \
				break;                                             \
			if (level)                                                 \
				found_ = (at_level);                               \
		}                                                                  \
		found_;                                                            \
	})

/* The newest sandbox whose id leads here is found with no lookup in `cgroups`. */
static __always_inline __u64 *hint_for(__u64 id)
{
	return &shared.slot_hints[WITHIN(id * 0x9e3779b97f4a7c15 >> 48, PK_SLOT_HINTS)];
}

static __always_inline __u64 hint_of(__u64 id, __u32 index)
{
	return id << 16 | index;
}

/* For the id of a sandbox's top cgroup. */
static __always_inline int find_top(__u64 id)
{
	__u64 hint = *(volatile __u64 *)hint_for(id);
	__u32 *index;

	if (!id)
		return NO_SLOT;
	if (hint >> 16 == id)
		return (__u16)hint;
	index = bpf_map_lookup_elem(&cgroups, &id);
	return index ? (int)*index : NO_SLOT;
}

static __always_inline bool is_v2(struct cgroup *cgroup)
{
	return cgroup->root->hierarchy_id == 0;
}

static __always_inline struct cgroup *ancestor_at(struct cgroup *cgroup, int level)
{
	return pointer_at((char *)cgroup + bpf_core_field_offset(cgroup->ancestors), (__u32)level);
}

static __always_inline __u64 ancestor_id(struct cgroup *cgroup, int level)
{
	struct cgroup *ancestor;

	if (level > PEEK(cgroup, level))
		return 0;
	ancestor = ancestor_at(cgroup, level);
	return PEEK(PEEK(ancestor, kn), id);
}

__global int find_cgroup(kernel_ptr cgroup)
{
	return FIND_BY_LEVEL(find_top(ancestor_id((struct cgroup *)cgroup, level)), NO_SLOT);
}

__global int find_current(void)
{
	return FIND_BY_LEVEL(find_top(bpf_get_current_ancestor_cgroup_id(level)), NO_SLOT);
}

__global int find_packet(struct __sk_buff *skb)
{
	return FIND_BY_LEVEL(find_top(bpf_skb_ancestor_cgroup_id(skb, level)), NO_SLOT);
}

/* The kernel inlines both lookups. To put a page in place takes a while, which `run` is spared. */
static __always_inline struct pk_slot *slot_at(__u32 number)
{
	__u32 index = number / PK_SLOT_PAGE;
	void *page = settings.fleet ? bpf_map_lookup_elem(&slot_pages, &index) : &slots;

	index = number % PK_SLOT_PAGE;
	return page ? bpf_map_lookup_elem(page, &index) : NULL;
}

static __always_inline struct pk_slot *current_slot(void)
{
	return slot_at((__u32)find_current());
}

static __always_inline struct pk_slot *slot_of_cgroup(struct cgroup *cgroup)
{
	return slot_at((__u32)find_cgroup(address_of(cgroup)));
}

/* For what outlasts a hook and remembers its owner: the slot may have passed to another since. */
static __always_inline struct pk_slot *slot_if_living(__u32 index, __u64 life)
{
	struct pk_slot *slot = slot_at(index);

	return slot && slot->life == life ? slot : NULL;
}

static __always_inline struct pk_wire_policy *policy_at(__u32 number)
{
	__u32 index = number / PK_POLICY_PAGE;
	void *page = settings.reloads ? bpf_map_lookup_elem(&policy_pages, &index) : &policies;

	index = number % PK_POLICY_PAGE;
	return page ? bpf_map_lookup_elem(page, &index) : NULL;
}

/* A verdict reads this once, or a change half way could deny what both policies allow. */
static __always_inline __u32 policy_number(const struct pk_slot *slot)
{
	return *(const volatile __u32 *)&slot->policy;
}

static __always_inline struct pk_wire_policy *policy_of(const struct pk_slot *slot)
{
	return policy_at(slot->policy);
}

static __always_inline struct pk_wire_process *process_in(const struct pk_slot *slot, __u32 pid)
{
	struct pk_wire_process *process = bpf_map_lookup_elem(&processes, &pid);

	return process && process->life == slot->life ? process : NULL;
}

static __always_inline __u32 tools_of(const struct pk_slot *slot, __u32 pid)
{
	struct pk_wire_policy *policy = policy_of(slot);
	struct pk_wire_process *process;

	if (!policy || !policy->tool_count)
		return 0;
	process = process_in(slot, pid);
	return process ? process->tools : 0;
}

static __always_inline struct pk_account *whole(struct pk_slot *slot)
{
	return &slot->accounts[PK_TOOLS_MAX];
}

/* Whether a file's time is since the sandbox's first process. Such times lag by up to a tick. */
static __always_inline bool is_since_start(struct pk_slot *slot, __u64 time)
{
	return (__s64)(time + SECOND / 100 - shared.clock_offset - whole(slot)->since) > 0;
}

static __always_inline void count_loss(struct pk_slot *slot)
{
	__sync_fetch_and_add(&slot->lost, 1);
}

/* From here on its network is cut, and its tasks die as their next syscall returns. */
static __always_inline bool contain(struct pk_slot *slot)
{
	if (__sync_val_compare_and_swap(&slot->contained, 0, 1))
		return false;
	__sync_fetch_and_add(&shared.contained, 1);
	return true;
}
