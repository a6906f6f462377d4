#include "monitor/sandbox.h"

#include <inttypes.h>
#include <netinet/in.h>
#include <stdio.h>
#include <utlist.h>

#include "base/hash.h"
#include "engine/stream.h"
#include "host/cgroup.h"
#include "monitor/inspect.h"
#include "monitor/members.h"
#include "monitor/round.h"
#include "monitor/sample.h"
#include "monitor/verdict.h"
#include "sandbox/dns_refusal.h"
#include "sandbox/kill.h"
#include "sandbox/records.h"
#include "sensor/decode.h"

/* Answering costs us more than asking costs the sandbox: a thousand at once, and a second. */
#define REFUSAL_COST PK_MSEC
#define REFUSAL_BURST PK_SEC

void pk_make_id(const struct pk_monitor *monitor, uint64_t life, uint64_t serial,
		char id[PK_ID_TEXT])
{
	uint64_t words[] = {life, serial};

	snprintf(id, PK_ID_TEXT, "%016" PRIx64, pk_hash_keyed(monitor->boot, words, sizeof(words)));
}

static void forget_life(struct pk_life *life)
{
	pk_kill_free(life->kill);
	pk_engine_freep(&life->engine);
	pk_buf_release(&life->kill_members);
	pk_buf_release(&life->last_verdict);
	free(life->resolv);
	*life = (struct pk_life){};
}

int pk_sandbox_new(struct pk_monitor *monitor, struct pk_slot *slot, int cgroup, const char *name,
		   const char *path, struct pk_binding *binding, struct pk_sandbox **result)
{
	struct pk_sandbox *sandbox = calloc(1, sizeof(*sandbox));

	if (!sandbox) {
		pk_closep(&cgroup);
		return -ENOMEM;
	}
	*sandbox = (struct pk_sandbox){.monitor = monitor,
				       .slot = slot,
				       .binding = binding,
				       .cgroup = cgroup,
				       .cpu_stat = -1,
				       .name = strdup(name),
				       .path = strdup(path)};
	DL_APPEND(monitor->sandboxes, sandbox);
	monitor->by_slot[slot->index] = sandbox;
	monitor->due[slot->index] = 0;
	monitor->sandbox_count++;
	monitor->sandbox_peak = MAX(monitor->sandbox_peak, monitor->sandbox_count);
	if (!sandbox->name || !sandbox->path) {
		pk_sandbox_free(sandbox);
		return -ENOMEM;
	}

	PK_STORE(slot->policy, binding->number);
	*result = sandbox;
	return 0;
}

void pk_sandbox_free(struct pk_sandbox *sandbox)
{
	struct pk_monitor *monitor = sandbox->monitor;

	DL_DELETE(monitor->sandboxes, sandbox);
	monitor->by_slot[sandbox->slot->index] = NULL;
	monitor->sandbox_count--;

	forget_life(&sandbox->life);
	pk_closep(&sandbox->cpu_stat);
	pk_closep(&sandbox->cgroup);
	free(sandbox->identity);
	free(sandbox->name);
	free(sandbox->path);
	free(sandbox);
}

void pk_sandbox_release(struct pk_sandbox *sandbox, const char *outcome)
{
	const struct pk_observer *observer = &sandbox->monitor->config.observer;
	struct pk_sensor *sensor = sandbox->monitor->sensor;

	pk_sandbox_end(sandbox, outcome);
	if (observer->on_release)
		observer->on_release(observer->context, sandbox);
	if (sandbox->gated)
		pk_sensor_ungate(sensor, sandbox->slot->cgroup, sandbox->slot->removed);
	pk_slots_free(sensor, sandbox->slot);
	pk_sandbox_free(sandbox);
}

int pk_sandbox_begin(struct pk_sandbox *sandbox)
{
	struct pk_life *life = &sandbox->life;
	uint64_t number = PK_LOAD(sandbox->slot->life);
	struct pk_engine *engine;
	uint64_t frozen = 0;
	int r;

	if (life->number == number)
		return 0;
	r = pk_engine_new(sandbox->binding->policy, pk_verdict_act, sandbox, &engine);
	if (r < 0)
		return r;

	if (sandbox->monitor->config.journal)
		pk_engine_stream_to(engine, pk_records_stream);

	forget_life(life);
	life->number = number;
	life->engine = engine;
	life->busy_at = pk_clock_now();
	pk_round_visit_by(sandbox, 0);
	pk_make_id(sandbox->monitor, number, 0, life->id);

	if (sandbox->slot->introduced &&
	    pk_cgroup_read_key(sandbox->cgroup, "cgroup.events", "frozen", &frozen) == 0 && frozen)
		life->state = PK_STATE_FROZEN;
	pk_records_start(sandbox);
	return 0;
}

