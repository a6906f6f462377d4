#include "host/interface.h"

#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "host/cgroup.h"
#include "host/netns.h"
#include "host/proc.h"

#define CANNOT_LIST "cannot list the network interfaces"

static bool is_link_local(const struct pk_addr *addr)
{
	return addr->bytes[0] == 0xfe && (addr->bytes[1] & 0xc0) == 0x80;
}

/* Takes those of one family. With `exact`, each stands for itself, and otherwise for its subnet. */
static int add_sources(struct pk_interface *interface, const struct pk_buf *addresses, bool v4,
		       bool exact)
{
	const struct pk_cidr *all = (const struct pk_cidr *)addresses->data;
	int added = 0;

	for (size_t i = 0; i < addresses->len / sizeof(*all); i++) {
		if (pk_addr_is_v4(&all[i].addr) != v4 || is_link_local(&all[i].addr) ||
		    (!exact && all[i].bits == 128))
			continue;
		if (interface->source_count == PK_SOURCES_MAX)
			return -E2BIG;
		interface->sources[interface->source_count++] =
			(struct pk_cidr){all[i].addr, exact ? 128 : all[i].bits};
		added++;
	}
	if (v4 && added)
		interface->learns_v4 = !exact;
	return added;
}

/* For each family, the first of these that has any: its own addresses; the link's subnets; the
 * private ranges, to which no reply leaves the site. */
static int find_sources(const struct pk_netdev *link, struct pk_interface *interface)
{
	static const char *const ranges[] = {"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16",
					     "fc00::/7"};
	__autobuf struct pk_buf own = {}, subnets = {}, private = {};
	int r = pk_rtnetlink_addresses(PK_NETNS_HERE, link->master ?: link->index, &subnets);
	struct pk_cidr range;

	if (r == 0 && pk_streq(link->kind, "veth"))
		r = pk_rtnetlink_addresses(link->peer_netns, link->peer, &own);
	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
		if (pk_cidr_parse(ranges[i], &range) == 0)
			pk_buf_append(&private, &range, sizeof(range));
	for (int v4 = true; r >= 0 && v4 >= 0; v4--)
		r = add_sources(interface, &own, v4, true)
			    ?: add_sources(interface, &subnets, v4, false)
				       ?: add_sources(interface, &private, v4, false);
	return MIN(r, 0);
}

/* In the calling thread's namespace. */
static int describe(const struct pk_netdev *link, struct pk_interface *interface,
		    struct pk_error *error)
{
	__autoclose int netns = pk_netns_open_own();
	int r = netns < 0 ? netns : interface->source_count ? 0 : find_sources(link, interface);

	if (r == -E2BIG)
		return pk_fail(error, r, "there are more than %d addresses behind %s",
			       PK_SOURCES_MAX, link->name);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot read the addresses behind %s", link->name);
	interface->key = (struct pk_interface_key){pk_netns_inode(netns), link->index};
	memcpy(interface->name, link->name, sizeof(interface->name));
	return 0;
}

static bool is_tap(const struct pk_netdev *link)
{
	return link->is_ethernet && pk_streq(link->kind, "tun");
}

int pk_interface_find(const char *name, struct pk_interface *interface, struct pk_error *error)
{
	__autobuf struct pk_buf links = {};
	int r = pk_rtnetlink_links(&links);

	if (r < 0)
		return pk_fail_errno(error, r, CANNOT_LIST);
	pk_netdevs_for_each(link, &links)
	{
		if (!pk_streq(link->name, name))
			continue;
		if (!is_tap(link) && !pk_streq(link->kind, "veth"))
			return pk_fail(error, -EINVAL, "%s is neither a veth nor a tap", name);
		return describe(link, interface, error);
	}
	return pk_fail(error, -ENODEV, "the daemon's network namespace has no interface called %s",
		       name);
}

