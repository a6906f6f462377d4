#include "base/text.h"
#include "policy/sections.h"
#include "policy/suffix.h"

static const char *const cloud_metadata[] = {
	"169.254.169.254",    /* most clouds */
	"fd00:ec2::254",      /* AWS */
	"169.254.170.2",      /* AWS ECS task credentials */
	"169.254.170.23",     /* AWS EKS pod identity */
	"fd00:ec2::23",	      /* the same */
	"fd20:ce::254",	      /* Google Cloud */
	"168.63.129.16",      /* Azure's WireServer */
	"100.100.100.200",    /* Alibaba Cloud */
	"169.254.0.23",	      /* Tencent Cloud */
	"fd00:c1::a9fe:a9fe", /* Oracle Cloud */
	"fe80::a9fe:a9fe",    /* OpenStack */
	"169.254.42.42",      /* Scaleway */
	"fd00:42::42",	      /* the same */
	"fd00:a9fe:a9fe::1",  /* Akamai (Linode) */
	"192.0.0.192",	      /* Oracle's older cloud */
	"fd00:100::100:200",  /* Alibaba Cloud */
	"100.96.0.96",	      /* Volcengine */
};

int pk_network_add_metadata(struct pk_doc_reader *reader)
{
	struct pk_dests *metadata = &reader->policy->network.metadata;
	size_t count = ARRAY_SIZE(cloud_metadata);
	struct pk_dest *all = PK_ARENA_NEW(reader->arena, struct pk_dest, count + metadata->count);

	if (!all)
		return pk_read_no_memory(reader);
	for (size_t i = 0; i < count; i++) {
		all[i] = (struct pk_dest){.text = cloud_metadata[i], .last_port = UINT16_MAX};
		pk_cidr_parse(cloud_metadata[i], &all[i].cidr);
	}
	for (size_t i = 0; i < metadata->count; i++)
		all[count++] = metadata->items[i];
	*metadata = (struct pk_dests){all, count};
	return 0;
}

/* "*" is for the names of the world, and a wildcard under localhost has a row for its domain. */
static bool stands_for(const struct pk_dest *dest, const char *name, const struct pk_addr *addr)
{
	if (!dest->name || (!*dest->name && pk_addr_is_loopback(addr)))
		return false;
	if (dest->wildcard && pk_addr_is_loopback(addr) && pk_streq(dest->name, name))
		return pk_streq(strrchr(name, '.') ? strrchr(name, '.') + 1 : name, "localhost");
	return pk_dests_cover_name(&(struct pk_dests){(struct pk_dest *)dest, 1}, name);
}

static int add_hosts(struct pk_doc_reader *reader, struct pk_dests *list)
{
	const struct pk_link_table *hosts = &reader->policy->links.of[PK_LINK_HOST];
	__autobuf struct pk_buf all = {};

	if (!hosts->count || !list->count)
		return 0;
	pk_buf_append(&all, list->items, list->count * sizeof(*list->items));
	for (const struct pk_link *host = hosts->items; host < hosts->items + hosts->count;
	     host++) {
		for (size_t i = 0; i < host->targets.count; i++) {
			struct pk_cidr cidr = {.bits = 128};

			if (pk_addr_parse(host->targets.items[i], &cidr.addr) < 0)
				continue;
			for (const struct pk_dest *dest = list->items;
			     dest < list->items + list->count; dest++) {
				struct pk_dest address = {
					dest->text,	 NULL, false, cidr, dest->first_port,
					dest->last_port, true};

				if (stands_for(dest, host->name, &cidr.addr) &&
				    all.len < 2 * PK_DESTS_MAX * sizeof(address))
					pk_buf_append(&all, &address, sizeof(address));
			}
		}
	}
	reader->policy->network.has_hosts |= all.len > list->count * sizeof(*list->items);
	list->count = all.len / sizeof(*list->items);
	list->items = pk_read_keep(reader, &all);
	return list->items ? 0 : pk_read_no_memory(reader);
}

int pk_network_add_hosts(struct pk_doc_reader *reader)
{
	struct pk_policy *policy = reader->policy;
	int r = add_hosts(reader, &policy->network.allow)
			?: add_hosts(reader, &policy->network.deny);

	for (size_t i = 0; r == 0 && i < policy->tool_count; i++)
		r = add_hosts(reader, &policy->tools[i].network);
	for (size_t i = 0; r == 0 && i < policy->budget_count; i++)
		r = add_hosts(reader, &policy->budgets[i].dests);
	return r;
}

static bool has_port(const struct pk_dest *dest, uint16_t port)
{
	return dest->first_port <= port && port <= dest->last_port;
}

