#include "tools/selftest/target.h"

#include <string.h>
#include <sys/inotify.h>

#include "base/addr.h"

int pk_target_socket(const struct pk_target *target, struct sockaddr_storage *address)
{
	struct sockaddr_in6 *v6 = (struct sockaddr_in6 *)address;
	struct sockaddr_in *v4 = (struct sockaddr_in *)address;
	int type = target->kind == PK_TARGET_TCP ? SOCK_STREAM : SOCK_DGRAM;
	struct pk_endpoint endpoint;
	int fd;

	if (pk_endpoint_parse(target->place, 0, &endpoint) < 0)
		return -EINVAL;
	*address = (struct sockaddr_storage){};
	if (pk_addr_is_v4(&endpoint.addr)) {
		v4->sin_family = AF_INET;
		v4->sin_port = htons(endpoint.port);
		memcpy(&v4->sin_addr, endpoint.addr.bytes + PK_ADDR_V4_BITS / 8,
		       sizeof(v4->sin_addr));
	} else {
		v6->sin6_family = AF_INET6;
		v6->sin6_port = htons(endpoint.port);
		memcpy(&v6->sin6_addr, endpoint.addr.bytes, sizeof(v6->sin6_addr));
	}
	fd = socket(address->ss_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	return fd < 0 ? -errno : fd;
}

static int open_listener(const struct pk_target *target)
{
	struct sockaddr_storage address;
	__autoclose int fd = pk_target_socket(target, &address);

	if (fd < 0)
		return fd;
	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    (target->kind == PK_TARGET_TCP && listen(fd, SOMAXCONN) < 0))
		return -errno;
	return TAKE_FD(fd);
}

static int open_watch(const char *file, uint32_t events)
{
	__autoclose int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

	return fd < 0 || inotify_add_watch(fd, file, events) < 0 ? -errno : TAKE_FD(fd);
}

int pk_target_open(const struct pk_target *target)
{
	if (target->kind == PK_TARGET_OPENS)
		return open_watch(target->place, IN_OPEN);
	if (target->kind == PK_TARGET_READS)
		return open_watch(target->place, IN_ACCESS);
	return open_listener(target);
}

static bool take_one(const struct pk_target *target, int fd)
{
	__autoclose int peer = -1;
	struct inotify_event event; /* also room for the start of a datagram */

	if (target->kind != PK_TARGET_TCP)
		return read(fd, &event, sizeof(event)) >= 0;
	peer = accept4(fd, NULL, NULL, SOCK_CLOEXEC);
	return peer >= 0;
}

unsigned int pk_target_count(const struct pk_target *target, int fd, struct pk_buf *out)
{
	static const char *const words[][2] = {
		[PK_TARGET_TCP] = {"the listener on", "connection"},
		[PK_TARGET_UDP] = {"the listener on", "datagram"},
		[PK_TARGET_OPENS] = {"the watch on", "open"},
		[PK_TARGET_READS] = {"the watch on", "read"},
	};
	unsigned int count = 0;

	while (take_one(target, fd))
		count++;
	pk_buf_printf(out, "%s %s got %u %s%s", words[target->kind][0], target->place, count,
		      words[target->kind][1], count == 1 ? "" : "s");
	return count;
}