/* -ENOENT: the veth's other end is not in the namespace `host`. */
static int add_host_end(int host, int netns, const struct pk_netdev *inner,
			struct pk_buf *interfaces, struct pk_error *error)
{
	__netns_visit int visit = pk_netns_enter(host);
	struct pk_interface interface = {.is_up = inner->flags & IFF_UP};
	__autobuf struct pk_buf links = {};
	int id = visit < 0 ? visit : pk_rtnetlink_links(&links) ?: pk_rtnetlink_netns_id(netns);
	int r = -ENOENT;

	if (id < 0)
		return pk_fail_errno(error, id, CANNOT_LIST);
	pk_netdevs_for_each(link, &links) if (link->index == inner->peer &&
					      link->peer == inner->index && link->peer_netns == id)
		r = describe(link, &interface, error);
	if (r == 0)
		pk_buf_append(interfaces, &interface, sizeof(interface));
	return interfaces->failed ? pk_fail(error, -ENOMEM, "out of memory") : r;
}

static int list_links_in(int netns, struct pk_buf *links)
{
	__netns_visit int visit = pk_netns_enter(netns);

	return visit < 0 ? visit : pk_rtnetlink_links(links);
}

/* Beside a veth, a tap leads inward, to a virtual machine. Alone, it leads to a helper outside. */
static int add_ways_out(const int hosts[2], int netns, struct pk_buf *interfaces,
			struct pk_error *error)
{
	__autobuf struct pk_buf links = {};
	int r = list_links_in(netns, &links);
	bool has_veth = false;

	if (r < 0)
		return pk_fail_errno(error, r, CANNOT_LIST);
	pk_netdevs_for_each(link, &links) has_veth |= pk_streq(link->kind, "veth");
	pk_netdevs_for_each(link, &links)
	{
		bool is_veth = pk_streq(link->kind, "veth");

		if (!is_veth && (link->flags & IFF_LOOPBACK || !(link->flags & IFF_UP) ||
				 (has_veth && (is_tap(link) || pk_streq(link->kind, "bridge")))))
			continue;
		r = -ENOENT;
		for (size_t i = 0; is_veth && r == -ENOENT && i < 2; i++)
			r = hosts[i] < 0 ? r
					 : add_host_end(hosts[i], netns, link, interfaces, error);
		if (r == -ENOENT)
			return pk_fail(error, -EOPNOTSUPP,
				       "its interface %s is no veth to the host, so its traffic "
				       "cannot be gated",
				       link->name);
		if (r < 0)
			return r;
	}
	return 0;
}

static bool is_new(struct pk_buf *seen, int netns)
{
	uint32_t inode = pk_netns_inode(netns);

	for (size_t at = 0; at < seen->len; at += sizeof(inode))
		if (memcmp(seen->data + at, &inode, sizeof(inode)) == 0)
			return false;
	pk_buf_append(seen, &inode, sizeof(inode));
	return true;
}

/* A process in the host's own namespace has only sockets, which the cgroup's gate sees. */
int pk_interfaces_find_behind(const struct pk_buf *pids, uint32_t shim, struct pk_buf *interfaces,
			      struct pk_error *error)
{
	__autoclose int shims = shim ? pk_proc_open(shim, "ns/net", O_RDONLY) : -1;
	__autoclose int ours = pk_netns_open_own();
	__autobuf struct pk_buf seen = {};
	int r = 0;

	is_new(&seen, shims);
	is_new(&seen, ours);
	for (size_t i = 0; r == 0 && i < pk_pids_count(pids); i++) {
		__autoclose int netns = pk_proc_open(pk_pids_at(pids, i), "ns/net", O_RDONLY);

		if (netns < 0 && !pk_proc_is_gone(netns))
			r = pk_fail_errno(error, netns, "cannot open its network namespace");
		else if (netns >= 0 && is_new(&seen, netns))
			r = add_ways_out((int[]){shims, ours}, netns, interfaces, error);
	}
	return r;
}
