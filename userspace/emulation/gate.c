#include "emulation/gate.h"

#include <strings.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "bpf/decide.h"
#include "engine/meter.h"
#include "model/field.h"
#include "policy/scope.h"

#define PROCESSES_MAX (1U << 20)
#define TRACED_PROCESSES_MAX (1U << 16)

#define VERDICT_FLAGS                                                                       \
	(PK_F_DENIED | PK_F_PREVENTED | PK_F_TOOL_SCOPE | PK_F_EXEC_SCOPE | PK_F_METADATA | \
	 PK_F_LISTED)

struct pk_gate_process {
	UT_hash_handle hh;
	uint32_t pid;
	uint32_t tools;
};

struct pk_gate_grant {
	UT_hash_handle hh;
	struct pk_addr addr;
	struct pk_grant places;
	char names[PK_GRANT_SETS][PK_NAME_MAX];
};

void pk_gate_release(struct pk_gate *gate)
{
	PK_HASH_DESTROY(hh, gate->processes, free);
	PK_HASH_DESTROY(hh, gate->grants, free);
}

void pk_gate_set_policies(struct pk_gate *gate, const struct pk_policy *policy,
			  const struct pk_policy *recorded)
{
	uint32_t renumbered[PK_TOOLS_MAX] = {};

	for (size_t i = 0; gate->policy && i < gate->policy->tool_count; i++) {
		int same = pk_policy_find_tool(policy, gate->policy->tools[i].name);

		renumbered[i] = same < 0 ? 0 : 1U << same;
	}
	for (struct pk_gate_process *process = gate->processes; process;
	     process = process->hh.next) {
		uint32_t tools = PK_TAKE(process->tools, 0);

		for (size_t i = 0; i < PK_TOOLS_MAX; i++)
			process->tools |= tools >> i & 1 ? renumbered[i] : 0;
	}
	gate->policy = policy;
	gate->recorded = recorded;
}

static struct pk_gate_process *find_process(const struct pk_gate *gate, uint32_t pid)
{
	struct pk_gate_process *process;

	HASH_FIND(hh, gate->processes, &pid, sizeof(pid), process);
	return process;
}

static void set_tools(struct pk_gate *gate, uint32_t pid, uint32_t tools)
{
	struct pk_gate_process *process = find_process(gate, pid);

	if (!process &&
	    HASH_COUNT(gate->processes) < (gate->is_live ? TRACED_PROCESSES_MAX : PROCESSES_MAX)) {
		process = calloc(1, sizeof(*process));
		if (!process)
			return;
		process->pid = pid;
		HASH_ADD(hh, gate->processes, pid, sizeof(pid), process);
		if (!PK_HASH_ADDED(process->hh))
			free(TAKE_PTR(process));
	}
	if (process)
		process->tools = tools;
}

static void follow_process(struct pk_gate *gate, struct pk_event *event, uint32_t seen)
{
	struct pk_gate_process *own = find_process(gate, event->pid);
	const struct pk_gate_process *known = event->kind == PK_EVENT_FORK ? NULL : own;

	known = known ?: find_process(gate, event->ppid);
	event->tools = (known ? known->tools : 0) | seen;
	if (event->kind == PK_EVENT_FORK) {
		set_tools(gate, event->pid, event->tools);
	} else if (event->kind == PK_EVENT_EXIT && own) {
		HASH_DEL(gate->processes, own);
		free(own);
	}
}

/* By the scopes that the process was in; only then does it enter new ones. */
static void judge_exec(struct pk_gate *gate, struct pk_event *event)
{
	const struct pk_policy *policy = gate->policy;
	uint32_t entered = 0;

	event->flags &= ~(uint32_t)VERDICT_FLAGS;
	if (policy->binds_exec && !pk_scope_lists(&policy->exec_keys, event))
		event->flags |= PK_F_DENIED | PK_F_EXEC_SCOPE;
	for (size_t i = 0; i < policy->tool_count; i++) {
		if ((event->tools >> i & 1) && !pk_scope_allows(&policy->tools[i], event, NULL))
			event->flags |= PK_F_DENIED | PK_F_TOOL_SCOPE;
		if (pk_scope_enters(&policy->tools[i], event))
			entered |= 1U << i;
	}
	event->tools |= entered;
	if (policy->tool_count)
		set_tools(gate, event->pid, event->tools);
}

static uint32_t tools_with_lists(const struct pk_policy *policy, uint32_t tools)
{
	for (size_t i = 0; i < policy->tool_count; i++)
		tools &= ~((uint32_t)!policy->tools[i].binds_network << i);
	return tools;
}

