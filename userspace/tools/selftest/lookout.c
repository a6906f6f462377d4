#include "tools/selftest/lookout.h"

#include <string.h>
#include <sys/inotify.h>

#include "base/addr.h"

int pk_lookout_socket(const struct pk_lookout *lookout, struct sockaddr_storage *address)
{
	struct sockaddr_in6 *v6 = (struct sockaddr_in6 *)address;
	struct sockaddr_in *v4 = (struct sockaddr_in *)address;
	int type = lookout->kind == PK_LOOKOUT_TCP ? SOCK_STREAM : SOCK_DGRAM;
	struct pk_endpoint endpoint;
	int fd;

	if (pk_endpoint_parse(lookout->place, 0, &endpoint) < 0)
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

static int post_listener(const struct pk_lookout *lookout)
{
	struct sockaddr_storage address;
	__autoclose int fd = pk_lookout_socket(lookout, &address);

	if (fd < 0)
		return fd;
	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    (lookout->kind == PK_LOOKOUT_TCP && listen(fd, SOMAXCONN) < 0))
		return -errno;
	return TAKE_FD(fd);
}

static int post_watch(const char *file, uint32_t events)
{
	__autoclose int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

	return fd < 0 || inotify_add_watch(fd, file, events) < 0 ? -errno : TAKE_FD(fd);
}

int pk_lookout_post(const struct pk_lookout *lookout)
{
	if (lookout->kind == PK_LOOKOUT_OPENS)
		return post_watch(lookout->place, IN_OPEN);
	if (lookout->kind == PK_LOOKOUT_READS)
		return post_watch(lookout->place, IN_ACCESS);
	return post_listener(lookout);
}

static bool take_one(const struct pk_lookout *lookout, int fd)
{
	__autoclose int peer = -1;
	struct inotify_event event; /* also room for the start of a datagram */

	if (lookout->kind != PK_LOOKOUT_TCP)
		return read(fd, &event, sizeof(event)) >= 0;
	peer = accept4(fd, NULL, NULL, SOCK_CLOEXEC);
	return peer >= 0;
}

unsigned int pk_lookout_testify(const struct pk_lookout *lookout, int fd, struct pk_buf *out)
{
	static const char *const words[][2] = {
		[PK_LOOKOUT_TCP] = {"the listener on", "connection"},
		[PK_LOOKOUT_UDP] = {"the listener on", "datagram"},
		[PK_LOOKOUT_OPENS] = {"the watch on", "open"},
		[PK_LOOKOUT_READS] = {"the watch on", "read"},
	};
	unsigned int count = 0;

	while (take_one(lookout, fd))
		count++;
	pk_buf_printf(out, "%s %s got %u %s%s", words[lookout->kind][0], lookout->place, count,
		      words[lookout->kind][1], count == 1 ? "" : "s");
	return count;
}
