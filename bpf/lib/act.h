/* What the hooks on escape, files and tampering share: room to work in, and the way to report. */
#pragma once

#include "bpf/lib/call.h"
#include "bpf/lib/nesting.h"
#include "bpf/lib/report.h"

#define NAME_TEXT_MAX (2 * PK_PATH_MAX)

/* A name that a call was given, after the path of the directory that it starts from. */
struct given_name {
	__u32 len;
	__u32 end;	/* of the component that is being read */
	__u32 skip;	/* how many to drop, for the ".." that followed them */
	__u32 climbs;	/* it has a ".." */
	__u32 last_len; /* of the last component that stays */
	__u32 pad;
	char text[NAME_TEXT_MAX + COMPONENT_MAX];
};

/* How far the search for the file of a name has got. */
struct name_lookup {
	kernel_ptr mount, dentry;
	kernel_ptr list, link; /* the entries of that directory, or the mounts on that mount */
	__u32 in_mounts;
	__u32 at;    /* in the record's path, where the next name begins */
	__u32 alike; /* bytes of it that the entry at `link` has too */
	__u32 steps;
};

/* What a renamed directory may take out of patterns, or into them. */
struct crossing {
	__u32 sets;
	__u32 entry;
};

struct move {
	struct crossing out, in;
	__u32 stays_in; /* the sets of the new name */
	__u32 pad;
};

struct act_work {
	__u32 busy;
	__u32 index;
	__u32 path_size;   /* of record.path, with the NUL; 0 if there is none */
	__u32 name_at;	   /* where its last component begins, once that has been looked for */
	kernel_ptr cursor; /* the dentry that a search for marks has reached */
	__u64 marks;	   /* the set that it looks in */
	__u64 inodes[PK_SUMMARY_WORDS]; /* those that may have a mark in it */
	struct pk_path_rule found;	/* what the last search or lookup gave */
	struct pk_match match;
	struct pk_match source; /* of a rename or a link, while `match` is its destination */
	struct move move;
	struct name_lookup lookup;
	__u64 subject;	 /* tells the file from others, for folding */
	__u32 also_read; /* the sets in which a write is to be reported as a read too */
	__u32 pad;
	struct pk_act_record record;
	struct pk_text_key key;
	struct path_builder path;
	struct given_name name;
};

/* An LSM hook can be preempted, so a CPU may need more than one. */
#define ACT_WORKS 4
PK_MAP(act_work, PERCPU_ARRAY, __u32, struct act_work, ACT_WORKS, 0);

static __always_inline struct act_work *work_at(__u32 index)
{
	return bpf_map_lookup_elem(&act_work, &index);
}

__global int claim_work(struct pk_slot *slot)
{
	for (__u32 i = 0; slot && i < ACT_WORKS; i++) {
		struct act_work *work = work_at(i);

		if (!work || __sync_lock_test_and_set(&work->busy, true))
			continue;
		work->index = i;
		work->path_size = 0;
		work->move = (struct move){};
		work->record.head.fact = (struct pk_fact){.count = 1, .pid = current_pid()};
		__builtin_memset(work->record.args, 0, sizeof(work->record.args));
		return (int)i;
	}
	if (slot)
		count_loss(slot);
	return -EBUSY;
}

static __always_inline struct act_work *act_begin(struct pk_slot *slot)
{
	return work_at((__u32)claim_work(slot));
}

static __always_inline void act_end(struct act_work *work)
{
	work->busy = false;
}

static __always_inline struct pk_fact *fact_of(struct act_work *work)
{
	return &work->record.head.fact;
}

static __always_inline void record_path(struct act_work *work)
{
	long size =
		bpf_probe_read_kernel_str(work->record.path, PK_PATH_MAX, path_text(&work->path));

	work->path_size = (__u32)max(size, 0);
	fact_of(work)->flags |= work->path.complete ? 0 : PK_F_TRUNCATED;
}

/* Setting a sandbox up takes the very calls that escaping from it does. */
static __always_inline bool is_excused(const struct pk_wire_process *process)
{
	return is_preparing(process);
}