static uint32_t decide_name(const struct pk_policy *policy, const char *name, uint32_t tools)
{
	uint32_t lists = (uint32_t)pk_policy_denies_name(policy, name) << PK_LIST_DENY;

	for (enum pk_dest_list list = 0; list <= PK_LIST_ALLOW; list++)
		lists |= (uint32_t)pk_dests_cover_name(pk_policy_dests(policy, list), name) << list;
	return pk_decide_name(pk_access_of(lists), tools_with_lists(policy, tools));
}

static struct pk_gate_grant *find_grant(const struct pk_gate *gate, const struct pk_addr *addr)
{
	struct pk_gate_grant *grant;

	HASH_FIND(hh, gate->grants, addr, sizeof(*addr), grant);
	return grant;
}

/* The same for any two names that the same entries cover, as a set in the kernel is. */
static uint64_t set_of(const struct pk_policy *policy, const char *name)
{
	uint64_t set = 0;

	for (enum pk_dest_list list = 0; list < PK_LISTS; list++) {
		const struct pk_dests *dests = pk_policy_dests(policy, list);

		for (size_t i = 0; i < dests->count; i++)
			if (pk_dests_cover_name(&(struct pk_dests){&dests->items[i], 1}, name))
				set ^= pk_hash(&dests->items[i], sizeof(*dests->items)) + list;
	}
	return set;
}

static void take_answer(struct pk_gate *gate, const struct pk_event *answer)
{
	uint64_t expires = answer->time + PK_GRANT_SECONDS(answer->net.ttl) * PK_SEC;
	struct pk_gate_grant *grant = find_grant(gate, &answer->net.dest.addr);
	const char *name = answer->net.name;
	uint64_t hash, set;
	uint32_t place;

	if (!name || decide_name(gate->policy, name, answer->tools))
		return;
	if (!grant) {
		if (HASH_COUNT(gate->grants) == PK_GRANTS_MAX) {
			grant = gate->grants;
			HASH_DEL(gate->grants, grant);
			free(grant);
		}
		grant = calloc(1, sizeof(*grant));
		if (!grant)
			return;
		grant->addr = answer->net.dest.addr;
		HASH_ADD(hh, gate->grants, addr, sizeof(grant->addr), grant);
		if (!PK_HASH_ADDED(grant->hh)) {
			free(grant);
			return;
		}
	}
	hash = pk_hash(name, strlen(name));
	set = set_of(gate->policy, name);
	place = pk_grant_place(&grant->places, hash, set, answer->time);
	pk_grant_put(&grant->places, place, hash, set, expires);
	pk_text_copy(grant->names[place], PK_NAME_MAX, name);
}

/* A bit for each list that covers the endpoint, by its address or by `name`. */
static uint32_t lists_covering(const struct pk_policy *policy, const struct pk_endpoint *dest,
			       const char *name)
{
	uint32_t lists = 0;

	for (enum pk_dest_list list = 0; list < PK_LISTS; list++)
		lists |= (uint32_t)pk_dests_cover(pk_policy_dests(policy, list), dest, name)
			 << list;
	return lists;
}

/* Where the policy names none, the resolvers are those that the run had. */
static bool is_resolver(const struct pk_policy *policy, const struct pk_event *event)
{
	for (size_t i = 0; i < policy->network.resolver_count; i++) {
		const struct pk_endpoint *resolver = &policy->network.resolvers[i];

		if (resolver->port == event->net.dest.port &&
		    memcmp(&resolver->addr, &event->net.dest.addr, sizeof(resolver->addr)) == 0)
			return true;
	}
	return !policy->network.resolver_count &&
	       (event->flags & (PK_F_RESOLVER | PK_F_DENIED)) == PK_F_RESOLVER;
}

static uint32_t judge_connect(const struct pk_gate *gate, const struct pk_event *event)
{
	const struct pk_endpoint *dest = &event->net.dest;
	struct pk_gate_grant *grant = find_grant(gate, &dest->addr);
	const struct pk_policy *policy = gate->policy;
	uint32_t lists = lists_covering(policy, dest, event->net.hello ? NULL : event->net.name);
	uint32_t flags = (pk_addr_is_loopback(&dest->addr) ? PK_F_LOOPBACK : 0) |
			 (is_resolver(policy, event) ? PK_F_RESOLVER : 0);

	for (size_t i = 0; grant && i < PK_GRANT_SETS; i++)
		if (grant->places.expires[i] > event->time)
			lists |= lists_covering(policy, dest, grant->names[i]);
	flags = pk_decide_peer(pk_access_of(lists), tools_with_lists(policy, event->tools), flags,
			       dest->port, policy->network.loopback);
	if (grant && !(flags & PK_F_DENIED) && event->kind == PK_EVENT_CONNECT)
		pk_grant_renew(&grant->places, event->time);
	if ((event->flags & PK_F_OWN) && pk_may_be_own(flags, policy->network.loopback))
		return pk_flags_if_own(flags);
	return flags;
}

