#include "sandbox/events.h"

#include "sandbox/call_state.h"
#include "sandbox/enforce.h"
#include "sandbox/incarnation.h"
#include "sandbox/resets.h"
#include "sandbox/save.h"
#include "sandbox/side_lookups.h"
#include "sensor/decode.h"

void pk_incarnation_feed(struct pk_sandbox *sandbox, const struct pk_event *event)
{
	struct pk_sandbox_env *env = sandbox->env;
	struct pk_engine *engine = sandbox->now.engine;
	uint64_t capped_until = env->shared->no_kills_until;

	env->totals.events++;
	/* What a tripwire has contained is dying already. */
	pk_engine_freeze_instead(engine, capped_until && pk_clock_now() < capped_until &&
						 !PK_LOAD(sandbox->slot->contained));
	pk_engine_feed(engine, event);
	if (env->observer.on_event)
		env->observer.on_event(env->observer.context, sandbox, event);

	if (pk_engine_counted(engine))
		pk_save_within(sandbox, PK_SAVE_SOON);
	else if (pk_engine_changed(engine))
		pk_save_within(sandbox, PK_SAVE_ROUTINE);
}

/* Its tools, as the present policy numbers them. */
static uint32_t tools_of(const struct pk_sandbox *sandbox, const struct pk_event *event)
{
	uint32_t tools = 0;

	if (event->time >= sandbox->rebound_at)
		return event->tools;
	for (size_t i = 0; i < PK_TOOLS_MAX; i++)
		tools |= event->tools >> i & 1 ? sandbox->tool_bits[i] : 0;
	return tools;
}

static void excuse_lookup(struct pk_sandbox *sandbox, struct pk_event *lookup)
{
	if (!(lookup->flags & PK_F_DENIED))
		return;
	if (pk_resolv_is_search(sandbox->now.learnt.resolv ?: &sandbox->env->resolv,
				sandbox->binding.policy, lookup->tools, lookup->net.name))
		lookup->flags |= PK_F_SEARCH;
	else if (!(lookup->flags & PK_F_LISTED) && pk_is_side_lookup(sandbox, lookup->net.name))
		lookup->flags |= PK_F_ROUTINE;
	else
		return;
	lookup->flags &= ~(uint32_t)PK_F_TOOL_SCOPE;
	if (!sandbox->env->rereading)
		PK_ADD(sandbox->slot->denials, -1ULL);
}

/* The hooks give the number of the nearest entry, which a change of policy may have outdated. */
static void name_entry(const struct pk_sandbox *sandbox, uint16_t number, struct pk_event *event)
{
	const struct pk_files *files = &sandbox->binding.policy->files;
	const struct pk_file_entry *entry =
		number && number <= files->count ? &files->entries[number - 1] : NULL;
	const struct pk_file_pattern *pattern = pk_files_pattern_at(files, number);

	entry = pk_files_denier(
		files, entry, event->flags & PK_F_CANARY ? PK_ACCESS_CANARY : event->act.forbidden);
	event->act.entry = pattern ? pattern->written : entry ? entry->path : NULL;
}

/* The hooks give the number of a tripwire, which means nothing under a later policy. */
static const char *rule_completed(const struct pk_sandbox *sandbox,
				  const struct pk_wire_record *record)
{
	const struct pk_policy *policy = sandbox->binding.policy;
	size_t number = record->fact.completes;

	return number && number <= policy->tripwire_count &&
			       record->time >= sandbox->policy_changed_at
		       ? policy->tripwires[number - 1].rule
		       : NULL;
}

/* The numbers of an earlier policy mean nothing now, which leaves the path. */
static void name_sets(const struct pk_sandbox *sandbox, uint32_t sets, struct pk_event *event,
		      char names[PK_SET_NAMES_MAX])
{
	const struct pk_files *files = &sandbox->binding.policy->files;

	if (sets && event->time < sandbox->policy_changed_at)
		sets = pk_files_sets(files, event->act.path ?: "");
	event->act.sets = pk_files_name_sets(files, sets, names);
}

