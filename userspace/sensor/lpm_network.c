/*
 * The network lists, as tries of addresses, of names and of ports. Each prefix or name pattern has
 * a set of ports that holds only its own entries, and leads on to the set of a wider one. So the
 * tries grow in line with the lists, however those nest.
 */
#include <arpa/inet.h>

#include "base/hash.h"
#include "bpf/decide.h"
#include "sensor/lpm.h"

#define PORTS 65536U

/* Here each budget is one more list. */
#define FIRST_BUDGET 32
#define LISTS (FIRST_BUDGET + PK_BUDGETS_MAX)
#define BIT(list) (UINT64_C(1) << (list))

/* No pattern covers one of another family. */
enum family {
	IPV4,
	IPV6,
	NAME,
};

/* A prefix of an address, or of a name written backwards. The rest is zero. */
struct pattern {
	enum family family;
	uint8_t bytes[PK_TEXT_MAX];
	uint32_t bits;
};

/* One entry of any list. The first with each pattern stands for all that have it. */
struct entry {
	struct pattern pattern;
	const struct pk_dest *dest;
	uint32_t list; /* LISTS for none */

	const struct entry *wider;
	/* Masks of lists, with this pattern or a wider one. */
	uint64_t on_every_port;
	uint64_t on_some_port;
	uint64_t on_every_service; /* port 0 is none */
	uint64_t ranged; /* the narrowest set, from this one on, that has ranges of ports; or 0 */
};

/* Where a list's range of ports begins or ends. */
struct edge {
	uint32_t port;
	uint32_t list;
	int step;
};

struct builder {
	struct pk_sensor *sensor;
	uint32_t number;
	struct edge *edges; /* room for those of all entries */
};

static struct pattern pattern_of(const struct pk_dest *dest)
{
	struct pattern pattern = {.family = NAME};
	size_t len;

	if (!dest->name) {
		pattern.family = pk_addr_is_v4(&dest->cidr.addr) ? IPV4 : IPV6;
		pattern.bits = dest->cidr.bits;
		memcpy(pattern.bytes, &dest->cidr.addr, sizeof(dest->cidr.addr));
		return pattern;
	}
	len = strnlen(dest->name, PK_NAME_MAX - 1);
	for (size_t i = 0; i < len; i++)
		pattern.bytes[i] = (uint8_t)dest->name[len - 1 - i];
	pattern.bytes[len] = len && dest->wildcard ? '.' : '\0';
	pattern.bits = len ? (uint32_t)(len + 1) * 8 : 0;
	return pattern;
}

/* In this order, a pattern comes just before all those that it covers. */
static int compare_entries(const void *left, const void *right)
{
	const struct pattern *a = &((const struct entry *)left)->pattern;
	const struct pattern *b = &((const struct entry *)right)->pattern;

	return (int)a->family - (int)b->family
		       ?: memcmp(a->bytes, b->bytes, sizeof(a->bytes))
		       ?: (int)a->bits - (int)b->bits;
}

static int compare_edges(const void *left, const void *right)
{
	return (int)((const struct edge *)left)->port - (int)((const struct edge *)right)->port;
}

/* `narrow` sorts after `wide`. */
static bool covers(const struct entry *wide, const struct entry *narrow)
{
	if (wide->pattern.family != narrow->pattern.family)
		return false;
	if (wide->pattern.family != NAME)
		return pk_cidr_contains(&wide->dest->cidr, &narrow->dest->cidr.addr);
	return memcmp(wide->pattern.bytes, narrow->pattern.bytes, wide->pattern.bits / 8) == 0;
}

/* Cuts the ports from `port` up to `end` into aligned blocks, which are prefixes. */
static int put_ports(const struct builder *builder, uint64_t set, uint32_t port, uint32_t end,
		     uint64_t lists, uint64_t next)
{
	struct pk_access access = pk_access_of((uint32_t)lists);
	struct pk_port_rule rule = {access.allowed, access.flags, next,
				    .budgets = (uint32_t)(lists >> FIRST_BUDGET)};
	int r = 0;

	for (uint32_t size; r == 0 && port < end; port += size) {
		struct pk_port_key key = {.bits = (sizeof(key.policy) + sizeof(key.set)) * 8,
					  .policy = builder->number,
					  .set = set,
					  .port = htons((uint16_t)port)};

		for (size = PORTS; port % size || port + size > end; size /= 2)
			key.bits++;
		r = bpf_map_update_elem(builder->sensor->maps.ports, &key, &rule, BPF_ANY);
	}
	return r;
}

/* One rule for all ports, and a longer one wherever some ranges add to it. */
static int put_set(const struct builder *builder, uint64_t set, size_t edge_count, uint64_t always,
		   uint64_t next)
{
	uint64_t lists = always, ranges = 0;
	uint32_t from = 0;
	int depth[LISTS] = {};
	int r = always || next ? put_ports(builder, set, 0, PORTS, always, next) : 0;

	qsort(builder->edges, edge_count, sizeof(*builder->edges), compare_edges);
	for (size_t i = 0; r == 0 && i < edge_count; i++) {
		const struct edge *edge = &builder->edges[i];

		depth[edge->list] += edge->step;
		ranges = depth[edge->list] ? ranges | BIT(edge->list) : ranges & ~BIT(edge->list);
		if ((i + 1 < edge_count && edge[1].port == edge->port) ||
		    (always | ranges) == lists)
			continue;
		if (lists != always)
			r = put_ports(builder, set, from, edge->port, lists, next);
		from = edge->port;
		lists = always | ranges;
	}
	return r;
}

