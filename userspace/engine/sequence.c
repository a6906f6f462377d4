#include "engine/sequence.h"

#include "base/clock.h"

#define STAGES (PK_STEPS_MAX - 1)
#define BUCKETS_MAX 1024

/* All of a lineage have the same one. */
struct pk_track {
	uint32_t references;
	uint32_t place; /* in the save that is under way, from 1 */
	struct pk_stage stages[STAGES];
};

struct pk_track_owner {
	UT_hash_handle hh;
	uint64_t key; /* a pid, or a call's number */
	struct pk_track *track;
};

#define for_each_owner(owner, sequence) \
	for (struct pk_track_owner *owner = (sequence)->owners; (owner); (owner) = (owner)->hh.next)

static struct pk_track *track_new(struct pk_sequence *sequence)
{
	struct pk_track *track = calloc(1, sizeof(*track));

	if (track) {
		track->references = 1;
		sequence->tracks++;
	}
	return track;
}

static void track_unref(struct pk_sequence *sequence, struct pk_processes *processes,
			struct pk_track *track)
{
	if (!track || --track->references)
		return;
	for (size_t i = 0; i < STAGES; i++)
		pk_evidence_release(&track->stages[i].steps, processes);
	sequence->tracks--;
	free(track);
}

static struct pk_track_owner *find_owner(const struct pk_sequence *sequence, uint64_t key)
{
	struct pk_track_owner *owner;

	HASH_FIND(hh, sequence->owners, &key, sizeof(key), owner);
	return owner;
}

static bool add_owner(struct pk_sequence *sequence, uint64_t key, struct pk_track *track)
{
	__autofree struct pk_track_owner *owner =
		HASH_COUNT(sequence->owners) < PK_TRACK_OWNERS_MAX ? malloc(sizeof(*owner)) : NULL;

	if (!owner)
		return false;
	owner->key = key;
	owner->track = track;
	HASH_ADD(hh, sequence->owners, key, sizeof(key), owner);
	if (!PK_HASH_ADDED(owner->hh))
		return false;
	owner->hh.tbl->noexpand |= owner->hh.tbl->num_buckets >= BUCKETS_MAX;
	TAKE_PTR(owner)->track->references++;
	return true;
}

static bool drop_owner(struct pk_sequence *sequence, struct pk_processes *processes,
		       struct pk_track_owner *owner)
{
	if (!owner)
		return false;
	HASH_DEL(sequence->owners, owner);
	track_unref(sequence, processes, owner->track);
	free(owner);
	return true;
}

void pk_sequence_release(struct pk_sequence *sequence, struct pk_processes *processes)
{
	while (sequence->owners)
		drop_owner(sequence, processes, sequence->owners);
	track_unref(sequence, processes, TAKE_PTR(sequence->common));
}

static const struct pk_stage *live_stage(const struct pk_sequence_context *context,
					 const struct pk_track *track, size_t index)
{
	const struct pk_stage *stage = track ? &track->stages[index] : NULL;

	return stage && stage->steps.added && context->now - stage->began <= context->rule->within
		       ? stage
		       : NULL;
}

static bool is_spent(const struct pk_sequence_context *context, const struct pk_track_owner *owner)
{
	if (context->rule->same == PK_SAME_CALL) {
		const struct pk_tool_call *call = pk_tool_calls_find(context->calls, owner->key);

		/* A call that has been forgotten may still run, but only in a full table. */
		if (call ? call->gone : HASH_COUNT(context->calls->by_number) < PK_TOOL_CALLS_MAX)
			return true;
	}
	for (size_t i = 0; i < STAGES; i++)
		if (live_stage(context, owner->track, i))
			return false;
	return true;
}

