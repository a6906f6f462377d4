#include "sensor/tables.h"

#include "base/text.h"
#include "sensor/decode.h"
#include "sensor/guards.h"
#include "sensor/lpm.h"
#include "sensor/own.h"
#include "sensor/paths.h"

/* Every trie's key starts with its length and then the policy, whose low half comes first. */
static int clear_trie(int map, uint32_t number)
{
	__autobuf struct pk_buf doomed = {};
	struct pk_text_key key = {};

	for (void *previous = NULL; bpf_map_get_next_key(map, previous, &key) == 0; previous = &key)
		if (key.policy == number)
			pk_buf_append(&doomed, &key, sizeof(key));
	for (size_t at = 0; at < doomed.len; at += sizeof(key))
		bpf_map_delete_elem(map, doomed.data + at);
	return doomed.failed ? -ENOMEM : 0;
}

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
	if (wire->calls.count)
		out->need_call |= bit;
	if (wire->programs.count)
		*(wire->programs_negated ? &out->shun_program : &out->need_program) |= bit;
	pk_text_copy(out->rules[index], sizeof(out->rules[index]), wire->rule);
}

static void encode_limits(const struct pk_limits *limits, __s64 out[PK_COUNTED])
{
	for (size_t i = 0; i < PK_COUNTED; i++)
		out[i] = limits ? (__s64)MIN(limits->of[i], INT64_MAX) : INT64_MAX;
}

static bool has_names(const struct pk_dests *list)
{
	for (size_t i = 0; i < list->count; i++)
		if (list->items[i].name)
			return true;
	return false;
}

static void encode_policy(const struct pk_policy *policy, struct pk_wire_policy *out)
{
	out->observe = policy->observe;
	out->loopback = (uint8_t)policy->network.loopback;
	out->packet_sockets = policy->network.packet_sockets;
	out->has_names = has_names(&policy->network.allow);
	out->binds_exec = policy->binds_exec ? PK_SCOPE_SANDBOX : 0;
	out->forbids_files = policy->files.forbids;
	out->tool_count = (uint32_t)policy->tool_count;
	encode_limits(&policy->limits, out->limits[PK_TOOLS_MAX]);

	for (size_t i = 0; i < PK_TOOLS_MAX; i++) {
		const struct pk_tool *tool = i < policy->tool_count ? &policy->tools[i] : NULL;

		encode_limits(tool ? &tool->limits : NULL, out->limits[i]);
		out->binds_exec |= tool && tool->binds_exec ? 1U << i : 0;
		out->binds_network |= tool && tool->binds_network ? 1U << i : 0;
	}
	for (size_t i = 0; i < policy->tripwire_count && !policy->observe; i++)
		encode_tripwire(&policy->tripwires[i], i, &out->tripwires);
}

int pk_tables_install(struct pk_sensor *sensor, uint32_t number, const struct pk_policy *policy,
		      const struct pk_resolv *resolv)
{
	const int tries[] = {sensor->maps.addresses,	 sensor->maps.names,
			     sensor->maps.ports,	 sensor->maps.programs,
			     sensor->maps.trip_programs, sensor->maps.paths};
	struct pk_wire_policy encoded = {};
	int r;

	for (size_t i = 0; i < ARRAY_SIZE(tries); i++)
		if (clear_trie(tries[i], number) < 0)
			return -ENOMEM;

	encode_policy(policy, &encoded);
	if (policy->network.resolver_count)
		pk_encode_resolvers(policy->network.resolvers, policy->network.resolver_count,
				    &encoded.resolvers);
	else
		pk_encode_resolvers(resolv->servers, resolv->server_count, &encoded.resolvers);

	r = pk_lpm_install_network(sensor, number, policy);
	r = r ?: pk_lpm_install_programs(sensor, number, policy);
	r = r ?: pk_paths_install(sensor, number, &policy->files);
	r = r ?: pk_guards_name(sensor, number, policy);
	r = r ?: pk_own_policy(sensor, policy);
	return r ?: bpf_map_update_elem(sensor->maps.policies, &number, &encoded, BPF_ANY);
}
