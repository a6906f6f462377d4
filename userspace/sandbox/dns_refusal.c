#include "sandbox/dns_refusal.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include "base/fs.h"
#include "base/text.h"
#include "host/netns.h"
#include "host/proc.h"
#include "sensor/decode.h"

/* Answering costs us more than asking costs the sandbox: a thousand at once, and a second. */
#define COST PK_MSEC
#define BURST PK_SEC
#define WAITING_MAX (1024 * sizeof(struct pk_dns_record))

#define DNS_RECURSION_DESIRED 0x0100
#define DNS_NO_SUCH_NAME 0x8483 /* a reply, with authority, recursion available, NXDOMAIN */

union socket_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static union socket_address address_of(const struct pk_peer *peer)
{
	struct pk_endpoint endpoint = pk_decode_peer(peer);
	union socket_address address = {};

	if (pk_addr_is_v4(&endpoint.addr)) {
		address.v4.sin_family = AF_INET;
		address.v4.sin_addr.s_addr = peer->addr[3];
	} else {
		address.v6.sin6_family = AF_INET6;
		memcpy(&address.v6.sin6_addr, peer->addr, sizeof(peer->addr));
	}
	return address;
}

static uint32_t add_words(uint32_t sum, const void *data, size_t len)
{
	const uint8_t *bytes = data;

	for (size_t i = 0; i < len; i++)
		sum += (uint32_t)bytes[i] << (i % 2 ? 0 : 8);
	return sum;
}

/* The prefix of a mapped address adds 0xffff, which changes nothing: one sum serves both families.
 */
static uint16_t checksum(const struct pk_peer *from, const struct pk_peer *to, uint8_t protocol,
			 const void *segment, size_t len)
{
	uint32_t sum = add_words(protocol + (uint32_t)len, segment, len);

	sum = add_words(add_words(sum, from->addr, sizeof(from->addr)), to->addr, sizeof(to->addr));
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return htons((uint16_t)~sum) ?: 0xffff;
}

static int send_packet(const struct pk_peer *from, const struct pk_peer *to, uint8_t protocol,
		       void *segment, size_t len)
{
	union socket_address address = address_of(to);
	__autoclose int fd = socket(address.any.sa_family, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW);
	struct iphdr v4 = {.version = IPVERSION,
			   .ihl = sizeof(v4) / 4,
			   .ttl = IPDEFTTL,
			   .protocol = protocol,
			   .saddr = from->addr[3],
			   .daddr = to->addr[3]};
	struct ip6_hdr v6 = {.ip6_flow = htonl(6U << 28),
			     .ip6_plen = htons((uint16_t)len),
			     .ip6_nxt = protocol,
			     .ip6_hlim = IPDEFTTL};
	struct iovec parts[] = {{&v4, sizeof(v4)}, {segment, len}};
	struct msghdr message = {.msg_name = &address,
				 .msg_namelen = sizeof(address),
				 .msg_iov = parts,
				 .msg_iovlen = ARRAY_SIZE(parts)};

	if (address.any.sa_family == AF_INET6) {
		memcpy(&v6.ip6_src, from->addr, sizeof(from->addr));
		memcpy(&v6.ip6_dst, to->addr, sizeof(to->addr));
		parts[0] = (struct iovec){&v6, sizeof(v6)};
	}
	return fd < 0 || sendmsg(fd, &message, MSG_DONTWAIT) < 0 ? -errno : 0;
}

static int send_reset(const struct pk_peer *from, const struct pk_peer *to, uint32_t seq)
{
	struct tcphdr tcp = {.source = htons(from->port),
			     .dest = htons(to->port),
			     .seq = seq,
			     .doff = sizeof(tcp) / 4,
			     .rst = 1};

	tcp.check = checksum(from, to, IPPROTO_TCP, &tcp, sizeof(tcp));
	return send_packet(from, to, IPPROTO_TCP, &tcp, sizeof(tcp));
}

