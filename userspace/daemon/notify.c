#include "daemon/notify.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/units.h"

/* The protocol is one datagram, and not worth libsystemd's dependencies in a root process. */
static void notify(const char *state)
{
	const char *path = getenv("NOTIFY_SOCKET") ?: "";
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	__autoclose int fd = -1;
	size_t len = strlen(path);

	if (!len || len >= sizeof(address.sun_path))
		return;
	memcpy(address.sun_path, path, len);
	if (*path == '@')
		address.sun_path[0] = '\0';
	fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd >= 0)
		sendto(fd, state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&address,
		       (socklen_t)(offsetof(struct sockaddr_un, sun_path) + len));
}

static void on_watchdog(evutil_socket_t fd __maybe_unused, short what __maybe_unused,
			void *context __maybe_unused)
{
	notify("WATCHDOG=1");
}

struct event *pk_notify_ready(struct event_base *loop)
{
	struct event *watchdog;
	uint64_t usec;

	notify("READY=1");
	if (pk_units_parse_count(getenv("WATCHDOG_USEC") ?: "", UINT64_MAX / PK_USEC, &usec) < 0 ||
	    !usec)
		return NULL;
	watchdog = event_new(loop, -1, EV_PERSIST, on_watchdog, NULL);
	if (watchdog)
		pk_loop_after(watchdog, usec * PK_USEC / 4);
	return watchdog;
}