static __always_inline bool current_is_excused(const struct pk_slot *slot)
{
	return is_excused(process_in(slot, current_pid()));
}

#define FOLDED_FOR SECOND

struct act_key {
	__u64 subject; /* with the process's image, which no other sandbox has */
	__u32 pid;
	__u32 sets;
	__u32 flags;
	__u16 operation;
	__u16 call;
};

/* When each was last sent. To lose one costs only another event. */
PK_MAP(recent_acts, LRU_HASH, struct act_key, __u64, SIZED_AT_LOAD, 0);

/* Whether the same act has just been sent. With `sent`, notes that it has. */
__global int is_repeat(struct pk_slot *slot, struct act_work *work, __u32 sent)
{
	struct pk_wire_process *process = slot ? process_in(slot, current_pid()) : NULL;
	__u64 now = bpf_ktime_get_ns(), *last;
	struct pk_fact *fact;
	struct act_key key;

	if (!process || !work)
		return false;
	fact = fact_of(work);
	key = (struct act_key){work->subject + process->image * 0x9e3779b97f4a7c15 + slot->life,
			       fact->pid,
			       fact->act.sets,
			       fact->flags,
			       fact->act.operation,
			       (__u16)process->call};
	if (sent)
		return !bpf_map_update_elem(&recent_acts, &key, &now, BPF_ANY);
	last = bpf_map_lookup_elem(&recent_acts, &key);
	return last && now - *last < FOLDED_FOR;
}

/* A repeat is not sent, but the tripwires see it as they do any act. */
__global int act_report(struct pk_slot *slot, struct act_work *work)
{
	struct pk_fact *fact;
	int admission;
	bool folds, sent;
	__u64 size;

	if (!slot || !work || current_is_excused(slot))
		return false;
	fact = fact_of(work);
	folds = settings.files && (fact->flags & PK_F_WATCHED || fact->kind == PK_EVENT_DEVICE);
	size = offsetof(struct pk_act_record, path) + work->path_size;
	if (folds && is_repeat(slot, work, false))
		admission = tripwire_test(slot, fact) || fact->completes ? URGENT : REFUSED;
	else
		admission = admit(slot, fact, size);
	sent = send_long(slot, &work->record.head, AT_MOST(size, sizeof(work->record)), admission);
	if (sent && folds)
		is_repeat(slot, work, true);
	/* The call may make another event. */
	fact->completes = fact->stepped = 0;
	return sent;
}

/* Lets the hook at sys_exit know that the failure of this thread's call is picket's doing. */
static __always_inline void note_refusal(const struct pk_slot *slot)
{
	struct pk_wire_process *process = process_in(slot, current_pid());

	if (process)
		process->refused = (__u32)bpf_get_current_pid_tgid();
}

static __always_inline bool take_refusal(const struct pk_slot *slot)
{
	struct pk_wire_process *process = settings.lsm ? process_in(slot, current_pid()) : NULL;

	if (!process || process->refused != (__u32)bpf_get_current_pid_tgid())
		return false;
	process->refused = 0;
	return true;
}

static __always_inline struct pt_regs *current_regs(void)
{
	return (struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
}

static __always_inline const struct pk_call_guard *guard_row(__u32 guard)
{
	return &shared.guards[WITHIN(guard, PK_GUARDS)];
}

static __always_inline const struct pk_call_guard *current_guard(void)
{
	return guard_row(guard_of(current_regs()));
}

/* Describes the syscall that the current task is in. */
__global int act_read_call(struct act_work *work)
{
	struct pt_regs *regs = current_regs();

	if (!work)
		return 0;
	fact_of(work)->act.call = (__u16)syscall_number(regs);
	fact_of(work)->act.abi = is_32_bit_call();
#pragma unroll
	for (int i = 0; i < PK_ARGUMENTS; i++)
		work->record.args[i] = syscall_argument(regs, i);
	return 0;
}

/* `place` counts from 1, as in struct pk_call_guard. */
static __always_inline __u64 argument_at(const struct act_work *work, __u32 place)
{
	return work->record.args[AT_MOST(place - 1, PK_ARGUMENTS - 1)];
}
