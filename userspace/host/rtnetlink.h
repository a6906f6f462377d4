/* The interfaces and addresses of the calling thread's network namespace. Each call may wait. */
#pragma once

#include <net/if.h>

#include "base/addr.h"
#include "base/buf.h"

#define PK_NETNS_HERE (-1)

struct pk_netdev {
	uint32_t index;
	uint32_t flags;	 /* IFF_* */
	uint32_t master; /* its bridge, or 0 */
	uint32_t peer;	 /* the other end of a veth, which is in the namespace with the id: */
	int32_t peer_netns;
	bool is_ethernet;
	char name[IF_NAMESIZE];
	char kind[16]; /* "veth", "tun"; empty for hardware */
};

/* Appends a struct pk_netdev for each. */
int pk_rtnetlink_links(struct pk_buf *links);
/* Appends a struct pk_cidr for each address of an interface, with the length of its subnet. */
int pk_rtnetlink_addresses(int32_t netns_id, uint32_t index, struct pk_buf *addresses);
/* The id that another namespace has in this one. -ENOENT: no listed link leads there. */
int pk_rtnetlink_netns_id(int netns);

#define pk_netdevs_for_each(link, links)                                             \
	for (const struct pk_netdev *link = (const struct pk_netdev *)(links)->data; \
	     (links)->len && (const char *)link < (links)->data + (links)->len; link++)
