#include "host/rtnetlink.h"

#include <libmnl/libmnl.h>
#include <linux/net_namespace.h>
#include <linux/rtnetlink.h>
#include <net/if_arp.h>
#include <string.h>

#include "base/text.h"

#define REQUEST_MAX 128
#define REPLY_MAX 32768
/* The kernel says so if a list changed while it was being read. */
#define ATTEMPTS 8

PK_DEFINE_CLEANUP(struct mnl_socket *, mnl_socket_close)

struct reading {
	struct pk_buf *out;
	uint32_t index;
};

static struct nlmsghdr *begin(void *room, uint16_t type, uint16_t flags, size_t header_size)
{
	struct nlmsghdr *request = mnl_nlmsg_put_header(room);

	request->nlmsg_type = type;
	request->nlmsg_flags = NLM_F_REQUEST | flags;
	mnl_nlmsg_put_extra_header(request, header_size);
	return request;
}

static int ask_once(const struct nlmsghdr *request, mnl_cb_t take, struct reading *reading)
{
	__cleanup(mnl_socket_closep) struct mnl_socket *sock =
		mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	__autofree char *reply = malloc(REPLY_MAX);
	int r = MNL_CB_OK;

	if (!sock || !reply ||
	    mnl_socket_setsockopt(sock, NETLINK_GET_STRICT_CHK, &(int){true}, sizeof(int)) < 0 ||
	    mnl_socket_sendto(sock, request, request->nlmsg_len) < 0)
		return -errno;
	while (r == MNL_CB_OK) {
		ssize_t len = mnl_socket_recvfrom(sock, reply, REPLY_MAX);

		r = len < 0 ? MNL_CB_ERROR : mnl_cb_run(reply, (size_t)len, 0, 0, take, reading);
	}
	return r == MNL_CB_ERROR ? -errno : reading->out->failed ? -ENOMEM : 0;
}

static int ask(const struct nlmsghdr *request, mnl_cb_t take, struct reading reading)
{
	size_t before = reading.out->len;
	int r = ask_once(request, take, &reading);

	for (int i = 1; r == -EINTR && i < ATTEMPTS; i++) {
		if (reading.out->len > before)
			pk_buf_truncate(reading.out, before);
		r = ask_once(request, take, &reading);
	}
	return r;
}

struct search {
	uint16_t type;
	const struct nlattr *found;
};

static int consider(const struct nlattr *attr, void *context)
{
	struct search *search = context;

	if (mnl_attr_get_type(attr) == search->type)
		search->found = attr;
	return MNL_CB_OK;
}

static const struct nlattr *member(const struct nlmsghdr *message, unsigned int header_size,
				   uint16_t type)
{
	struct search search = {type, NULL};

	mnl_attr_parse(message, header_size, consider, &search);
	return search.found;
}

static uint32_t number_or(const struct nlattr *attr, uint32_t otherwise)
{
	return attr ? mnl_attr_get_u32(attr) : otherwise;
}

static int take_link(const struct nlmsghdr *message, void *context)
{
	const struct ifinfomsg *info = mnl_nlmsg_get_payload(message);
	const struct nlattr *name = member(message, sizeof(*info), IFLA_IFNAME);
	const struct nlattr *details = member(message, sizeof(*info), IFLA_LINKINFO);
	struct search kind = {IFLA_INFO_KIND, NULL};
	struct pk_netdev link = {
		.index = (uint32_t)info->ifi_index,
		.flags = info->ifi_flags,
		.master = number_or(member(message, sizeof(*info), IFLA_MASTER), 0),
		.peer = number_or(member(message, sizeof(*info), IFLA_LINK), 0),
		.peer_netns = (int32_t)number_or(member(message, sizeof(*info), IFLA_LINK_NETNSID),
						 (uint32_t)PK_NETNS_HERE),
		.is_ethernet = info->ifi_type == ARPHRD_ETHER,
	};

	if (details)
		mnl_attr_parse_nested(details, consider, &kind);
	pk_text_copy(link.name, sizeof(link.name), name ? mnl_attr_get_str(name) : "");
	pk_text_copy(link.kind, sizeof(link.kind), kind.found ? mnl_attr_get_str(kind.found) : "");
	pk_buf_append(((struct reading *)context)->out, &link, sizeof(link));
	return MNL_CB_OK;
}

int pk_rtnetlink_links(struct pk_buf *links)
{
	_Alignas(struct nlmsghdr) char room[REQUEST_MAX] = {};
	struct nlmsghdr *request = begin(room, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));

	mnl_attr_put_u32(request, IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
	return ask(request, take_link, (struct reading){.out = links});
}

static int take_address(const struct nlmsghdr *message, void *context)
{
	const struct ifaddrmsg *info = mnl_nlmsg_get_payload(message);
	const struct nlattr *address = member(message, sizeof(*info), IFA_LOCAL)
					       ?: member(message, sizeof(*info), IFA_ADDRESS);
	struct pk_cidr cidr = {.addr.bytes = {[10] = 0xff, 0xff}, .bits = info->ifa_prefixlen};
	size_t at = info->ifa_family == AF_INET ? PK_ADDR_V4_BITS / 8 : 0;
	struct reading *reading = context;

	if (!address || info->ifa_index != reading->index ||
	    mnl_attr_get_payload_len(address) != sizeof(cidr.addr) - at)
		return MNL_CB_OK;
	memcpy(cidr.addr.bytes + at, mnl_attr_get_payload(address), sizeof(cidr.addr) - at);
	cidr.bits += (uint8_t)(at * 8);
	pk_buf_append(reading->out, &cidr, sizeof(cidr));
	return MNL_CB_OK;
}

int pk_rtnetlink_addresses(int32_t netns_id, uint32_t index, struct pk_buf *addresses)
{
	_Alignas(struct nlmsghdr) char room[REQUEST_MAX] = {};
	struct nlmsghdr *request = begin(room, RTM_GETADDR, NLM_F_DUMP, sizeof(struct ifaddrmsg));

	if (netns_id != PK_NETNS_HERE)
		mnl_attr_put_u32(request, IFA_TARGET_NETNSID, (uint32_t)netns_id);
	return ask(request, take_address, (struct reading){addresses, index});
}

static int take_id(const struct nlmsghdr *message, void *context)
{
	uint32_t id = number_or(member(message, sizeof(struct rtgenmsg), NETNSA_NSID),
				(uint32_t)NETNSA_NSID_NOT_ASSIGNED);

	pk_buf_append(((struct reading *)context)->out, &id, sizeof(id));
	return MNL_CB_STOP;
}

int pk_rtnetlink_netns_id(int netns)
{
	_Alignas(struct nlmsghdr) char room[REQUEST_MAX] = {};
	struct nlmsghdr *request = begin(room, RTM_GETNSID, 0, sizeof(struct rtgenmsg));
	__autobuf struct pk_buf id = {};
	int r;

	mnl_attr_put_u32(request, NETNSA_FD, (uint32_t)netns);
	r = ask(request, take_id, (struct reading){.out = &id});
	return r ?: !id.len || *(int32_t *)id.data < 0 ? -ENOENT : *(int32_t *)id.data;
}
