#include "sensor/wire_policy.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "policy/recorded.h"
#include "policy/rules.h"
#include "sensor/internal.h"
#include "sensor/patterns.h"

static void encode_tripwire(const struct pk_tripwire *wire, size_t index,
			    struct pk_wire_tripwires *out)
{
	uint32_t bit = 1U << index;

	/* Only userspace can tell a denied lookup from a step in a search. The query is held
	 * anyway. */
	if (wire->kind == PK_EVENT_LOOKUP && !(wire->flags_clear & PK_F_DENIED))
		return;
	out->by_kind[wire->kind] |= bit;
	for (uint32_t nibble = 0; nibble < ARRAY_SIZE(out->by_flags); nibble++) {
		uint32_t set = wire->flags_set >> 4 * nibble & 0xf;
		uint32_t clear = wire->flags_clear >> 4 * nibble & 0xf;

		for (uint32_t value = 0; value < ARRAY_SIZE(out->by_flags[0]); value++)
			if ((value & set) == set && !(value & clear))
				out->by_flags[nibble][value] |= bit;
	}
	for (uint32_t resource = 0; resource < ARRAY_SIZE(out->by_resource); resource++)
		if (wire->resources >> resource & 1)
			out->by_resource[resource] |= bit;
	if (wire->call_only)
		out->call_only |= bit;
	if (wire->denies)
		out->denying |= bit;
	if (wire->sees_packs)
		out->sees_packs |= bit;
	if (wire->sets | wire->sets_shunned)
		out->need_set |= bit;
	if (!wire->sets)
		out->shuns_sets |= bit;
	out->sets[index].any = wire->sets;
	out->sets[index].none = wire->sets_shunned;
	if (wire->dest) {
		out->by_list[wire->list] |= bit;
		*(wire->dest_negated ? &out->shun_list : &out->need_list) |= bit;
	}
	if (wire->calls.count)
		out->need_call |= bit;
	if (wire->programs.count)
		*(wire->programs_negated ? &out->shun_program : &out->need_program) |= bit;
	pk_text_copy(out->rules[index], sizeof(out->rules[index]), wire->rule);
}

static void encode_sequence(const struct pk_wired_sequence *sequence, struct pk_wire_sequence *out,
			    struct pk_wire_tripwires *wires)
{
	const struct pk_rule *rule = sequence->rule;

	out->rule = (uint32_t)rule->digest | 1;
	/* A tick is only ever odd. */
	out->within = (uint32_t)MIN((rule->within >> PK_TICK_SHIFT) + 2, UINT32_MAX);
	out->same = rule->same;
	out->count = (uint32_t)pk_rule_conditions(rule);
	for (size_t i = 0; i < out->count; i++)
		wires->steps |= out->steps[i] = sequence->steps[i];
}

static void encode_sets(const struct pk_policy *policy, struct pk_wire_tripwires *out)
{
	const struct pk_files *files = &policy->files;

	for (size_t i = 0; i < files->set_count - pk_recorded_has_writes(policy); i++) {
		out->seen_sets |= 1U << i;
		out->own_sets |= pk_set_is_packs(files->set_names[i]) ? 0 : 1U << i;
	}
	out->strict_sets = (out->own_sets | files->wanted.strictly) & out->seen_sets;
}

static void encode_signals(const struct pk_wanted_signals *signals, struct pk_wire_policy *out)
{
	out->signals = signals->wanted;
	out->variable_count = (uint32_t)signals->variable_count;
	for (size_t i = 0; i < signals->variable_count; i++) {
		memcpy(out->variables[i].prefix, signals->variables[i], PK_VARIABLE_PREFIX);
		memset(out->variables[i].mask, 0xff, strlen(signals->variables[i]));
	}
}

static void encode_limits(const struct pk_limits *limits, __s64 out[PK_COUNTED])
{
	for (size_t i = 0; i < PK_COUNTED; i++)
		out[i] = limits ? (__s64)MIN(limits->of[i], INT64_MAX) : INT64_MAX;
}

static void encode_budgets(const struct pk_policy *policy, struct pk_wire_policy *out)
{
	out->budget_count = (uint16_t)policy->budget_count;
	for (size_t i = 0; i < policy->budget_count; i++) {
		const struct pk_budget *budget = &policy->budgets[i];

		out->budgets[i] = (struct pk_wire_budget){budget->id, budget->limit, budget->tools,
							  budget->narrower};
	}
}

static uint32_t id_of(const struct pk_tool *tool)
{
	return (uint32_t)pk_hash_keyed((uint64_t[2]){}, tool->name, strlen(tool->name)) | 1;
}

