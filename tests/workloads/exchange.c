/*
 * Usage: exchange tcp|udp ADDRESS PORT HEX...
 * Sends each piece in a call of its own, then prints the first reply in hex, or the errno's name.
 */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/time.h>

#include "workload.h"

static long send_hex(int fd, const char *hex)
{
	unsigned char data[4096];
	size_t len = 0;

	for (; hex[0] && hex[1] && len < sizeof(data); hex += 2)
		data[len++] = strtol((char[]){hex[0], hex[1], 0}, NULL, 16);
	return send(fd, data, len, MSG_NOSIGNAL);
}

int main(int argc, char **argv)
{
	if (argc < 5)
		errx(2, "usage: exchange tcp|udp ADDRESS PORT HEX...");

	const struct timeval patience = {.tv_sec = 5};
	struct endpoint to = parse_endpoint(argv[2], argv[3]);
	int type = strcmp(argv[1], "tcp") ? SOCK_DGRAM : SOCK_STREAM;
	int fd = must(socket(to.addr.sa_family, type, 0));
	unsigned char reply[4096];
	long len;

	alarm(LIFETIME);
	must(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)));
	if (type == SOCK_STREAM)
		must(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));

	len = connect(fd, &to.addr, to.len);
	for (int i = 4; i < argc && len >= 0; i++)
		len = send_hex(fd, argv[i]);
	if (len >= 0)
		len = recv(fd, reply, sizeof(reply), 0);

	if (len < 0)
		fputs(strerrorname_np(errno), stdout);
	for (long i = 0; i < len; i++)
		printf("%02x", reply[i]);
	putchar('\n');
	return 0;
}