void pk_sandbox_end(struct pk_sandbox *sandbox, const char *outcome)
{
	const struct pk_observer *observer = &sandbox->monitor->config.observer;
	struct pk_life *life = &sandbox->life;

	if (!life->engine || life->ended)
		return;
	pk_sample_last(sandbox);
	life->ended = true;
	pk_engine_flush_stream(life->engine);
	pk_records_end(sandbox, outcome);
	if (sandbox->slot->ledger_entries || sandbox->slot->grants || sandbox->slot->marks)
		sandbox->monitor->reclaim_due = true;
	if (observer->on_end)
		observer->on_end(observer->context, sandbox);
}

int pk_sandbox_set_policy(struct pk_sandbox *sandbox, struct pk_binding *binding)
{
	struct pk_engine *engine = sandbox->life.engine;
	int r = engine ? pk_engine_set_policy(engine, binding->policy) : 0;

	if (r < 0)
		return r;
	sandbox->binding = binding;
	PK_STORE(sandbox->slot->policy, binding->number);
	pk_members_use_resolvers(sandbox);
	pk_inspect_again(sandbox);
	pk_round_visit_by(sandbox, 0);
	return 0;
}

void pk_sandbox_feed(struct pk_sandbox *sandbox, const struct pk_event *event)
{
	const struct pk_observer *observer = &sandbox->monitor->config.observer;

	sandbox->monitor->totals.events++;
	/* What a tripwire has contained is dying already. */
	pk_engine_spare(sandbox->life.engine,
			pk_cap_is_reached(sandbox->monitor) && !PK_LOAD(sandbox->slot->contained));
	pk_engine_feed(sandbox->life.engine, event);
	if (observer->on_event)
		observer->on_event(observer->context, sandbox, event);
}

static void excuse_search(struct pk_sandbox *sandbox, struct pk_event *lookup)
{
	if (!(lookup->flags & PK_F_DENIED) ||
	    !pk_resolv_is_search(sandbox->life.resolv ?: &sandbox->monitor->resolv,
				 sandbox->binding->policy, lookup->tools, lookup->net.name))
		return;
	lookup->flags = (lookup->flags | PK_F_SEARCH) & ~(uint32_t)PK_F_TOOL_SCOPE;
	PK_ADD(sandbox->slot->denials, -1ULL);
}

/* Only a record that comes from the reading of a query has what it takes to answer one. */
static void answer_if_held(struct pk_life *life, const struct pk_wire_record *record, size_t size)
{
	const struct pk_fact *fact = &record->fact;
	uint64_t now;

	if (!(fact->flags & PK_F_PREVENTED) || size != sizeof(struct pk_dns_record) ||
	    !(fact->kind == PK_EVENT_LOOKUP ||
	      (fact->kind == PK_EVENT_CONNECT && fact->net.protocol == IPPROTO_TCP)))
		return;
	now = pk_clock_now();
	if (life->refusals_until >= now + REFUSAL_BURST)
		return;
	life->refusals_until = MAX(life->refusals_until, now) + REFUSAL_COST;
	pk_refusal_send((const struct pk_dns_record *)record);
}

static bool was_given(const struct pk_sandbox *sandbox, const struct pk_fact *fact)
{
	for (size_t i = 0; i < ARRAY_SIZE(sandbox->given_sockets); i++)
		if (fact->flags & PK_F_FOREIGN && sandbox->given_sockets[i] == fact->net.detail)
			return true;
	return false;
}

void pk_sandbox_take_record(struct pk_sandbox *sandbox, const struct pk_wire_record *record,
			    size_t size)
{
	struct pk_life *life = &sandbox->life;
	struct pk_decoded decoded;

	if (record->fact.kind == PK_NOTE_REMOVED) {
		pk_sandbox_review(sandbox);
		return;
	}
	/* What is left in the ring of a life that is over has nothing to say of the next. */
	if (record->life != PK_LOAD(sandbox->slot->life) || pk_sandbox_begin(sandbox) < 0 ||
	    life->ended)
		return;
	pk_sample_wake(sandbox, record->time);

	if (record->fact.kind == PK_NOTE_ENTERED)
		pk_members_entered(sandbox, record->fact.pid);
	else if (record->fact.kind == PK_EVENT_EXEC)
		pk_members_execed(sandbox, record->fact.pid);
	else if (record->fact.kind == PK_NOTE_CENSUS)
		pk_census_ask(sandbox->monitor);
	if (!pk_decode_record(record, size, &decoded) || was_given(sandbox, &record->fact))
		return;

	answer_if_held(life, record, size);
	if (decoded.event.kind == PK_EVENT_LOOKUP)
		excuse_search(sandbox, &decoded.event);
	pk_sandbox_feed(sandbox, &decoded.event);
	if (decoded.event.kind == PK_EVENT_EXEC)
		pk_inspect_process(sandbox, decoded.event.pid);
}

void pk_sandbox_review(struct pk_sandbox *sandbox)
{
	const struct pk_slot *slot = sandbox->slot;

	if (pk_verdict_is_pending(sandbox) || !PK_LOAD(slot->removed))
		return;
	/* We may have heard nothing else of a life that an earlier daemon began, or that lost all.
	 */
	if (slot->introduced || PK_LOAD(slot->lost))
		pk_sandbox_begin(sandbox);
	pk_sandbox_release(sandbox, "exited");
}
