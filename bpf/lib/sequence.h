/*
 * Sequences whose steps are all tripwires. Progress lies with its owner: in the entry of a process,
 * which a fork copies, in that of a call, or in the slot. So there is no table for a flood to fill.
 */
#pragma once

#include "bpf/lib/tool_call.h"

/* Never 0. */
static __always_inline __u32 tick_now(void)
{
	return (__u32)(bpf_ktime_get_ns() >> PK_TICK_SHIFT) | 1;
}

/* When the steps up to this one began, or 0 if they have not happened or are too long ago. */
__global int track_began(struct pk_tracks *tracks, struct pk_wire_sequence *sequence, __u32 owner,
			 __u32 step)
{
	for (__u32 i = 0; settings.sequences && tracks && sequence && i < PK_SEQUENCES_MAX; i++) {
		struct pk_track *track = &tracks->of[i];
		__u32 began;

		if (track->rule != sequence->rule)
			continue;
		began = track->began[AT_MOST(step, PK_STEPS_MAX - 2)];
		return track->owner == owner && tick_now() - began <= sequence->within ? (int)began
										       : 0;
	}
	return 0;
}

static __always_inline bool has_sequence(const struct pk_wire_policy *policy, __u32 rule)
{
	__u64 absent = 1;

	for (__u32 i = 0; i < PK_SEQUENCES_MAX; i++)
		absent &= -(__u64)(policy->sequences[i].rule ^ rule) >> 63;
	return !absent;
}

/* A rule keeps its place from one policy to the next. A new one takes that of one that is gone. */
__global int track_place(struct pk_tracks *tracks, struct pk_wire_policy *policy, __u32 rule)
{
	if (!settings.sequences || !tracks || !policy)
		return 0;
	for (__u32 i = 0; i < PK_SEQUENCES_MAX; i++)
		if (tracks->of[i].rule == rule)
			return (int)i;
	for (__u32 i = 0; i < PK_SEQUENCES_MAX; i++) {
		struct pk_track *track = &tracks->of[i];
		__u32 old = track->rule;

		if (old && old != rule && has_sequence(policy, old))
			continue;
		if (old && old != rule)
			__builtin_memset(track->began, 0, sizeof(track->began));
		old = __sync_val_compare_and_swap(&track->rule, old, rule) == old ? rule
										  : track->rule;
		if (old == rule)
			return (int)i;
	}
	return 0;
}

static __always_inline struct pk_track *track_of(struct pk_tracks *tracks,
						 struct pk_wire_policy *policy,
						 const struct pk_wire_sequence *sequence)
{
	return &tracks->of[WITHIN((__u32)track_place(tracks, policy, sequence->rule),
				  PK_SEQUENCES_MAX)];
}

/* Of two ways to get as far, the one that began later lasts longer. */
static __always_inline void track_reach(struct pk_track *track, __u32 owner, __u32 step,
					__u32 began)
{
	__u32 *at = &track->began[AT_MOST(step, PK_STEPS_MAX - 2)];

	if (track->owner && track->owner != owner)
		__builtin_memset(track->began, 0, sizeof(track->began));
	track->owner = owner;
	if (!*at || (__s32)(began - *at) > 0)
		*at = began;
}

/* NULL for the sandbox as a whole, whose progress counts for all. */
static __always_inline struct pk_tracks *tracks_of(struct pk_wire_process *process, __u32 same)
{
	struct pk_wire_tool_call *call;

	if (!process || same == PK_SAME_SANDBOX)
		return NULL;
	if (same != PK_SAME_CALL)
		return &process->tracks;
	call = tool_call_of(process);
	return call ? &call->tracks : NULL;
}

/* The fact meets the tripwire of this step. Returns whether that completes the sequence. */
__global int sequence_step(struct pk_slot *slot, struct pk_fact *fact, __u32 index, __u32 step)
{
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	struct pk_wire_sequence *sequence;
	struct pk_wire_process *process;
	struct pk_tracks *tracks;
	__u32 owner, began;

	if (!settings.sequences || !policy || !fact)
		return false;
	sequence = &policy->sequences[WITHIN(index, PK_SEQUENCES_MAX)];
	process = process_in(slot, fact->pid);
	tracks = tracks_of(process, sequence->same);
	owner = tracks && sequence->same == PK_SAME_PROCESS ? fact->pid : (__u32)slot->life;
	began = step ? (__u32)track_began(tracks, sequence, owner, step - 1) : tick_now();
	if (!began)
		began = (__u32)track_began(&slot->tracks, sequence, (__u32)slot->life, step - 1);

	/* A process that has ended, or that the table had no room for, may have been any. */
	if (!began && !process && step + 1 == sequence->count)
		began = (__u32)track_began(&slot->anyones, sequence, (__u32)slot->life, step - 1);
	if (!began || step + 1 == sequence->count)
		return began != 0;

	fact->stepped |= (__u8)(1 << WITHIN(index, PK_SEQUENCES_MAX));
	if (tracks && step + 2 == sequence->count)
		track_reach(track_of(&slot->anyones, policy, sequence), (__u32)slot->life, step,
			    began);
	track_reach(track_of(tracks ?: &slot->tracks, policy, sequence), owner, step, began);
	if (step + 2 == sequence->count)
		slot->armed = slot->life;
	return false;
}

/*
 * Takes the tripwires that the fact meets, and returns those with which it completes the sequence.
 * From the last step to the first, so that none builds on what this fact has done.
 */
static __always_inline __u32 sequence_advance(struct pk_slot *slot, struct pk_fact *fact,
					      const struct pk_wire_policy *policy, __u32 index,
					      __u32 met)
{
	__u32 completed = 0;

	if (fact->stepped >> index & 1)
		return 0;
	for (__u32 step = PK_STEPS_MAX; step--;) {
		__u32 wires = met & policy->sequences[WITHIN(index, PK_SEQUENCES_MAX)].steps[step];

		if (wires && sequence_step(slot, fact, index, step))
			completed = wires;
	}
	return completed;
}