/* A change of policy may have taken the entry away since. */
static const char *name_budget(const struct pk_sandbox *sandbox, uint64_t id)
{
	const struct pk_budget *budget = pk_policy_find_budget(sandbox->binding.policy, id);

	return budget ? budget->dests.items->text : "an entry of an earlier policy";
}

static bool was_given(const struct pk_sandbox *sandbox, const struct pk_fact *fact)
{
	for (size_t i = 0; i < ARRAY_SIZE(sandbox->given_sockets); i++)
		if (fact->flags & PK_F_FOREIGN && sandbox->given_sockets[i] == fact->net.detail)
			return true;
	return false;
}

bool pk_sandbox_take_record(struct pk_sandbox *sandbox, const struct pk_wire_record *record,
			    size_t size, struct pk_ring_place place)
{
	char sets[PK_SET_NAMES_MAX];
	struct pk_decoded decoded;

	/* What is left in the ring of an incarnation that is over has nothing to say of the next.
	 */
	if (sandbox->unclaimed || record->life != PK_LOAD(sandbox->slot->life))
		return false;
	if (!pk_incarnation_begin(sandbox)) {
		if (record->fact.kind == PK_NOTE_CALL_GONE && record->life == sandbox->now.number)
			pk_call_take_note(sandbox, record, size);
		if (record->fact.kind == PK_NOTE_ENTERED && PK_STAGE_HAS_KILL(sandbox->now.stage))
			pk_enforce_signal(sandbox);
		return false;
	}

	/* Its saved state has this one already. */
	if (place.is_reread && place.end <= sandbox->now.ring_position)
		return false;
	sandbox->now.ring_position = place.end;
	sandbox->env->rereading = place.is_reread;

	pk_call_take_note(sandbox, record, size);
	if (pk_decode_record(record, size, &decoded) && !was_given(sandbox, &record->fact)) {
		decoded.event.tools = tools_of(sandbox, &decoded.event);
		if (decoded.event.kind == PK_EVENT_LOOKUP)
			excuse_lookup(sandbox, &decoded.event);
		if (decoded.event.kind == PK_EVENT_FILE && !(decoded.event.flags & PK_F_WATCHED))
			name_entry(sandbox, record->fact.act.entry, &decoded.event);
		if (decoded.event.kind == PK_EVENT_FILE || decoded.event.kind == PK_EVENT_CHMOD)
			name_sets(sandbox, record->fact.act.sets, &decoded.event, sets);
		if (decoded.event.kind == PK_EVENT_LIMIT && record->fact.limit.budget)
			decoded.event.limit.budget =
				name_budget(sandbox, record->fact.limit.budget);
		decoded.event.is_hooked = record->time >= sandbox->policy_changed_at;
		decoded.event.decided_by = rule_completed(sandbox, record);
		pk_call_attribute(sandbox, &decoded.event);
		if (!sandbox->intercepts || !sandbox->intercepts(sandbox, &decoded.event))
			pk_incarnation_feed(sandbox, &decoded.event);
		if (decoded.event.kind == PK_EVENT_SEND &&
		    decoded.event.net.protocol == IPPROTO_TCP)
			pk_resets_ask(sandbox);
		if (decoded.event.kind == PK_EVENT_EXIT)
			pk_call_take_exit(sandbox, &decoded.event);
	}
	sandbox->env->rereading = false;
	return true;
}

bool pk_sandbox_take_denial(struct pk_sandbox *sandbox, struct pk_event *event)
{
	struct pk_wire_process process;

	if (sandbox->unclaimed || !PK_STAGE_IS_WATCHED(sandbox->now.stage))
		return false;
	if (pk_slots_find_process(sandbox->env->sensor, event->pid, &process) == 0 &&
	    process.life == sandbox->now.number) {
		event->ppid = process.ppid;
		event->uid = process.uid;
		event->tools = process.tools;
		event->image = process.image;
		event->program = process.program;
		event->call_number = process.call;
		pk_call_attribute(sandbox, event);
	}
	event->time = pk_clock_now();
	PK_ADD(sandbox->slot->denials, 1);
	pk_incarnation_feed(sandbox, event);
	event->program = NULL;
	return true;
}
