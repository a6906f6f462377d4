#include "sandbox/trace_connects.h"

#include <netinet/in.h>

#include "base/text.h"
#include "policy/rules.h"
#include "sandbox/events.h"
#include "sandbox/state.h"
#include "sandbox/trace_state.h"

/* gVisor has told of a connect() before its packet leaves, but that word passes the helper. */
#define WAIT (200 * PK_MSEC)
/* A first packet may have to wait for its neighbour's address. */
#define WAIT_FOR_PACKET PK_SEC

static void take_out(struct pk_trace *trace, size_t index, struct pk_half_connect *half)
{
	*half = trace->waiting[index];
	half->event.program = *half->program ? half->program : NULL;
	memmove(&trace->waiting[index], &trace->waiting[index + 1],
		(--trace->waiting_count - index) * sizeof(*half));
}

/* Whether a rule that counts nothing would kill for it, so that it cannot count twice. */
static bool is_decisive(const struct pk_sandbox *sandbox, const struct pk_event *event)
{
	const struct pk_rules *rules = sandbox->binding.policy->rules;
	char line[PK_LINE_MAX];
	struct pk_view view = {
		.tool_names = sandbox->binding.policy->tool_names,
		.event = event,
		.name = pk_engine_name_of(sandbox->now.engine, &event->net.dest.addr),
		.line = line};

	for (const struct pk_rule *rule = rules->items; rule < rules->items + rules->count; rule++)
		if (rule->action == PK_ACTION_KILL && !pk_rule_counts(rule) && !rule->step_count &&
		    pk_condition_matches(rule, &view) &&
		    !pk_engine_has_fired(sandbox->now.engine, rule->id))
			return true;
	return false;
}

static bool stays_inside(const struct pk_sandbox *sandbox, const struct pk_addr *addr)
{
	for (size_t at = 0; at < sandbox->own_addresses.len; at += sizeof(*addr))
		if (memcmp(sandbox->own_addresses.data + at, addr, sizeof(*addr)) == 0)
			return true;
	return pk_addr_is_loopback(addr);
}

/* Where there is a gate, it has counted this one already, or will with a run of others. */
static void feed_traced_alone(struct pk_sandbox *sandbox, struct pk_event *event)
{
	struct pk_trace *trace = sandbox->trace;
	bool is_local = stays_inside(sandbox, &event->net.dest.addr);
	bool is_gated = is_local ? trace->host_sees_loopback
				 : trace->host_sees_egress || sandbox->has_interface_gate;

	/* To connect a datagram socket sends nothing, and resolvers do it to sort addresses. */
	if (event->net.protocol != IPPROTO_TCP)
		return;
	event->flags |= is_local && !is_gated ? PK_F_OWN : 0;
	pk_gate_judge(&trace->gate, event);
	event->flags &= ~(uint32_t)PK_F_PREVENTED;
	if (is_gated && !is_decisive(sandbox, event))
		return;
	if (event->flags & PK_F_DENIED && !is_gated)
		PK_ADD(sandbox->slot->denials, 1);
	pk_incarnation_feed(sandbox, event);
}

static void give_up(struct pk_sandbox *sandbox, size_t index)
{
	struct pk_half_connect half;

	take_out(sandbox->trace, index, &half);
	if (half.event.traced)
		feed_traced_alone(sandbox, &half.event);
	else
		pk_incarnation_feed(sandbox, &half.event);
}

static void await_other(struct pk_sandbox *sandbox, const struct pk_event *event, uint64_t patience)
{
	struct pk_trace *trace = sandbox->trace;
	struct pk_half_connect *half;

	if (trace->waiting_count == PK_TRACE_WAITING_MAX)
		give_up(sandbox, 0);
	half = &trace->waiting[trace->waiting_count++];
	half->event = *event;
	half->until = pk_clock_now() + patience;
	pk_text_copy(half->program, sizeof(half->program), event->program ?: "");
}

/* The newest, since one that a datagram socket never used may be left over. -1 if there is none. */
static ssize_t find_other(const struct pk_trace *trace, const struct pk_event *event)
{
	for (ssize_t i = (ssize_t)trace->waiting_count - 1; i >= 0; i--) {
		const struct pk_event *other = &trace->waiting[i].event;

		if (other->traced != event->traced && other->net.protocol == event->net.protocol &&
		    other->net.dest.port == event->net.dest.port &&
		    memcmp(&other->net.dest.addr, &event->net.dest.addr, sizeof(struct pk_addr)) ==
			    0)
			return i;
	}
	return -1;
}

/* Takes one from the count of `gated`. */
static void feed_joined(struct pk_sandbox *sandbox, struct pk_event *gated,
			const struct pk_event *traced)
{
	struct pk_event event = *traced;
	uint32_t added;

	event.time = gated->time;
	event.net = gated->net;
	event.flags = gated->flags;
	event.decided_by = gated->decided_by;
	pk_gate_judge(&sandbox->trace->gate, &event);
	added = event.flags & PK_F_TOOL_SCOPE && !(gated->flags & PK_F_RESOLVER)
			? PK_F_DENIED | PK_F_TOOL_SCOPE
			: 0;
	event.flags = gated->flags | added;
	if (added & ~gated->flags & PK_F_DENIED)
		PK_ADD(sandbox->slot->denials, 1);
	gated->count--;
	pk_incarnation_feed(sandbox, &event);
}

void pk_connects_take_traced(struct pk_sandbox *sandbox, const struct pk_event *event)
{
	struct pk_trace *trace = sandbox->trace;
	ssize_t index = find_other(trace, event);
	struct pk_half_connect spent;

	if (index < 0) {
		await_other(sandbox, event,
			    stays_inside(sandbox, &event->net.dest.addr) ? WAIT : WAIT_FOR_PACKET);
		return;
	}
	feed_joined(sandbox, &trace->waiting[index].event, event);
	if (!trace->waiting[index].event.count)
		take_out(trace, (size_t)index, &spent);
}

void pk_connects_take_gated(struct pk_sandbox *sandbox, const struct pk_event *event)
{
	struct pk_trace *trace = sandbox->trace;
	struct pk_event gated = *event;
	struct pk_half_connect traced;
	ssize_t index;

	trace->host_sees_egress = true;
	/* Only on the host's own stack does a process of the host's make its connections. */
	trace->host_sees_loopback |= event->pid != 0;
	while (gated.count && (index = find_other(trace, &gated)) >= 0) {
		take_out(trace, (size_t)index, &traced);
		feed_joined(sandbox, &gated, &traced.event);
	}
	if (!gated.count)
		return;
	/* Its strings are borrowed. */
	if (!trace->is_open || gated.net.name || gated.decided_by || gated.call)
		pk_incarnation_feed(sandbox, &gated);
	else
		await_other(sandbox, &gated, WAIT);
}

void pk_connects_settle(struct pk_sandbox *sandbox, uint64_t time, uint32_t pid)
{
	struct pk_trace *trace = sandbox->trace;

	for (size_t i = 0; i < trace->waiting_count;) {
		const struct pk_half_connect *half = &trace->waiting[i];

		if (half->until <= time ||
		    (half->event.traced && (half->event.pid == pid || pid == PK_EVERY_PROCESS)))
			give_up(sandbox, i);
		else
			i++;
	}
}

uint64_t pk_connects_due(const struct pk_sandbox *sandbox)
{
	uint64_t due = UINT64_MAX;

	for (size_t i = 0; i < sandbox->trace->waiting_count; i++)
		due = MIN(due, sandbox->trace->waiting[i].until);
	return due;
}