static bool has_room(struct pk_sequence *sequence, const struct pk_sequence_context *context)
{
	size_t most = PK_TRACKS_MAX / (context->rule->step_count - 1);
	struct pk_track_owner *owner, *next;

	/* A sweep that frees nothing is not made again for each event. */
	if (sequence->tracks < most ||
	    (sequence->swept_at && context->now - sequence->swept_at < PK_SEC))
		return sequence->tracks < most;
	HASH_ITER(hh, sequence->owners, owner, next)
		if (is_spent(context, owner))
			drop_owner(sequence, context->processes, owner);
	sequence->swept_at = sequence->tracks < most - most / 8 ? 0 : context->now;
	return sequence->tracks < most;
}

static struct pk_track *common_track(struct pk_sequence *sequence)
{
	return sequence->common = sequence->common ?: track_new(sequence);
}

static struct pk_track *make_track(struct pk_sequence *sequence,
				   const struct pk_sequence_context *context, uint64_t key)
{
	struct pk_track *track = key && has_room(sequence, context) ? track_new(sequence) : NULL;
	bool owned = track && add_owner(sequence, key, track);

	track_unref(sequence, context->processes, track);
	if (owned)
		return find_owner(sequence, key)->track;
	sequence->overflowed |= key != 0;
	return common_track(sequence);
}

/* Makes `stage` a copy of `from`, unless what it holds began later. */
static bool take_over(struct pk_stage *stage, const struct pk_stage *from,
		      struct pk_processes *processes)
{
	const struct pk_evidence_item *item;

	if (stage->steps.added && stage->began > from->began)
		return false;
	pk_evidence_release(&stage->steps, processes);
	stage->began = from->began;
	for (size_t i = 0; (item = pk_evidence_at(&from->steps, i)); i++)
		pk_evidence_copy(&stage->steps, processes, item);
	return true;
}

static void reach(struct pk_stage *stage, const struct pk_stage *before,
		  const struct pk_sequence_context *context, const struct pk_view *view)
{
	struct pk_evidence_item *item = NULL;

	if (take_over(stage, before, context->processes))
		item = pk_evidence_add(&stage->steps, context->processes, view);
	if (item) {
		item->order = context->order;
		item->step = (uint32_t)stage->steps.added;
	}
}

static uint64_t key_of(const struct pk_rule *rule, const struct pk_event *event)
{
	if (rule->same == PK_SAME_CALL)
		return event->call ? pk_tool_call_number(event) : 0;
	return rule->same == PK_SAME_SANDBOX ? 0 : event->pid;
}

static struct pk_track *track_of(const struct pk_sequence *sequence, uint64_t key)
{
	const struct pk_track_owner *owner = key ? find_owner(sequence, key) : NULL;

	return owner ? owner->track : NULL;
}

const struct pk_stage *pk_sequence_completed(const struct pk_sequence *sequence,
					     const struct pk_sequence_context *context,
					     struct pk_view *view, bool *shared)
{
	const struct pk_rule *rule = context->rule;
	size_t last = rule->step_count - 1;
	const struct pk_stage *own =
		live_stage(context, track_of(sequence, key_of(rule, view->event)), last - 1);
	const struct pk_stage *before = own ?: live_stage(context, sequence->common, last - 1);

	*shared = !own && sequence->overflowed;
	return before && pk_condition_matches(&rule->steps[last], view) ? before : NULL;
}

bool pk_sequence_feed(struct pk_sequence *sequence, const struct pk_sequence_context *context,
		      struct pk_view *view)
{
	const struct pk_rule *rule = context->rule;
	const struct pk_stage start = {.began = context->now};
	uint64_t key = key_of(rule, view->event);
	struct pk_track *track = track_of(sequence, key);
	bool advanced = false;

	/* Backwards, so that no step builds on what this event has done. */
	for (size_t i = rule->step_count - 1; i--;) {
		const struct pk_stage *own = i ? live_stage(context, track, i - 1) : &start;
		const struct pk_stage *before = own ?: live_stage(context, sequence->common, i - 1);

		if (!before || !pk_condition_matches(&rule->steps[i], view))
			continue;
		track = track ?: make_track(sequence, context, key);
		if (track)
			reach(&track->stages[i], before, context, view);
		advanced = true;
	}
	return advanced;
}

