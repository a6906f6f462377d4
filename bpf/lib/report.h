/*
 * The way to userspace. Everything may enter the first quarter of the ring. Beyond that each
 * sandbox has a small share of what is waiting, so that one cannot blind us to another, and the
 * last eighth is kept for what must never be lost.
 */
#pragma once

#include "bpf/lib/runtime.h"
#include "bpf/lib/tripwire.h"

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, SIZED_AT_LOAD);
} ring __weak SEC(".maps");

#define LANE_SHARE (32 << 10)

#define PK_F_URGENT (PK_F_DENIED | PK_F_TOOL_SCOPE | PK_F_EXEC_SCOPE)

enum admission {
	REFUSED,
	ROUTINE,
	URGENT
};

static __always_inline __u32 lane_of(const struct pk_fact *fact)
{
	if (fact->kind == PK_EVENT_FORK || fact->kind == PK_EVENT_EXIT)
		return PK_LANE_PROCESS;
	if (fact->kind == PK_EVENT_EXEC)
		return PK_LANE_EXEC;
	if (fact->completes)
		return PK_LANE_DENIAL;
	if (fact->kind > PK_EVENT_ANSWER)
		return PK_LANE_OTHER;
	return fact->flags & PK_F_DENIED ? PK_LANE_DENIAL : PK_LANE_NETWORK;
}

/* A share is renewed when userspace has read as far as the point where it began. */
static __always_inline bool take_share(struct pk_share *share, __u64 size)
{
	if (bpf_ringbuf_query(&ring, BPF_RB_CONS_POS) > share->began) {
		share->began = bpf_ringbuf_query(&ring, BPF_RB_PROD_POS);
		share->used = 0;
	}
	if (share->used > LANE_SHARE)
		return false;
	share->used += size;
	return true;
}

static __always_inline bool is_only_watched(const struct pk_fact *fact)
{
	return fact->flags & PK_F_WATCHED || fact->kind == PK_EVENT_DEVICE ||
	       (fact->kind == PK_EVENT_CHMOD && !(fact->act.mode & (S_ISUID | S_ISGID)));
}

/* The first read of each set, and the first write, go even if a flood has used the share up. */
static __always_inline bool take_watched_share(struct pk_slot *slot, const struct pk_fact *fact,
					       __u64 size)
{
	__u64 sets = (__u64)fact->act.sets << (fact->flags & PK_F_WRITE ? PK_SETS_MAX : 0);
	bool has_room = take_share(&slot->watched_share, size);

	if (fact->kind != PK_EVENT_FILE)
		return has_room;
	if (slot->watched_share.used == size)
		slot->sets_sent = 0;
	has_room |= !!(sets & ~slot->sets_sent);
	slot->sets_sent |= sets;
	return has_room;
}

/* Where only alerts can follow, the acts of a set that have gone stand for the rest of a flood. */
static __always_inline bool is_missed(const struct pk_slot *slot, const struct pk_fact *fact)
{
	struct pk_wire_policy *policy = policy_of(slot);

	return !policy || fact->kind != PK_EVENT_FILE ||
	       fact->act.sets & policy->tripwires.strict_sets;
}

/* Decides whether `size` bytes about this fact may enter the ring. */
__global int ration(struct pk_slot *slot, struct pk_fact *fact, __u64 size)
{
	__u64 lane, waiting, eighth;

	if (!slot || !fact)
		return REFUSED;
	if (fact->kind == PK_EVENT_LIMIT)
		return URGENT;

	lane = AT_MOST(lane_of(fact), PK_LANES - 1);
	waiting = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
	eighth = bpf_ringbuf_query(&ring, BPF_RB_RING_SIZE) / 8;
	if (waiting < eighth && lane == PK_LANE_EXEC && slot->execs < PK_EARLY_EXECS) {
		slot->execs++;
		return URGENT;
	}
	if (settings.files && is_only_watched(fact) && !fact->completes) {
		if (waiting < 2 * eighth ||
		    (waiting < 7 * eighth && take_watched_share(slot, fact, size)))
			return waiting < eighth ? ROUTINE : URGENT;
		if (is_missed(slot, fact))
			count_loss(slot);
		return REFUSED;
	}
	if (waiting < eighth)
		return lane >= PK_LANE_DENIAL || fact->flags & PK_F_URGENT ? URGENT : ROUTINE;
	if (waiting < 2 * eighth || (waiting < 7 * eighth && take_share(&slot->shares[lane], size)))
		return URGENT;

	count_loss(slot);
	return REFUSED;
}

static __always_inline int admit(struct pk_slot *slot, struct pk_fact *fact, __u64 size)
{
	if (is_pardoned(slot, fact))
		return REFUSED;
	return tripwire_test(slot, fact) ? URGENT : ration(slot, fact, size);
}

/* A wake-up costs more than all the rest, so routine events share one. */
static __always_inline __u64 wakeup_for(int admission)
{
	if (admission == ROUTINE && shared.polling)
		return BPF_RB_NO_WAKEUP;
	shared.polling = true;
	return BPF_RB_FORCE_WAKEUP;
}

/* Fills in all of a record but its fact. */
__global int describe(struct pk_slot *slot, struct pk_wire_record *record)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	struct pk_wire_process *process;
	__u32 pid;

	if (!slot || !record)
		return 0;
	pid = record->fact.pid;
	process = process_in(slot, pid);

	record->time = bpf_ktime_get_ns();
	record->life = slot->life;
	record->slot = slot->index;
	record->image = process ? process->image : 0;
	record->ppid = process ? process->ppid : 0;
	record->tools = process ? process->tools : 0;
	record->call = process ? process->call : 0;
	record->pad = 0;
	if (pid == (__u32)PEEK(task, tgid))
		record->uid = PEEK(PEEK(task, cred), uid.val);
	else
		record->uid = process ? process->uid : ~0U;
	read_program(process, pid, record->program);
	return 0;
}

/* All of these return whether the record went. */
static __always_inline bool send_short(struct pk_slot *slot, struct pk_fact *fact, int admission)
{
	struct pk_wire_record *record;

	if (!slot || !fact || admission == REFUSED)
		return false;
	record = bpf_ringbuf_reserve(&ring, sizeof(*record), 0);
	if (!record) {
		count_loss(slot);
		return false;
	}
	record->fact = *fact;
	describe(slot, record);
	bpf_ringbuf_submit(record, wakeup_for(admission));
	return true;
}

__global int report(struct pk_slot *slot, struct pk_fact *fact)
{
	return send_short(slot, fact, admit(slot, fact, sizeof(struct pk_wire_record)));
}

/* For a record with a tail, which the caller has built and filled the fact of. */
static __always_inline bool send_long(struct pk_slot *slot, struct pk_wire_record *record,
				      __u64 size, int admission)
{
	if (admission == REFUSED)
		return false;
	describe(slot, record);
	if (bpf_ringbuf_output(&ring, record, size, wakeup_for(admission)) == 0)
		return true;
	count_loss(slot);
	return false;
}

static __always_inline bool report_long(struct pk_slot *slot, struct pk_wire_record *record,
					__u64 size)
{
	return send_long(slot, record, size, admit(slot, &record->fact, size));
}

/* An enum pk_note meets no tripwire, so the verifier is spared those. */
__global int note(struct pk_slot *slot, __u32 kind)
{
	struct pk_fact fact = {.kind = (__u16)kind, .count = 1};

	return send_short(slot, &fact, URGENT);
}