bool pk_policy_reads_server_names(const struct pk_policy *policy)
{
	enum pk_server_names mode = policy->network.server_names;

	for (enum pk_dest_list list = 0; mode != PK_SERVER_NAMES_OFF && list <= PK_LIST_ALLOW;
	     list++) {
		const struct pk_dests *dests = pk_policy_dests(policy, list);

		for (size_t i = 0; i < dests->count; i++)
			if (dests->items[i].name && (mode != PK_SERVER_NAMES_WEB ||
						     has_port(&dests->items[i], PK_HTTP_PORT) ||
						     has_port(&dests->items[i], PK_HTTPS_PORT)))
				return true;
	}
	return false;
}

static int warn_if_broad(struct pk_doc_reader *reader, const struct pk_node *node,
			 const struct pk_dest *dest)
{
	static const char *const dangers[] = {
		[PK_SUFFIX_PUBLIC] = "a whole public suffix, where anyone can register a name",
		[PK_SUFFIX_HOSTED] = "a domain where anyone can host",
	};
	const char *danger = "every name";

	if (!dest->wildcard)
		return 0;
	if (*dest->name)
		danger = dangers[pk_suffix_classify(dest->name)];
	if (!danger)
		return 0;
	return pk_read_warn(reader, node, "\"%s\" allows %s, so data can leave to a stranger",
			    dest->text, danger);
}

int pk_read_allowed(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	const struct pk_node *item = node->first ?: node;
	const struct pk_dests *dests = target;
	int r = pk_read_dests(reader, node, target);

	for (size_t i = 0; !r && i < dests->count; i++, item = item->next)
		r = warn_if_broad(reader, item, &dests->items[i]);
	return r;
}

static int read_address(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	const struct pk_dest *dest = target;
	int r = pk_read_dest(reader, node, target);

	return r || !dest->name ? r : pk_read_mismatch(reader, node, "an address or a CIDR");
}

static int read_metadata(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_dests *dests = target;

	return pk_read_list(reader, node, read_address, sizeof(*dests->items), &dests->items,
			    &dests->count);
}

static int read_resolver(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	if (node->type != PK_NODE_STRING || pk_endpoint_parse(node->text, PK_DNS_PORT, target) < 0)
		return pk_read_mismatch(reader, node,
					"a resolver's \"ADDRESS\" or \"ADDRESS:PORT\"");
	return 0;
}

static int read_resolvers(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_policy *policy = target;
	struct pk_endpoint *resolvers;
	size_t count;
	int r = pk_read_list(reader, node, read_resolver, sizeof(*resolvers), &resolvers, &count);

	if (r < 0)
		return r;
	if (count > PK_RESOLVERS_MAX)
		return pk_read_fail(reader, node, "%zu resolvers are more than the limit of %d",
				    count, PK_RESOLVERS_MAX);
	for (size_t i = 0; i < count; i++)
		policy->network.resolvers[i] = resolvers[i];
	policy->network.resolver_count = count;
	return 0;
}

static int read_loopback(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	static const char *const names[] = {
		[PK_LOOPBACK_OWN] = "own",
		[PK_LOOPBACK_ANY] = "any",
		[PK_LOOPBACK_NONE] = "none",
		[PK_LOOPBACK_POD] = "pod",
	};
	int r = pk_read_choice(reader, node, "loopback mode", names, ARRAY_SIZE(names));

	if (r < 0)
		return r;
	*(enum pk_loopback *)target = (enum pk_loopback)r;
	return 0;
}

static int read_server_names(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	static const char *const names[] = {
		[PK_SERVER_NAMES_OFF] = "off",
		[PK_SERVER_NAMES_CHECK] = "check",
		[PK_SERVER_NAMES_REQUIRE] = "require",
	};
	int r = pk_read_choice(reader, node, "mode for server names", names, ARRAY_SIZE(names));

	if (r < 0)
		return r;
	*(enum pk_server_names *)target = (enum pk_server_names)r;
	return 0;
}

int pk_read_network(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	static const struct pk_key keys[] = {
		{"allow", pk_read_allowed, offsetof(struct pk_policy, network.allow)},
		{"deny", pk_read_dests, offsetof(struct pk_policy, network.deny)},
		{"metadata", read_metadata, offsetof(struct pk_policy, network.metadata)},
		{"resolvers", read_resolvers, 0},
		{"loopback", read_loopback, offsetof(struct pk_policy, network.loopback)},
		{"server_names", read_server_names,
		 offsetof(struct pk_policy, network.server_names)},
		{"packet_sockets", pk_read_bool,
		 offsetof(struct pk_policy, network.packet_sockets)},
		{},
	};

	return pk_read_object(reader, node, keys, target);
}
