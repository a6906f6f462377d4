#include "tools/learn/profile.h"

#include <inttypes.h>

#include "engine/names.h"
#include "engine/process.h"
#include "tools/learn/name_tree.h"
#include "tools/learn/profile_state.h"

#define RUN_TRAITS_MAX 20000
#define BYTES_MAX (128U << 20)

/* What an engine would have known at this point of the run. */
struct run {
	struct pk_profile *profile;
	struct pk_processes processes;
	struct pk_names names;
	struct pk_usage *peak;
	uint64_t live;
	uint64_t lost;
	size_t traits;
	bool overflowed;
};

static void run_release(struct run *run)
{
	pk_processes_release(&run->processes);
	pk_names_release(&run->names);
}

int pk_profile_new(size_t runs, struct pk_profile **profile, struct pk_error *error)
{
	__cleanup(pk_profile_freep) struct pk_profile *made = calloc(1, sizeof(*made));

	if (!runs || runs > PK_BASELINE_RUNS_MAX)
		return pk_fail(error, -EINVAL, "a baseline sums up 1 to %d recordings",
			       PK_BASELINE_RUNS_MAX);
	if (made)
		made->peaks = PK_ARENA_NEW(&made->arena, struct pk_usage, runs);
	if (!made || !made->peaks)
		return pk_fail(error, -ENOMEM, "out of memory");
	made->runs = runs;
	*profile = TAKE_PTR(made);
	return 0;
}

void pk_profile_free(struct pk_profile *profile)
{
	if (!profile)
		return;
	for (size_t i = 0; i < PK_BASELINE_LISTS; i++)
		HASH_CLEAR(hh, profile->seen[i]);
	pk_arena_release(&profile->arena);
	free(profile);
}

static struct pk_seen *add_seen(struct pk_profile *profile, const struct pk_trait *trait)
{
	size_t size = sizeof(struct pk_seen) + pk_runs_words(profile->runs) * sizeof(uint64_t);
	struct pk_seen *seen = pk_arena_alloc(&profile->arena, 1, size);
	size_t len = strlen(trait->text);

	if (!seen || !(seen->text = pk_arena_strdup(&profile->arena, trait->text)))
		return NULL;
	profile->bytes += size + len;
	HASH_ADD_KEYPTR(hh, profile->seen[trait->list], seen->text, len, seen);
	return PK_HASH_ADDED(seen->hh) ? seen : NULL;
}

/* The cap is on what is new to this run, so that it cuts the same whatever runs came before. */
static int note_trait(struct run *run, const struct pk_trait *trait)
{
	struct pk_profile *profile = run->profile;
	uint64_t bit = UINT64_C(1) << profile->added % 64;
	size_t word = profile->added / 64;
	struct pk_seen *seen;

	HASH_FIND(hh, profile->seen[trait->list], trait->text, strlen(trait->text), seen);
	if (seen && seen->runs[word] & bit)
		return 0;
	if (run->traits == RUN_TRAITS_MAX) {
		run->overflowed = true;
		return 0;
	}
	seen = seen ?: add_seen(profile, trait);
	if (!seen)
		return -ENOMEM;
	seen->runs[word] |= bit;
	run->traits++;
	return profile->bytes > BYTES_MAX ? -E2BIG : 0;
}

static void note_peak(struct run *run, enum pk_resource resource, uint64_t used)
{
	run->peak->of[resource] = MAX(run->peak->of[resource], used);
}

static int take_event(struct run *run, const struct pk_event *event)
{
	struct pk_view view = {.event = event, .image = pk_processes_note(&run->processes, event)};
	struct pk_trait trait;

	switch (event->kind) {
	case PK_EVENT_FORK:
		/* Samples can miss a short peak, which one of a later run may catch. */
		note_peak(run, PK_RES_PROCESSES, ++run->live);
		note_peak(run, PK_RES_TASKS, run->live);
		break;
	case PK_EVENT_EXIT:
		run->live -= run->live > 0;
		pk_processes_forget(&run->processes, event->pid);
		break;
	case PK_EVENT_CONNECT:
		view.name = event->net.name ?: pk_names_find(&run->names, &event->net.dest.addr);
		break;
	case PK_EVENT_ANSWER:
		if (event->net.name)
			pk_names_note(&run->names, &event->net.dest.addr, event->net.name);
		break;
	case PK_EVENT_SAMPLE:
		for (enum pk_resource i = 0; !event->tools && i < PK_RESOURCES; i++)
			note_peak(run, i, event->sample.of[i]);
		break;
	case PK_EVENT_LOSS:
		run->lost += event->count;
		break;
	default:
		break;
	}
	return pk_trait_of(&view, &trait) ? note_trait(run, &trait) : 0;
}

static void list_lacks(const struct run *run, const struct pk_recording_facts *facts,
		       struct pk_buf *notes)
{
	if (!facts->complete)
		pk_buf_printf(notes, "it is %s after %" PRIu64 " events, and counts up to there\n",
			      facts->damaged ? "damaged" : "cut off", facts->events);
	if (facts->killed_for)
		pk_buf_printf(notes, "the run was killed for %s, and counts like any other\n",
			      facts->killed_for);
	if (run->lost)
		pk_buf_printf(notes, "%" PRIu64 " events were lost during the run\n", run->lost);
	if (run->overflowed)
		pk_buf_printf(notes, "only the first %d different things that it did count\n",
			      RUN_TRAITS_MAX);
	if (!facts->has_writes)
		pk_buf_puts(notes, "it does not say which directories were written\n");
}

int pk_profile_add(struct pk_profile *profile, struct pk_recording *recording, struct pk_buf *notes,
		   struct pk_error *error)
{
	__cleanup(run_release) struct run run = {profile, .peak = &profile->peaks[profile->added]};
	const struct pk_entry *entry;
	int r = 0;

	if (profile->added == profile->runs)
		return pk_fail(error, -EINVAL, "there are more than %zu recordings", profile->runs);
	while (!r && (entry = pk_recording_next(recording)))
		r = entry->kind == PK_ENTRY_EVENT ? take_event(&run, &entry->event) : 0;
	if (r == -E2BIG)
		return pk_fail(error, r,
			       "these runs did too many different things to sum up: give fewer, "
			       "all of one kind of task");
	if (r < 0)
		return pk_fail(error, r, "out of memory");
	list_lacks(&run, pk_recording_facts(recording), notes);
	profile->without_writes += !pk_recording_facts(recording)->has_writes;
	profile->added++;
	return 0;
}