bool pk_sequence_follow(struct pk_sequence *sequence, const struct pk_sequence_context *context,
			const struct pk_event *event)
{
	enum pk_same same = context->rule->same;
	const struct pk_track_owner *parent;
	bool dropped;

	if (same != PK_SAME_LINEAGE && same != PK_SAME_PROCESS)
		return false;
	/* At a fork too, in case the exit of the pid's last owner was lost. */
	dropped = drop_owner(sequence, context->processes, find_owner(sequence, event->pid));
	parent = same == PK_SAME_LINEAGE && event->kind == PK_EVENT_FORK
			 ? find_owner(sequence, event->ppid)
			 : NULL;
	if (!parent || add_owner(sequence, event->pid, parent->track))
		return dropped || parent;

	sequence->overflowed = true;
	for (size_t i = 0; i < STAGES; i++)
		if (live_stage(context, parent->track, i) && common_track(sequence))
			take_over(&sequence->common->stages[i], &parent->track->stages[i],
				  context->processes);
	return true;
}

static void forget_tools(struct pk_track *track)
{
	struct pk_evidence_item *item;

	for (size_t i = 0; track && i < STAGES; i++)
		for (size_t j = 0; (item = pk_evidence_at(&track->stages[i].steps, j)); j++)
			item->event.tools = 0;
}

void pk_sequence_forget_tools(struct pk_sequence *sequence)
{
	forget_tools(sequence->common);
	for_each_owner(owner, sequence) forget_tools(owner->track);
}

static void code_track(struct pk_track *track, struct pk_processes *processes,
		       struct pk_codec *codec)
{
	pk_codec_begin(codec);
	for (size_t i = 0; track && i < STAGES; i++) {
		pk_codec_number(codec, &track->stages[i].began);
		pk_evidence_code(&track->stages[i].steps, processes, codec);
		pk_codec_check(codec, track->stages[i].steps.added <= i + 1);
	}
	pk_codec_end(codec);
}

/* Each is its key and its track's place. The first to have a track brings it along. */
static void save_owners(struct pk_sequence *sequence, struct pk_processes *processes,
			struct pk_codec *codec)
{
	uint32_t places = 0;

	for_each_owner(owner, sequence) owner->track->place = 0;
	for_each_owner(owner, sequence)
	{
		bool first = !owner->track->place;

		owner->track->place = first ? ++places : owner->track->place;
		pk_codec_begin(codec);
		pk_codec_u64(codec, owner->key);
		pk_codec_u64(codec, owner->track->place);
		code_track(first ? owner->track : NULL, processes, codec);
		pk_codec_end(codec);
	}
}

static void load_owners(struct pk_sequence *sequence, struct pk_processes *processes,
			struct pk_codec *codec)
{
	struct pk_track *tracks[PK_TRACKS_MAX];
	size_t count = 0;

	while (pk_codec_more(codec)) {
		uint64_t key, place;

		pk_codec_begin(codec);
		key = pk_codec_u64(codec, 0);
		place = pk_codec_u64(codec, 0);
		if (place == count + 1 && count < ARRAY_SIZE(tracks) &&
		    (tracks[count] = track_new(sequence)))
			code_track(tracks[count++], processes, codec);
		pk_codec_check(codec, place && place <= count && !find_owner(sequence, key) &&
					      add_owner(sequence, key, tracks[place - 1]));
		pk_codec_end(codec);
	}
	while (count)
		track_unref(sequence, processes, tracks[--count]);
}

void pk_sequence_code(struct pk_sequence *sequence, struct pk_processes *processes,
		      struct pk_codec *codec)
{
	pk_codec_begin(codec);
	pk_codec_number(codec, &sequence->overflowed);
	if (pk_codec_u64(codec, sequence->common != NULL)) {
		pk_codec_check(codec, common_track(sequence));
		code_track(sequence->common, processes, codec);
	}
	pk_codec_begin(codec);
	(codec->out ? save_owners : load_owners)(sequence, processes, codec);
	pk_codec_end(codec);
	pk_codec_end(codec);
}