static uint32_t decide_hello(const struct pk_policy *policy, const struct pk_event *event,
			     const char *name)
{
	const struct pk_endpoint *dest = &event->net.dest;
	uint32_t lists = 0;

	for (enum pk_dest_list list = 0; list < PK_LISTS; list++)
		lists |= (uint32_t)pk_dests_cover_hello(pk_policy_dests(policy, list), dest, name)
			 << list;
	return pk_flags_of_hello(
		pk_decide_peer(pk_access_of(lists), tools_with_lists(policy, event->tools),
			       pk_addr_is_loopback(&dest->addr) ? PK_F_LOOPBACK : 0, dest->port,
			       policy->network.loopback),
		event->net.hello);
}

/* Only a denied hello is an event, and only a connection that was allowed gets as far as one. */
static uint32_t judge_hello(const struct pk_gate *gate, const struct pk_event *event)
{
	const struct pk_policy *policy = gate->policy;
	enum pk_server_names mode = policy->network.server_names;
	const char *name = event->net.hello == PK_HELLO_NAMED ? event->net.name : NULL;

	if (!pk_reads_names_on(mode, event->net.dest.port) ||
	    (event->net.hello == PK_HELLO_NAMELESS && mode != PK_SERVER_NAMES_REQUIRE) ||
	    judge_connect(gate, event) & (PK_F_DENIED | PK_F_RESOLVER) ||
	    !decide_hello(policy, event, NULL))
		return 0;
	return decide_hello(policy, event, name && !strchr(name, '?') ? name : NULL);
}

static uint32_t judge_lookup(const struct pk_gate *gate, const struct pk_event *event)
{
	const struct pk_policy *policy = gate->policy;
	const char *name = event->net.name ?: "";
	uint32_t flags = decide_name(policy, name, event->tools);

	if (pk_is_merely_unlisted(flags) && event->net.alias_of &&
	    !decide_name(policy, event->net.alias_of, event->tools))
		return 0;
	if (flags && pk_resolv_is_search(&gate->resolv, policy, event->tools, name))
		flags = (flags | PK_F_SEARCH) & ~(uint32_t)PK_F_TOOL_SCOPE;
	return flags;
}

static void judge_network(const struct pk_gate *gate, struct pk_event *event)
{
	const uint32_t derived = VERDICT_FLAGS | PK_F_OWN | PK_F_RESOLVER | PK_F_SEARCH;
	uint32_t flags;

	/* A proxy's refusal is its own decision. */
	if (event->flags & PK_F_PROXY)
		return;
	flags = event->kind == PK_EVENT_LOOKUP ? judge_lookup(gate, event)
		: event->net.hello	       ? judge_hello(gate, event)
					       : judge_connect(gate, event);
	if ((flags & PK_F_DENIED) && !gate->policy->observe)
		flags |= PK_F_PREVENTED;
	event->flags = (event->flags & ~derived) | flags;
}

/* What the recorded path does not account for, the kernel found by the file's identity. */
static void judge_file(const struct pk_gate *gate, struct pk_event *event)
{
	enum pk_operation operation = event->act.operation;
	const char *path = event->act.path ?: "";
	const struct pk_files *files = &gate->policy->files;
	bool write = event->flags & PK_F_WRITE;
	uint32_t before = pk_files_judge(&gate->recorded->files, path, operation, write);
	uint32_t now = pk_files_judge(files, path, operation, write);
	uint32_t excused = gate->follows_a_run ? before & ~event->flags : 0;
	uint32_t access = now & PK_F_CANARY ? PK_ACCESS_CANARY
			  : write	    ? PK_ACCESS_WRITE
					    : PK_ACCESS_READ;
	const struct pk_file_entry *entry =
		pk_files_denier(files, pk_files_find(files, path), access);
	const struct pk_file_pattern *pattern = pk_files_pattern_against(files, path, access);

	event->flags = (event->flags & ~before) | (now & ~excused);
	if (!files->forbids)
		event->flags &= ~(uint32_t)(PK_F_DENIED | PK_F_CANARY);
	if (now)
		event->act.entry = pattern ? pattern->written : entry ? entry->path : NULL;
}

/* A directory that is renamed is in sets that its path does not show. A scenario can name any. */
static uint32_t judge_sets(struct pk_gate *gate, struct pk_event *event)
{
	const struct pk_files *files = &gate->policy->files;
	const char *path = event->act.path ?: "";
	uint32_t by_path = pk_files_sets(files, path);
	uint32_t before = pk_files_sets(&gate->recorded->files, path);
	uint32_t given = pk_files_sets_named(&gate->recorded->files, event->act.sets);
	uint32_t sets = by_path |
			pk_files_sets_named(files, pk_files_name_sets(&gate->recorded->files,
								      given & ~before, gate->sets));

	event->act.sets = pk_files_name_sets(files, sets, gate->sets);
	return sets;
}