static int send_no_such_name(const struct pk_dns_record *lookup)
{
	const struct pk_query *query = &lookup->query;
	struct {
		struct udphdr udp;
		uint16_t id, flags, questions, answers[3];
		uint8_t question[PK_TEXT_MAX + 8];
	} reply = {
		.udp = {.source = htons(query->dest.port), .dest = htons(query->source.port)},
		.id = query->id,
		.flags = htons((uint16_t)(DNS_NO_SUCH_NAME |
					  (ntohs(query->flags) & DNS_RECURSION_DESIRED))),
		.questions = htons(1),
	};
	uint8_t *cursor = reply.question;
	char name[PK_TEXT_MAX];
	size_t len;

	pk_text_copy(name, sizeof(name), lookup->name);
	for (const char *label = name; *label; label += len + !!label[len]) {
		len = strcspn(label, ".");
		*cursor = (uint8_t)len;
		cursor = mempcpy(cursor + 1, label, len);
	}
	cursor = mempcpy(cursor + 1, &query->type, sizeof(query->type));
	cursor = mempcpy(cursor, &query->class, sizeof(query->class));

	len = (size_t)(cursor - (uint8_t *)&reply);
	reply.udp.len = htons((uint16_t)len);
	reply.udp.check = checksum(&query->dest, &query->source, IPPROTO_UDP, &reply, len);
	return send_packet(&query->dest, &query->source, IPPROTO_UDP, &reply, len);
}

static int refuse(const struct pk_dns_record *lookup)
{
	const struct pk_query *query = &lookup->query;
	union socket_address asker = address_of(&query->source);
	__autoclose int probe = socket(asker.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	/* With a forged source, our answer would carry the name out. Only a local address binds. */
	if (probe < 0 || bind(probe, &asker.any, sizeof(asker)) < 0)
		return -errno;
	if (lookup->head.fact.net.protocol == IPPROTO_UDP)
		return send_no_such_name(lookup);
	send_reset(&query->source, &query->dest, query->seq);
	return send_reset(&query->dest, &query->source, query->ack_seq);
}

static int send_refusal(const struct pk_dns_record *lookup)
{
	__autoclose int netns = pk_netns_open_own();
	__netns_visit int visit = -1;

	if (pk_netns_inode(netns) == lookup->query.netns)
		return refuse(lookup);
	pk_closep(&netns);
	netns = pk_proc_open(lookup->head.fact.pid, "ns/net", O_RDONLY);
	visit = pk_netns_inode(netns) == lookup->query.netns ? pk_netns_enter(netns) : -ESRCH;
	return visit < 0 ? visit : refuse(lookup);
}

struct refusals {
	struct pk_sandbox_job base;
	struct pk_buf lookups;
};

/* An answer that fails costs nothing but time: the lookup was held back, and times out. */
static void send_all(struct pk_job *job)
{
	const struct pk_buf *lookups = &((struct refusals *)job)->lookups;

	for (size_t at = 0; at < lookups->len; at += sizeof(struct pk_dns_record))
		send_refusal((const struct pk_dns_record *)(lookups->data + at));
}

static void on_sent(struct pk_job *job);

static void send_waiting(struct pk_sandbox *sandbox)
{
	static const struct pk_job_type type = {.work = send_all, .done = on_sent};
	struct refusals *job =
		sandbox->to_refuse.len && !sandbox->refusal ? malloc(sizeof(*job)) : NULL;

	if (!job)
		return;
	job->lookups = PK_TAKE(sandbox->to_refuse, (struct pk_buf){});
	sandbox->refusal = pk_sandbox_submit(sandbox, &job->base, &type);
}

static void on_sent(struct pk_job *job)
{
	struct refusals *refusals = (struct refusals *)job;

	refusals->base.sandbox->refusal = NULL;
	send_waiting(refusals->base.sandbox);
	pk_buf_release(&refusals->lookups);
	pk_sandbox_job_free(&refusals->base);
}

/* Only a record that comes from the reading of a query has what it takes to answer one. */
void pk_refusal_answer(struct pk_sandbox *sandbox, const struct pk_wire_record *record, size_t size)
{
	uint64_t *paid_until = &sandbox->now.refusals_until;
	const struct pk_fact *fact = &record->fact;
	uint64_t now;

	if (!(fact->flags & PK_F_PREVENTED) || size != sizeof(struct pk_dns_record) ||
	    !((const struct pk_dns_record *)record)->query.netns ||
	    !(fact->kind == PK_EVENT_LOOKUP ||
	      (fact->kind == PK_EVENT_CONNECT && fact->net.protocol == IPPROTO_TCP)))
		return;
	now = pk_clock_now();
	if (*paid_until >= now + BURST || sandbox->to_refuse.len >= WAITING_MAX)
		return;
	*paid_until = MAX(*paid_until, now) + COST;
	pk_buf_append(&sandbox->to_refuse, record, size);
	send_waiting(sandbox);
}