static int put_pattern(const struct builder *builder, const struct entry *entry, uint64_t set)
{
	const struct pattern *pattern = &entry->pattern;
	struct pk_address_key address = {.bits = sizeof(address.policy) * 8 + pattern->bits,
					 .policy = builder->number};
	struct pk_text_key text =
		pk_text_key(builder->number, (const char *)pattern->bytes, pattern->bits / 8);
	struct pk_wire_name name = {set, pk_access_of((uint32_t)entry->on_some_port)};

	if (pattern->family != NAME) {
		memcpy(address.addr, pattern->bytes, sizeof(address.addr));
		return bpf_map_update_elem(builder->sensor->maps.addresses, &address, &set,
					   BPF_ANY);
	}
	/* A name that is denied on only some ports may still be looked up. */
	name.access.flags = pk_access_of((uint32_t)entry->on_every_service).flags;
	return bpf_map_update_elem(builder->sensor->maps.names, &text, &name, BPF_ANY);
}

/* A name's set is the same in every daemon, so that a grant which lacks its name can outlive one.
 */
static uint64_t set_of(const struct pattern *pattern)
{
	if (pattern->family != NAME)
		return pk_hash_keyed((uint64_t[2]){1, pattern->bits}, pattern->bytes,
				     sizeof(struct pk_addr)) |
		       1;
	return pk_hash_keyed((uint64_t[2]){}, pattern->bytes, pattern->bits / 8) | 1;
}

/* The entries from `first` up to `end` have one pattern. */
static int install(const struct builder *builder, struct entry *first, const struct entry *end)
{
	const struct entry *wider = first->wider ?: &(const struct entry){};
	uint64_t set = set_of(&first->pattern);
	struct edge *edge = builder->edges;

	first->on_every_port = wider->on_every_port;
	first->on_every_service = wider->on_every_service;
	first->on_some_port = wider->on_some_port;
	for (const struct entry *entry = first; entry < end; entry++) {
		const struct pk_dest *dest = entry->dest;

		if (entry->list == LISTS)
			continue;
		first->on_some_port |= BIT(entry->list);
		first->on_every_service |= pk_dest_has_ports(dest) ? 0 : BIT(entry->list);
		if (!dest->first_port) {
			first->on_every_port |= BIT(entry->list);
			continue;
		}
		*edge++ = (struct edge){dest->first_port, entry->list, 1};
		*edge++ = (struct edge){dest->last_port + 1U, entry->list, -1};
	}
	first->ranged = edge > builder->edges ? set : wider->ranged;
	return put_set(builder, set, (size_t)(edge - builder->edges), first->on_every_port,
		       wider->ranged)
		       ?: put_pattern(builder, first, set);
}

static const struct pk_dests *dests_of(const struct pk_policy *policy, uint32_t list)
{
	static const struct pk_dests none = {};

	if (list >= FIRST_BUDGET)
		return &policy->budgets[list - FIRST_BUDGET].dests;
	return list < PK_LISTS ? pk_policy_dests(policy, list) : &none;
}

static int install_lists(struct pk_sensor *sensor, uint32_t number, const struct pk_policy *policy)
{
	struct builder builder = {.sensor = sensor, .number = number};
	__autofree struct entry *entries = NULL;
	__autofree struct edge *edges = NULL;
	const struct entry *wider = NULL;
	struct pk_dest all_ipv4 = {};
	struct entry *end;
	size_t count = 1;
	int r;

	for (uint32_t list = 0; list < LISTS; list++)
		count += dests_of(policy, list)->count;
	end = entries = calloc(count, sizeof(*entries));
	builder.edges = edges = calloc(2 * count, sizeof(*edges));
	if (!entries || !edges)
		return -ENOMEM;

	/* An entry of its own keeps IPv4 from falling under a short IPv6 prefix. */
	r = pk_cidr_parse("0.0.0.0/0", &all_ipv4.cidr);
	*end++ = (struct entry){pattern_of(&all_ipv4), &all_ipv4, .list = LISTS};
	for (uint32_t list = 0; list < LISTS; list++) {
		const struct pk_dests *dests = dests_of(policy, list);

		for (size_t i = 0; i < dests->count; i++) {
			const struct pk_dest *dest = &dests->items[i];

			if (!(number & PK_AS_WRITTEN) || !(dest->name || dest->from_hosts))
				*end++ = (struct entry){pattern_of(dest), dest, .list = list};
		}
	}
	qsort(entries, (size_t)(end - entries), sizeof(*entries), compare_entries);

	for (struct entry *first = entries, *next = first; r == 0 && first < end; first = next) {
		while (next < end && compare_entries(first, next) == 0)
			next++;
		while (wider && !covers(wider, first))
			wider = wider->wider;
		first->wider = wider;
		wider = first;
		r = install(&builder, first, next);
	}
	return r;
}

int pk_lpm_install_network(struct pk_sensor *sensor, uint32_t number,
			   const struct pk_policy *policy)
{
	int r = install_lists(sensor, number, policy);

	return r || !policy->network.has_hosts
		       ? r
		       : install_lists(sensor, number | PK_AS_WRITTEN, policy);
}
