/*
 * Each socket is reached through a copy of the sandbox's descriptor, so it does not matter which
 * network namespace it is in, or whether any process is still there.
 */
#include "sensor/connections.h"

#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>

#include "host/cgroup.h"
#include "host/netns.h"
#include "sensor/internal.h"

#ifndef PIDFD_THREAD
#define PIDFD_THREAD O_EXCL /* Linux 6.9 */
#endif

static int get_option(int sock, int name, void *value, socklen_t size)
{
	return getsockopt(sock, SOL_SOCKET, name, value, &size);
}

/* A sock_diag socket in the network namespace of `sock`. */
static int open_diag_beside(int sock)
{
	__autoclose int theirs = ioctl(sock, SIOCGSKNS);
	__netns_visit int visit = theirs < 0 ? -errno : pk_netns_enter(theirs);
	int diag;

	if (visit < 0)
		return visit;
	diag = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	return diag < 0 ? -errno : diag;
}

/*
 * Gives a UDP socket ECONNABORTED. On a kernel that cannot, the program finds out when it next
 * sends: shutdown() is no substitute, since it would make an event loop spin.
 */
static int abort_datagrams(int sock)
{
	struct {
		struct nlmsghdr header;
		union {
			struct inet_diag_req_v2 request;
			struct nlmsgerr reply;
		};
	} message = {
		{sizeof(message), SOCK_DESTROY, NLM_F_REQUEST | NLM_F_ACK, 0, 0},
		.request.sdiag_protocol = IPPROTO_UDP,
	};
	struct inet_diag_sockid *id = &message.request.id;
	__autoclose int diag = open_diag_beside(sock);
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} local = {}, peer = {};

	if (diag < 0)
		return diag == -EPROTONOSUPPORT ? 0 : diag;
	if (getsockname(sock, &local.any, &(socklen_t){sizeof(local)}) < 0 ||
	    getpeername(sock, &peer.any, &(socklen_t){sizeof(peer)}) < 0 ||
	    get_option(sock, SO_BINDTOIFINDEX, &id->idiag_if, sizeof(id->idiag_if)) < 0 ||
	    get_option(sock, SO_COOKIE, id->idiag_cookie, sizeof(id->idiag_cookie)) < 0)
		return errno == ENOTCONN ? 0 : -errno;

	message.request.sdiag_family = (uint8_t)local.any.sa_family;
	id->idiag_sport = local.v4.sin_port;
	id->idiag_dport = peer.v4.sin_port;
	id->idiag_src[0] = local.v4.sin_addr.s_addr;
	id->idiag_dst[0] = peer.v4.sin_addr.s_addr;
	if (local.any.sa_family == AF_INET6) {
		memcpy(id->idiag_src, &local.v6.sin6_addr, sizeof(id->idiag_src));
		memcpy(id->idiag_dst, &peer.v6.sin6_addr, sizeof(id->idiag_dst));
	}

	if (send(diag, &message, sizeof(message), 0) < 0 ||
	    recv(diag, &message, sizeof(message), MSG_DONTWAIT) < 0)
		return -errno;
	if (message.reply.error == -EOPNOTSUPP || message.reply.error == -ENOENT)
		return 0;
	return message.reply.error ?: 1;
}

/* Returns 1, or 0 if there is nothing to be done. */
static int reset_if_revoked(uint32_t pid, const struct pk_descriptor *held)
{
	static const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
	__autoclose int owner =
		pidfd_open((pid_t)held->thread, held->thread == pid ? 0 : PIDFD_THREAD);
	__autoclose int sock = owner < 0 ? -1 : pidfd_getfd(owner, (int)held->fd, 0);
	int type;

	if (sock < 0)
		return errno == ESRCH || errno == EBADF ? 0 : -errno;
	/* The number may have passed to any other file since it was listed. */
	if (setsockopt(sock, PK_SOL_REVOKED, 0, NULL, 0) < 0)
		return errno == ENOMEM || errno == EPERM || errno == EACCES ? -errno : 0;
	if (get_option(sock, SO_TYPE, &type, sizeof(type)) < 0)
		return -errno;
	if (type != SOCK_STREAM)
		return abort_datagrams(sock);
	/* This sends a RST, empties both queues and sets ECONNRESET, on any kernel. */
	return connect(sock, &nowhere, sizeof(nowhere)) < 0 ? -errno : 1;
}

/* Adds up counts, but keeps the first error. */
static int tally(int sum, int r)
{
	return sum < 0 ? sum : r < 0 ? r : sum + r;
}

static int reset_process(int program, uint32_t pid)
{
	union bpf_iter_link_info target = {.task.pid = pid};
	LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &target,
		    .iter_info_len = sizeof(target));
	__autoclose int link = bpf_link_create(program, 0, BPF_TRACE_ITER, &options);
	__autoclose int list = link < 0 ? link : bpf_iter_create(link);
	struct pk_descriptor held;
	ssize_t len;
	int sum = 0;

	if (list < 0)
		return list;
	/* The kernel pauses with EAGAIN after a million files. */
	while ((len = read(list, &held, sizeof(held))) > 0 || (len < 0 && errno == EAGAIN))
		sum = tally(sum, len > 0 ? reset_if_revoked(pid, &held) : 0);
	return tally(sum, len < 0 ? -errno : 0);
}

int pk_connections_reset_denied(struct pk_sensor *sensor, const struct pk_slot *slot, int cgroup)
{
	int program = bpf_program__fd(sensor->bpf->progs.ask_sockets);
	__autobuf struct pk_buf pids = {};
	int sum;

	if (!PK_LOAD(slot->has_connected))
		return 0;
	sum = pk_cgroup_processes(cgroup, &pids);
	for (size_t i = 0; i < pk_pids_count(&pids); i++)
		sum = tally(sum, reset_process(program, pk_pids_at(&pids, i)));
	return sum;
}