void pk_wire_policy_encode(const struct pk_policy *policy, struct pk_wire_policy *out)
{
	out->observe = policy->observe;
	out->loopback = (uint8_t)policy->network.loopback;
	out->packet_sockets = policy->network.packet_sockets;
	if (pk_policy_reads_server_names(policy))
		out->server_names = (uint8_t)policy->network.server_names;
	out->has_hosts = policy->network.has_hosts;
	out->names_scripts = policy->names_scripts;
	out->serial = pk_clock_now();
	out->binds_exec = policy->binds_exec ? PK_SCOPE_SANDBOX : 0;
	out->forbids_files = policy->files.forbids;
	pk_patterns_encode(policy, &out->files);
	out->tool_count = (uint32_t)policy->tool_count;
	encode_limits(&policy->limits, out->limits[PK_TOOLS_MAX]);

	for (size_t i = 0; i < PK_TOOLS_MAX; i++) {
		const struct pk_tool *tool = i < policy->tool_count ? &policy->tools[i] : NULL;

		encode_limits(tool ? &tool->limits : NULL, out->limits[i]);
		out->tool_ids[i] = tool ? id_of(tool) : 0;
		out->binds_exec |= tool && tool->binds_exec ? 1U << i : 0;
		out->binds_network |= tool && tool->binds_network ? 1U << i : 0;
	}
	for (size_t i = 0; i < policy->sequence_count; i++)
		encode_sequence(&policy->sequences[i], &out->sequences[i], &out->tripwires);
	/* Under `observe` the hooks still follow sequences, and do nothing at their ends. */
	for (size_t i = 0; i < policy->tripwire_count; i++)
		if (!policy->observe || out->tripwires.steps >> i & 1)
			encode_tripwire(&policy->tripwires[i], i, &out->tripwires);
	encode_budgets(policy, out);
	encode_sets(policy, &out->tripwires);
	encode_signals(&policy->signals, out);
}

/* The kernel waits for its programs after each change to a map of maps. */
int pk_wire_policy_wait_for_hooks(struct pk_sensor *sensor)
{
	return bpf_map_update_elem(sensor->maps.policy_pages, &(uint32_t){0},
				   &sensor->maps.policies, BPF_ANY);
}

int pk_wire_policy_open(struct pk_sensor *sensor)
{
	struct pk_policy_pages *pages = &sensor->pages;
	uint32_t id;

	pages->fds[pages->count++] = sensor->maps.policies;
	while (bpf_map_lookup_elem(sensor->maps.policy_pages, &pages->count, &id) == 0) {
		int fd = bpf_map_get_fd_by_id(id);

		if (fd < 0)
			return fd;
		pages->fds[pages->count++] = fd;
	}
	return sensor->config.only_policy ? 0 : pk_wire_policy_wait_for_hooks(sensor);
}

void pk_wire_policy_close(struct pk_sensor *sensor)
{
	while (sensor->pages.count > 1)
		close(sensor->pages.fds[--sensor->pages.count]);
}

static int add_page(struct pk_sensor *sensor)
{
	struct pk_policy_pages *pages = &sensor->pages;
	__autoclose int fd = pk_own_new_map(sensor, sensor->bpf->maps.policies, PK_POLICY_PAGE);
	int r = fd < 0 ? fd
		       : bpf_map_update_elem(sensor->maps.policy_pages, &pages->count, &fd,
					     BPF_ANY);

	if (r < 0)
		return r;
	pages->fds[pages->count] = TAKE_FD(fd);
	PK_ADD(pages->count, 1);
	return 0;
}

int pk_wire_policy_store(struct pk_sensor *sensor, uint32_t number,
			 const struct pk_wire_policy *encoded)
{
	struct pk_policy_pages *pages = &sensor->pages;
	uint32_t page = number / PK_POLICY_PAGE, place = number % PK_POLICY_PAGE;
	int r = 0;

	if (page >= PK_LOAD(pages->count)) {
		if (!encoded)
			return 0;
		pthread_mutex_lock(&pages->lock);
		while (r == 0 && page >= pages->count)
			r = add_page(sensor);
		pthread_mutex_unlock(&pages->lock);
	}
	if (encoded && encoded->forbids_files)
		PK_STORE(sensor->shared->forbids_files, true);
	return r
		       ?: bpf_map_update_elem(pages->fds[page], &place,
					      encoded ?: &(struct pk_wire_policy){}, BPF_ANY);
}

int pk_wire_policy_read(struct pk_sensor *sensor, uint32_t number, struct pk_wire_policy *found)
{
	uint32_t page = number / PK_POLICY_PAGE, place = number % PK_POLICY_PAGE;

	if (page >= PK_LOAD(sensor->pages.count))
		return -ERANGE;
	return bpf_map_lookup_elem(sensor->pages.fds[page], &place, found);
}

int pk_wire_policy_exists(struct pk_sensor *sensor, uint32_t number)
{
	struct pk_wire_policy found = {};

	return pk_wire_policy_read(sensor, number, &found) ?: found.serial != 0;
}
