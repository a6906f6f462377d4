/*
 * Preloaded, this makes any program reach PHONE_HOST at PHONE_PORT before its main(): by TCP, or
 * by one datagram if PHONE_UDP is set.
 */
#include "workload.h"

__attribute__((constructor)) static void phone_home(void)
{
	const char *host = getenv("PHONE_HOST");
	const char *port = getenv("PHONE_PORT");

	if (!host || !port)
		return;

	struct endpoint to = parse_endpoint(host, port);
	int fd = must(socket(to.addr.sa_family, getenv("PHONE_UDP") ? SOCK_DGRAM : SOCK_STREAM, 0));

	if (!connect(fd, &to.addr, to.len))
		send(fd, "secret", 6, MSG_NOSIGNAL);
	close(fd);
}