static bool is_file_event(struct pk_gate *gate, struct pk_event *event)
{
	const struct pk_files_wanted *wanted = &gate->policy->files.wanted;
	uint32_t operation = event->act.operation ?: PK_OP_OPEN;
	uint32_t sets = judge_sets(gate, event);

	event->flags &= ~(uint32_t)PK_F_WATCHED;
	if (event->flags & (PK_F_DENIED | PK_F_CANARY | PK_F_SENSITIVE))
		return true;
	event->flags |= PK_F_WATCHED;
	event->act.entry = NULL;
	if (operation > PK_OP_TRUNCATE)
		return false;
	return sets & (event->flags & PK_F_WRITE ? wanted->writes[operation] : wanted->any);
}

int pk_gate_same_tool(const struct pk_tool *tool, const struct pk_policy *in)
{
	for (size_t i = 0; i < in->tool_count; i++) {
		const struct pk_tool *other = &in->tools[i];
		bool same = pk_streq(tool->name, other->name) &&
			    tool->entry.count == other->entry.count;

		for (size_t j = 0; same && j < tool->entry.count; j++)
			same = pk_streq(tool->entry.items[j], other->entry.items[j]);
		if (same)
			return (int)i;
	}
	return -1;
}

static uint64_t limit_for(const struct pk_policy *policy, const struct pk_event *event)
{
	const struct pk_budget *budget;

	if (!event->limit.budget)
		return pk_limits_of(policy, event)->of[event->limit.resource];
	budget = pk_policy_budget_named(policy, event->tools, event->limit.budget);
	return budget ? budget->limit : PK_UNLIMITED;
}

static bool judge_use(const struct pk_gate *gate, struct pk_event *event)
{
	if (event->tools) {
		size_t index = (size_t)ffs((int)event->tools) - 1;
		int same = index < gate->recorded->tool_count
				   ? pk_gate_same_tool(&gate->recorded->tools[index], gate->policy)
				   : -1;

		if (same < 0)
			return false;
		event->tools = 1U << same;
	}
	if (event->kind == PK_EVENT_SAMPLE)
		return true;
	event->limit.limit = limit_for(gate->policy, event);
	return event->limit.used > event->limit.limit;
}

/* A script enters a tool as it is opened, which makes no event. */
static uint32_t tools_seen(const struct pk_gate *gate, uint32_t recorded)
{
	uint32_t tools = 0;

	for (size_t i = 0; gate->follows_a_run && i < gate->recorded->tool_count; i++) {
		int same = recorded >> i & 1
				   ? pk_gate_same_tool(&gate->recorded->tools[i], gate->policy)
				   : -1;

		tools |= same < 0 ? 0 : 1U << same;
	}
	return tools;
}

/* A call can be started in a tool, with no exec of an entry. */
static uint32_t tools_before(const struct pk_gate *gate, const struct pk_event *exec)
{
	uint32_t tools = exec->call ? exec->tools : 0;

	for (size_t i = 0; tools && i < gate->recorded->tool_count; i++)
		if (pk_scope_enters(&gate->recorded->tools[i], exec))
			tools &= ~(1U << i);
	return tools;
}

bool pk_gate_judge(struct pk_gate *gate, struct pk_event *event)
{
	uint32_t seen = tools_seen(gate, event->kind == PK_EVENT_EXEC ? tools_before(gate, event)
								      : event->tools);

	if (event->kind == PK_EVENT_SAMPLE || event->kind == PK_EVENT_LIMIT)
		return judge_use(gate, event);

	event->tools = 0;
	if (gate->policy->tool_count && event->pid)
		follow_process(gate, event, seen);

	switch (event->kind) {
	case PK_EVENT_EXEC:
		judge_exec(gate, event);
		break;
	case PK_EVENT_CONNECT:
	case PK_EVENT_LOOKUP:
		judge_network(gate, event);
		return !event->net.hello || event->flags & PK_F_DENIED;
	case PK_EVENT_FAILURE:
		/* A connection that the gate refuses never gets to fail. */
		return gate->policy->observe || !(judge_connect(gate, event) & PK_F_DENIED);
	case PK_EVENT_ANSWER:
		take_answer(gate, event);
		break;
	case PK_EVENT_FILE:
		judge_file(gate, event);
		return is_file_event(gate, event);
	case PK_EVENT_CHMOD:
		judge_sets(gate, event);
		break;
	case PK_EVENT_SOCKET:
		event->flags &= ~(uint32_t)PK_F_DENIED;
		if ((event->flags & PK_F_PACKET) && !gate->policy->network.packet_sockets)
			event->flags |= PK_F_DENIED;
		break;
	default:
		break;
	}
	return true;
}
