#include "sandbox/events.h"

#include "sandbox/dns_refusal.h"
#include "sandbox/incarnation.h"
#include "sandbox/inspect.h"
#include "sandbox/rebind.h"
#include "sandbox/records.h"
#include "sandbox/sample.h"
#include "sensor/decode.h"

static void excuse_search(struct pk_sandbox *sandbox, struct pk_event *lookup)
{
	if (!(lookup->flags & PK_F_DENIED) ||
	    !pk_resolv_is_search(sandbox->now.learnt.resolv ?: &sandbox->env->resolv,
				 sandbox->binding.policy, lookup->tools, lookup->net.name))
		return;
	lookup->flags = (lookup->flags | PK_F_SEARCH) & ~(uint32_t)PK_F_TOOL_SCOPE;
	if (!sandbox->env->rereading)
		PK_ADD(sandbox->slot->denials, -1ULL);
}

static bool was_given(const struct pk_sandbox *sandbox, const struct pk_fact *fact)
{
	for (size_t i = 0; i < ARRAY_SIZE(sandbox->given_sockets); i++)
		if (fact->flags & PK_F_FOREIGN && sandbox->given_sockets[i] == fact->net.detail)
			return true;
	return false;
}

void pk_sandbox_take_record(struct pk_sandbox *sandbox, const struct pk_wire_record *record,
			    size_t size, struct pk_ring_place place)
{
	struct pk_decoded decoded;

	/* What is left in the ring of an incarnation that is over has nothing to say of the next.
	 */
	if (sandbox->unclaimed || record->life != PK_LOAD(sandbox->slot->life) ||
	    !pk_incarnation_begin(sandbox))
		return;

	/* Its saved state has this one already. */
	if (place.is_reread && place.end <= sandbox->now.ring_position)
		return;
	sandbox->now.ring_position = place.end;
	sandbox->env->rereading = place.is_reread;

	pk_sample_wake(sandbox, record->time);
	if (pk_decode_record(record, size, &decoded) && !was_given(sandbox, &record->fact)) {
		decoded.event.tools = pk_rebind_tools(sandbox, &decoded.event);
		if (decoded.event.kind == PK_EVENT_LOOKUP)
			excuse_search(sandbox, &decoded.event);
		pk_incarnation_feed(sandbox, &decoded.event);
		pk_refusal_answer(sandbox, record, size);
	}
	if (record->fact.kind == PK_NOTE_ENTERED || record->fact.kind == PK_EVENT_EXEC)
		pk_inspect_record(sandbox, record);
	sandbox->env->rereading = false;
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
	}
	event->time = pk_clock_now();
	PK_ADD(sandbox->slot->denials, 1);
	pk_incarnation_feed(sandbox, event);
	event->program = NULL;
	return true;
}

/* What exits during the census is counted twice, so that the bound stays a bound. */
void pk_sandbox_census_begin(struct pk_sandbox *sandbox)
{
	sandbox->in_census = !sandbox->unclaimed && PK_LOAD(sandbox->slot->census_asked);
	if (sandbox->in_census)
		sandbox->zombies_before =
			__atomic_exchange_n(&sandbox->slot->zombies, 0, __ATOMIC_SEQ_CST);
}

void pk_sandbox_census_add(struct pk_sandbox *sandbox, uint64_t incarnation)
{
	sandbox->now.zombies += sandbox->in_census && sandbox->now.number == incarnation;
}

void pk_sandbox_census_end(struct pk_sandbox *sandbox, int result)
{
	if (!PK_TAKE(sandbox->in_census, false) || sandbox->unclaimed)
		return;
	pk_records_trouble(sandbox, PK_TROUBLE_CENSUS, result);
	PK_ADD(sandbox->slot->zombies,
	       result < 0 ? sandbox->zombies_before : (int64_t)sandbox->now.zombies);
	PK_STORE(sandbox->slot->census_asked, false);
	if (PK_STAGE_IS_WATCHED(sandbox->now.stage))
		pk_sample_feed(sandbox);
}
