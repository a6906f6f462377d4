/* The network lists, as tries of addresses, of names and of ports. */
#include <arpa/inet.h>

#include "base/hash.h"
#include "sensor/lpm.h"

/* One entry of any list, with what it says of the destinations that it covers. */
struct entry {
	const struct pk_dest *dest;
	struct pk_access access;
	struct pk_text_key name;
};

struct builder {
	struct pk_sensor *sensor;
	uint32_t number;
	struct entry *entries;
	size_t count;
	const struct entry **covering; /* those that cover the address or name in hand */
	size_t covering_count;
};

static struct pk_text_key name_key(uint32_t number, const struct pk_dest *dest)
{
	size_t len = strnlen(dest->name, PK_TEXT_MAX - 1);
	char backwards[PK_TEXT_MAX];

	for (size_t i = 0; i < len; i++)
		backwards[i] = dest->name[len - 1 - i];
	backwards[len] = dest->wildcard ? '.' : '\0';
	return pk_text_key(number, backwards, len ? len + 1 : 0);
}

static void add_list(struct builder *builder, const struct pk_dests *list, struct pk_access access)
{
	for (size_t i = 0; i < list->count; i++) {
		struct entry *entry = &builder->entries[builder->count++];

		entry->dest = &list->items[i];
		entry->access = access;
		if (entry->dest->name)
			entry->name = name_key(builder->number, entry->dest);
	}
}

static struct pk_access access_on(const struct builder *builder, uint32_t first, uint32_t last)
{
	struct pk_access sum = {};

	for (size_t i = 0; i < builder->covering_count; i++) {
		const struct entry *entry = builder->covering[i];

		if (entry->dest->first_port <= first && last <= entry->dest->last_port) {
			sum.allowed |= entry->access.allowed;
			sum.flags |= entry->access.flags;
		}
	}
	return sum;
}

/* Cuts each range of ports into aligned blocks, which are prefixes. */
static int install_ports(const struct builder *builder, uint64_t set)
{
	for (size_t i = 0; i < builder->covering_count; i++) {
		const struct pk_dest *dest = builder->covering[i]->dest;
		uint32_t size;

		for (uint32_t port = dest->first_port; port <= dest->last_port; port += size) {
			struct pk_port_key key = {.policy = builder->number,
						  .set = set,
						  .port = htons((uint16_t)port)};
			struct pk_access access;

			key.bits = (sizeof(key.policy) + sizeof(key.set)) * 8;
			for (size = 1 << 16; port % size || port + size - 1 > dest->last_port;
			     size /= 2)
				key.bits++;
			access = access_on(builder, port, port + size - 1);
			if (bpf_map_update_elem(builder->sensor->maps.ports, &key, &access,
						BPF_ANY) < 0)
				return -errno;
		}
	}
	return 0;
}

static int install_prefix(struct builder *builder, const struct pk_cidr *cidr)
{
	struct pk_address_key key = {.bits = (uint32_t)sizeof(key.policy) * 8 + cidr->bits,
				     .policy = builder->number};
	uint64_t set;

	memcpy(key.addr, &cidr->addr, sizeof(key.addr));
	set = pk_hash(&key, sizeof(key));
	builder->covering_count = 0;
	for (const struct entry *e = builder->entries; e < builder->entries + builder->count; e++)
		if (!e->dest->name && e->dest->cidr.bits <= cidr->bits &&
		    pk_cidr_contains(&e->dest->cidr, &cidr->addr))
			builder->covering[builder->covering_count++] = e;

	return install_ports(builder, set)
		       ?: bpf_map_update_elem(builder->sensor->maps.addresses, &key, &set, BPF_ANY);
}

static int install_name(struct builder *builder, const struct pk_text_key *key)
{
	static const uint64_t same_in_every_daemon[2] = {};
	struct pk_wire_name name = {};

	name.set = pk_hash_keyed(same_in_every_daemon, key->text,
				 key->bits / 8 - sizeof(key->policy)) |
		   1;
	builder->covering_count = 0;
	for (const struct entry *e = builder->entries; e < builder->entries + builder->count; e++) {
		if (!e->dest->name || !pk_text_key_covers(&e->name, key))
			continue;
		builder->covering[builder->covering_count++] = e;
		name.access.allowed |= e->access.allowed;
	}
	/* A name that is denied on only some ports may still be looked up. */
	name.access.flags = access_on(builder, 0, UINT16_MAX).flags;

	return install_ports(builder, name.set)
		       ?: bpf_map_update_elem(builder->sensor->maps.names, key, &name, BPF_ANY);
}

int pk_lpm_install_network(struct pk_sensor *sensor, uint32_t number,
			   const struct pk_policy *policy)
{
	size_t most = 1 + policy->network.allow.count + policy->network.deny.count +
		      policy->network.metadata.count;
	struct builder builder = {.sensor = sensor, .number = number};
	__autofree const struct entry **covering = NULL;
	__autofree struct entry *entries = NULL;
	struct pk_cidr all_ipv4;
	int r;

	for (size_t i = 0; i < policy->tool_count; i++)
		most += policy->tools[i].network.count;
	builder.entries = entries = calloc(most, sizeof(*entries));
	builder.covering = covering = calloc(most, sizeof(void *));
	if (!entries || !covering)
		return -ENOMEM;

	add_list(&builder, &policy->network.allow, (struct pk_access){.allowed = PK_SCOPE_SANDBOX});
	add_list(&builder, &policy->network.deny, (struct pk_access){.flags = PK_F_LISTED});
	add_list(&builder, &policy->network.metadata, (struct pk_access){.flags = PK_F_METADATA});
	for (size_t i = 0; i < policy->tool_count; i++)
		add_list(&builder, &policy->tools[i].network,
			 (struct pk_access){.allowed = 1U << i});

	/* An entry of its own keeps IPv4 from falling under a short IPv6 prefix. */
	r = pk_cidr_parse("0.0.0.0/0", &all_ipv4) ?: install_prefix(&builder, &all_ipv4);
	for (size_t i = 0; r == 0 && i < builder.count; i++)
		r = entries[i].dest->name ? install_name(&builder, &entries[i].name)
					  : install_prefix(&builder, &entries[i].dest->cidr);
	return r;
}
